"""What every planner offers."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from geocog.scene.observation import Observation
from geocog.scene.plan import Plan
from geocog.scene.views import VirtualCamera


class Planner(ABC):
    """`backend` names the back end in use. A planner serves one thread at a time."""

    cameras: tuple[VirtualCamera, ...]
    backend: str
    bundle_id: str

    @abstractmethod
    def plan(self, observation: Observation) -> Plan:
        """Raises a `GeocogError` where there can be no plan."""

    def reset(self) -> None:  # noqa: B027 (a planner need not have a memory)
        """Forget earlier frames."""


class Stopwatch:
    """Times consecutive stages. `wait` lets a device finish first."""

    def __init__(self, wait: Callable[[], None] = lambda: None) -> None:
        self._wait = wait
        self._start = self._last = time.perf_counter()
        self._laps_ms: dict[str, float] = {}

    def lap(self, name: str) -> None:
        self._wait()
        now = time.perf_counter()
        self._laps_ms[name], self._last = 1e3 * (now - self._last), now

    def latency_ms(self) -> dict[str, float]:
        return self._laps_ms | {"total": 1e3 * (time.perf_counter() - self._start)}
