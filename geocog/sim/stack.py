"""What a simulator drives: a planner and the guard."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from geocog.planners import Planner
from geocog.replay.players import Outcome, in_process
from geocog.safety.guard import Guard
from geocog.safety.trajectory import Trajectory
from geocog.scene.ego import EgoState
from geocog.scene.plan import Plan
from geocog.scene.synchroniser import Input, Synchroniser

if TYPE_CHECKING:
    from geocog.sim.episode import Episode


class Stack(ABC):
    """A planner that reads `cameras`, and maybe a guard. With no cameras, the expert plans."""

    cameras: Sequence[str]

    @abstractmethod
    def send(self, event: Input | Plan) -> Iterable[Outcome]:
        """What the planner has answered since the last call. A `Plan` is the expert's."""

    def reveal(self, episode: "Episode") -> None:  # noqa: B027 (only ROS has anyone to tell)
        """The truth of the episode's newest moment, which no planner gets."""

    @abstractmethod
    def tick(self, now_ns: int) -> Trajectory | None:
        """The guard's newest, once it is time for the next step."""


class LocalStack(Stack):
    def __init__(self, planner: Planner | None, guard: Guard | None) -> None:
        views = planner.cameras if planner else ()
        self.cameras, self._guard = [view.name for view in views], guard
        self._synchroniser, self._feed = Synchroniser(views), planner and in_process(planner)

    def send(self, event: Input | Plan) -> list[Outcome]:
        if isinstance(event, Plan):
            outcomes: list[Outcome] = [event]
        else:
            outcomes = list(self._feed(event, self._synchroniser.add(event))) if self._feed else []
        if self._guard:
            if isinstance(event, EgoState):
                self._guard.observe(event)
            for outcome in outcomes:
                if isinstance(outcome, Plan):
                    self._guard.offer(outcome)
        return outcomes

    def tick(self, now_ns: int) -> Trajectory | None:
        return self._guard.tick(now_ns) if self._guard else None
