"""The two ways to get a drive planned: in this process, or through the ROS node."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from geocog.logs.drive import Failure
from geocog.planners import load_planner
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.planners.selection import choose_backend
from geocog.ros.processes import require_ros
from geocog.runtime.bundle import Bundle
from geocog.scene.errors import GeocogError
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan
from geocog.scene.synchroniser import Event


@dataclass(frozen=True)
class Player:
    """`feed` takes each event, with what the replay's own synchroniser made of it."""

    bundle_id: str
    backend: str
    feed: Callable[[Event, Observation | Failure | None], Plan | Failure | None]


@contextlib.contextmanager
def in_process(bundle: Bundle | None, backend: str) -> Iterator[Player]:
    planner = load_planner(bundle, backend) if bundle else ConstantVelocity()

    def feed(_: Event, seen: Observation | Failure | None) -> Plan | Failure | None:
        if not isinstance(seen, Observation):
            return seen
        try:
            return planner.plan(seen)
        except GeocogError as error:
            return Failure.of(seen.stamp_ns, error)

    yield Player(planner.bundle_id, planner.backend, feed)


@contextlib.contextmanager
def through_ros(bundle: Bundle | None, backend: str) -> Iterator[Player]:
    require_ros()
    from geocog.ros.lockstep import lockstep

    baseline = ConstantVelocity()
    model = bundle.manifest.model if bundle else baseline
    name = choose_backend(bundle, backend) if bundle else baseline.backend
    source = str(bundle.path) if bundle else baseline.bundle_id
    with lockstep("geocot", source, name, [camera.name for camera in model.cameras]) as node:
        yield Player(bundle.id if bundle else source, name, lambda event, _: node.send(event))
