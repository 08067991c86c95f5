"""What a node reports on /diagnostics."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from geocog.logs import wire
from geocog.scene.errors import GeocogError
from geocog.scene.plan import Plan

OK, WARN, ERROR = 0, 1, 2


class Health:
    """`streams` maps each thing that must keep arriving to the topics that can bring it."""

    def __init__(self, streams: Mapping[str, Sequence[str]], timeout_s: float) -> None:
        self._streams, self._timeout_s = streams, timeout_s
        self._heard = dict.fromkeys(streams, time.monotonic())
        self._plan: Plan | None = None
        self._fault: GeocogError | None = None
        self._fault_at = 0.0
        self._plans = self._faults = 0

    def heard(self, stream: str) -> None:
        self._heard[stream] = time.monotonic()

    def planned(self, plan: Plan) -> None:
        self._plan, self._plans = plan, self._plans + 1
        # A fault stays visible for a while, even if plans keep coming between its repeats.
        if time.monotonic() - self._fault_at > self._timeout_s:
            self._fault = None

    def failed(self, fault: GeocogError) -> None:
        self._fault, self._fault_at, self._faults = fault, time.monotonic(), self._faults + 1

    def status(self) -> tuple[int, str, str]:
        """Level, code and message."""
        silent = [
            f"no {stream} on {' or '.join(topics)}"
            for stream, topics in self._streams.items()
            if time.monotonic() - self._heard[stream] > self._timeout_s
        ]
        if silent:
            return ERROR, "missing_input", f"{'; '.join(silent)}; check the topic and its type"
        if fault := self._fault:
            return ERROR, fault.code, str(fault)
        return (OK, "ok", "planning") if self._plan else (WARN, "waiting", "no plan yet")

    def message(self, name: str, now_ns: int, more: Mapping[str, object]) -> Any:
        level, code, text = self.status()
        values = {"code": code, "plans": self._plans, "faults": self._faults, **more}
        if plan := self._plan:
            values |= {f"{stage}_ms": f"{ms:.1f}" for stage, ms in plan.latency_ms.items()}
            values["passes"] = plan.passes
        pairs = [wire.make("diagnostic_msgs/KeyValue")(k, str(v)) for k, v in values.items()]
        status = wire.make("diagnostic_msgs/DiagnosticStatus")(level, name, text, "", pairs)
        return wire.make(wire.DIAGNOSTICS)(wire.header(now_ns, ""), [status])
