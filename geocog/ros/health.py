"""What a node reports on /diagnostics."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from geocog.logs import wire
from geocog.scene.errors import Failure

if TYPE_CHECKING:
    from geocog.ros.jobs import Result

OK, WARN, ERROR = 0, 1, 2


def diagnostics(name: str, now_ns: int, level: int, text: str, values: Mapping[str, object]) -> Any:
    pairs = [wire.make("diagnostic_msgs/KeyValue")(k, str(v)) for k, v in values.items()]
    status = wire.make("diagnostic_msgs/DiagnosticStatus")(level, name, text, "", pairs)
    return wire.make(wire.DIAGNOSTICS)(wire.header(now_ns, ""), [status])


def with_wiring(level: int, code: str, text: str, wiring: Sequence[str]) -> tuple[int, str, str]:
    if wiring and level == OK:
        level, code = WARN, "mismatch"
    return level, code, "; ".join([text, *wiring])


class Health:
    """`streams` maps each thing that must keep arriving to the topics that can bring it.

    `wiring` holds what is wrong in the ROS graph.
    """

    def __init__(
        self, streams: Mapping[str, Sequence[str]], timeout_s: float, cameras: Sequence[str]
    ) -> None:
        self._streams, self._timeout_s, self._cameras = streams, timeout_s, cameras
        self._heard = dict.fromkeys(streams, time.monotonic())
        self._result: Result | None = None
        self._fault: Failure | None = None
        self._fault_at = 0.0
        self._frames = self._faults = 0
        self.wiring: Sequence[str] = ()

    def heard(self, stream: str) -> None:
        self._heard[stream] = time.monotonic()

    def succeeded(self, result: "Result") -> None:
        self._result, self._frames = result, self._frames + 1
        # A fault stays visible for a while, even if results keep coming between its repeats.
        if time.monotonic() - self._fault_at > self._timeout_s:
            self._fault = None

    def failed(self, fault: Failure) -> None:
        self._fault, self._fault_at, self._faults = fault, time.monotonic(), self._faults + 1

    def status(self) -> tuple[int, str, str]:
        """Level, code and message."""
        return with_wiring(*self._own_status(), self.wiring)

    def _own_status(self) -> tuple[int, str, str]:
        silent = [
            f"no {stream} on {' or '.join(topics)}"
            for stream, topics in self._streams.items()
            if time.monotonic() - self._heard[stream] > self._timeout_s
        ]
        if silent:
            return ERROR, "missing_input", f"{'; '.join(silent)}; check the topic and its type"
        if fault := self._fault:
            return ERROR, fault.code, fault.message
        if (result := self._result) is None:
            return WARN, "waiting", "no frame yet"
        if missing := [name for name in self._cameras if name not in result.cameras]:
            text = "; ".join([f"working without {', '.join(missing)}", *result.faults])
            return WARN, "missing_camera", text
        return OK, "ok", "working"

    def message(self, name: str, now_ns: int, more: Mapping[str, object]) -> Any:
        level, code, text = self.status()
        values = {"code": code, "frames": self._frames, "faults": self._faults, **more}
        if result := self._result:
            values |= {f"{stage}_ms": f"{ms:.1f}" for stage, ms in result.latency_ms.items()}
            values["passes"] = result.passes
        return diagnostics(name, now_ns, level, text, values)
