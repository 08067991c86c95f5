"""The two ways to get a drive planned: in this process, or through the ROS nodes."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from geocog.planners import WCogOptions, load_planner
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.planners.selection import choose_backend
from geocog.ros.processes import require_ros
from geocog.runtime.bundle import Bundle
from geocog.scene.errors import Failure, GeocogError
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.synchroniser import Input

Outcome = Plan | Reasoning | Failure


@dataclass(frozen=True)
class Player:
    """`feed` takes each input, with the frames that the replay's own synchroniser made of it."""

    bundle_id: str
    backend: str
    feed: Callable[[Input, Sequence[Observation | Failure]], Iterable[Outcome]]


@contextlib.contextmanager
def in_process(
    bundle: Bundle | None, backend: str, options: WCogOptions | None
) -> Iterator[Player]:
    planner = load_planner(bundle, backend, options) if bundle else ConstantVelocity()

    def feed(_: Input, frames: Sequence[Observation | Failure]) -> Iterator[Outcome]:
        for frame in frames:
            try:
                yield planner.plan(frame) if isinstance(frame, Observation) else frame
            except GeocogError as error:
                yield Failure.of(frame.stamp_ns, error)
            if thought := planner.thought():
                yield thought(lambda: None)

    yield Player(planner.bundle_id, planner.backend, feed)


@contextlib.contextmanager
def through_ros(
    bundle: Bundle | None, backend: str, options: WCogOptions | None, composed: bool
) -> Iterator[Player]:
    require_ros()
    from geocog.ros.lockstep import lockstep

    baseline = ConstantVelocity()
    cameras = bundle.manifest.model.cameras if bundle else baseline.cameras
    planner = bundle.manifest.model.planner if bundle else "geocot"
    name = choose_backend(bundle, backend) if bundle else baseline.backend
    source = str(bundle.path) if bundle else baseline.bundle_id
    arguments = {"bundle": source, "backend": name} | ({"composed": "true"} if composed else {})
    with lockstep(planner, arguments, dict(options or {}), cameras) as nodes:
        yield Player(bundle.id if bundle else source, name, lambda event, _: nodes.send(event))
