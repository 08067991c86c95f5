"""The two ways to get a drive planned: in this process, or through the ROS nodes."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from geocog import CONSTANT_VELOCITY
from geocog.planners import Planner, WCogOptions
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.ros import graph
from geocog.runtime.bundle import Bundle
from geocog.scene.errors import Failure, GeocogError
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan, Reasoning
from geocog.scene.synchroniser import Input

Outcome = Plan | Reasoning | Failure
# Takes each input, with the frames that the replay's own synchroniser made of it.
Feed = Callable[[Input, Sequence[Observation | Failure]], Iterable[Outcome]]


def in_process(planner: Planner) -> Feed:
    def feed(_: Input, frames: Sequence[Observation | Failure]) -> Iterator[Outcome]:
        for frame in frames:
            try:
                yield planner.plan(frame) if isinstance(frame, Observation) else frame
            except GeocogError as error:
                yield Failure.of(frame.stamp_ns, error)
            if thought := planner.thought():
                yield thought(lambda: None)

    planner.reset()
    return feed


@contextlib.contextmanager
def through_ros(
    bundle: Bundle | None, backend: str, options: WCogOptions | None, composed: bool
) -> Iterator[Feed]:
    from geocog.ros.lockstep import Lockstep, private_nodes

    cameras = bundle.manifest.model.cameras if bundle else ConstantVelocity.cameras
    planner = bundle.manifest.model.planner if bundle else "geocot"
    arguments = {"bundle": str(bundle.path) if bundle else CONSTANT_VELOCITY, "backend": backend}
    arguments |= {"composed": "true"} if composed else {}
    # The guard's verdicts are taken in process, from the plans that come back.
    specs = graph.nodes(planner, arguments | {"guard": "false"})
    with private_nodes(specs, dict(options or {}), cameras) as port:
        nodes = Lockstep(port, [spec.name for spec in specs], cameras)
        yield lambda event, _: nodes.send(event)
