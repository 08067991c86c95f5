"""What every planner offers."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from geocog.scene.observation import Observation
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.views import VirtualCamera

# Writes Game-CoT. It calls its argument before each small piece of work, which may block or raise.
Thought = Callable[[Callable[[], object]], Reasoning]


class Planner(ABC):
    """`backend` names the back end in use. A planner serves one thread at a time.

    One that `remembers` needs earlier frames to plan as it was trained to.
    """

    cameras: tuple[VirtualCamera, ...]
    backend: str
    bundle_id: str
    remembers = False

    @abstractmethod
    def plan(self, observation: Observation) -> Plan:
        """Raises a `GeocogError` where there can be no plan."""

    @property
    def faults(self) -> Sequence[str]:
        """Why cameras of the last frame were left out, although they sent an image."""
        return ()

    def reset(self) -> None:  # noqa: B027 (a planner need not have a memory)
        """Forget earlier frames."""

    def thought(self) -> Thought | None:
        """Reasoning on the last plan, if any is due. Call it once, on any thread."""
        return None


class Stopwatch:
    """Times consecutive stages. `wait` lets a device finish first; `earlier` stages count too."""

    def __init__(
        self, wait: Callable[[], None] = lambda: None, earlier: Mapping[str, float] | None = None
    ) -> None:
        self._wait, self._last = wait, time.perf_counter()
        self._laps_ms = dict(earlier or {})
        self._start = self._last - self._laps_ms.pop("total", 0.0) / 1e3

    def lap(self, name: str) -> None:
        self._wait()
        now = time.perf_counter()
        self._laps_ms[name], self._last = 1e3 * (now - self._last), now

    def latency_ms(self) -> dict[str, float]:
        return self._laps_ms | {"total": 1e3 * (time.perf_counter() - self._start)}
