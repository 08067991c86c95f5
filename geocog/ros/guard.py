"""The guard as a node. It is always active: no lifecycle can switch it off."""

import functools
from collections import Counter
from typing import Any

from pydantic import Field

from geocog import BUILT_IN
from geocog.logs import wire
from geocog.logs.input_messages import to_events
from geocog.logs.plan_messages import to_plan, trajectory_message
from geocog.ros import interfaces
from geocog.ros.health import ERROR, OK, WARN, diagnostics
from geocog.ros.interfaces import LOCKSTEP, OUTPUT, RELIABLE
from geocog.ros.plain import PlainNode
from geocog.runtime.bundle import read_manifest
from geocog.safety.checks import Limits
from geocog.safety.guard import ANY_SPEED, Guard
from geocog.safety.trajectory import STEP_S, Objection, Trajectory
from geocog.scene.ego import EgoState
from geocog.scene.errors import ConfigError, GeocogError
from geocog.scene.plan import Plan
from geocog.scene.rig import Mount, Mounts

_LEVELS = {"driving": OK, "holding": WARN, "stopping": ERROR, "emergency": ERROR}


class GuardSettings(Limits):
    bundle: str = Field(
        default="", description="The planner's bundle. Plans of any other are refused."
    )
    lockstep: bool = Field(
        default=False, description="Tick on each /clock message, and send receipts."
    )


class GuardNode(PlainNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        settings = self.configured(GuardSettings)
        if not settings.bundle:
            raise ConfigError("no bundle is given; launch with bundle:=FOLDER")
        manifest = None if settings.bundle in BUILT_IN else read_manifest(settings.bundle)
        self._bundle_id = manifest.id if manifest else settings.bundle
        self._guard = Guard(settings, manifest.speed_range_mps if manifest else ANY_SPEED)
        self._mounts, self._lockstep = Mounts(), settings.lockstep
        self._verdicts: Counter[str] = Counter()
        self._interventions: Counter[str] = Counter()
        self._code, self._input_fault = "waiting", ""

        qos = LOCKSTEP if self._lockstep else RELIABLE
        self._publish = self.outlet(f"{OUTPUT}/trajectory", wire.TRAJECTORY, qos)
        self._diagnose = self.outlet(interfaces.DIAGNOSTICS, wire.DIAGNOSTICS, RELIABLE)
        for source in interfaces.GUARD_INPUTS:
            take = functools.partial(self._take, source.kind)
            self.listen(source.topic, source.kind, qos if self._lockstep else source.qos, take)
        if self._lockstep:
            self._acknowledge = self.outlet(f"{OUTPUT}/receipt", wire.RECEIPT, qos)
            self.listen(interfaces.CLOCK, wire.CLOCK, qos, self._on_clock)
            self._acknowledge(wire.make(wire.RECEIPT)([]))
        else:
            self.create_timer(STEP_S, lambda: self._tick(self.get_clock().now().nanoseconds))

    def _plan(self, data: bytes) -> Plan | Objection:
        try:
            if (message := wire.deserialise(data, wire.PLAN)).bundle_id != self._bundle_id:
                text = f"the plan is of bundle {message.bundle_id}, not {self._bundle_id}"
                return Objection("wrong_bundle", text)
            return to_plan(message, tracking=False)
        except (GeocogError, ValueError, IndexError) as error:
            return Objection("malformed", f"the plan cannot be read: {error}")

    def _take(self, kind: str, data: bytes) -> None:
        try:
            for event in [self._plan(data)] if kind == wire.PLAN else to_events(data, kind):
                if isinstance(event, Mount):
                    self._mounts.add(event)
                elif isinstance(event, EgoState):
                    self._guard.observe(self._mounts.at_base(event))
                    self._input_fault = ""
                elif isinstance(event, Plan | Objection):
                    self._guard.offer(event)
        except GeocogError as error:
            self._input_fault = str(error)
        if self._lockstep:
            self._acknowledge(wire.make(wire.RECEIPT)([]))

    def _on_clock(self, data: bytes) -> None:
        self._tick(wire.nanoseconds(wire.deserialise(data, wire.CLOCK).clock))

    def _tick(self, now_ns: int) -> None:
        trajectory = self._guard.tick(now_ns)
        self._publish(trajectory_message(trajectory))
        self._diagnose(self._report(trajectory))

    def _report(self, trajectory: Trajectory) -> Any:
        cause = trajectory.objection or Objection("ok", "following the planner")
        text = "; ".join(filter(None, [f"{trajectory.mode}: {cause.message}", self._input_fault]))
        self._verdicts.update(trajectory.verdicts)
        if cause.code not in (self._code, "ok"):
            self._interventions[cause.code] += 1
            if not self._lockstep:
                self.get_logger().warning(text, throttle_duration_sec=1.0)
        self._code = cause.code
        values: dict[str, object] = {"code": cause.code, "mode": trajectory.mode}
        values |= {f"plans_{code}": count for code, count in self._verdicts.items()}
        values |= {f"interventions_{code}": count for code, count in self._interventions.items()}
        level = WARN if cause.code == "waiting" else _LEVELS[trajectory.mode]
        return diagnostics(
            self.get_fully_qualified_name(), trajectory.stamp_ns, level, text, values
        )
