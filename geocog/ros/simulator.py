"""The simulator on a vehicle's topics, in lock-step or in real time."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from rclpy.executors import SingleThreadedExecutor

from geocog import CONSTANT_VELOCITY, EXPERT
from geocog.logs import wire
from geocog.logs.agent_messages import labels_message, to_reasoning
from geocog.logs.input_messages import placement_message, to_message, transforms_message
from geocog.logs.plan_messages import plan_messages, to_plan, to_trajectory
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.replay.players import Outcome
from geocog.ros import graph
from geocog.ros.interfaces import LOCKSTEP, RELIABLE
from geocog.ros.lockstep import Lockstep, Port, private_nodes, vehicle_topic
from geocog.ros.plain import PlainNode
from geocog.runtime.bundle import read_manifest
from geocog.safety.trajectory import STEP_S, Trajectory
from geocog.scene.ego import BASE_FRAME, EgoState
from geocog.scene.errors import ConfigError
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT
from geocog.scene.plan import Plan
from geocog.scene.rig import Mount
from geocog.scene.synchroniser import Input
from geocog.scene.views import VirtualCamera
from geocog.sim.cameras import scale_for
from geocog.sim.episode import Episode
from geocog.sim.loop import Handicaps, drive
from geocog.sim.scoring import episode_row
from geocog.sim.seeds import MAX_SEED
from geocog.sim.stack import Stack
from geocog.sim.world import World


def _cameras(bundle: str) -> Sequence[VirtualCamera]:
    built_in = {EXPERT: (), CONSTANT_VELOCITY: ConstantVelocity.cameras}
    return built_in[bundle] if bundle in built_in else read_manifest(bundle).model.cameras


class _Vehicle(Stack):
    def __init__(self, port: Port, nodes: Sequence[str], views: Sequence[VirtualCamera]) -> None:
        self.cameras, self._port = [view.name for view in views], port
        self._guarded = graph.GUARD in nodes

    def _publish_expert(self, plan: Plan) -> None:
        self._port.publish(graph.EXPERT_PLAN, plan_messages(plan, EXPERT, "numpy", "")["plan"])

    def reveal(self, episode: Episode) -> None:
        """Boxes and depth, where anyone subscribes."""
        port, ego = self._port, episode.moments[-1].ego
        now_ns = ego.stamp_ns
        if port.publisher("labels", wire.AGENTS).get_subscription_count():
            agents = episode.agents_at(-1, ego.pose)
            port.publish("labels", labels_message(agents, now_ns, BASE_FRAME))
        depths = {name: port.publisher(f"{name}/depth", wire.IMAGE) for name in episode.cameras.rig}
        wanted = [name for name, publisher in depths.items() if publisher.get_subscription_count()]
        for view in episode.views(-1, wanted) if wanted else ():
            name, depth = view.camera, view.depth_m
            (height, width), frame = depth.shape, episode.cameras.rig[name][1].frame
            data = depth.view(np.uint8).ravel()
            image = CameraImage(now_ns, name, data, "32FC1", width, height, 4 * width)
            port.publish(f"{name}/depth", to_message(image, frame))


class LockstepStack(_Vehicle):
    """Time stands still while the nodes work."""

    def __init__(self, port: Port, nodes: Sequence[str], views: Sequence[VirtualCamera]) -> None:
        super().__init__(port, nodes, views)
        self._nodes = Lockstep(port, nodes, views)

    def send(self, event: Input | Plan) -> Sequence[Outcome]:
        if not isinstance(event, Plan):
            return self._nodes.send(event)
        self._publish_expert(event)
        self._nodes.await_guard()
        return [event]

    def tick(self, now_ns: int) -> Trajectory | None:
        self._port.publish_time(now_ns)
        return to_trajectory(self._port.next(graph.GUARD, "trajectory")) if self._guarded else None


class RealTimeStack(_Vehicle):
    """It starts once every node listens, and then waits for none."""

    def __init__(self, port: Port, nodes: Sequence[str], views: Sequence[VirtualCamera]) -> None:
        super().__init__(port, nodes, views)
        planners = {f"{planner}_node" for planner in graph.PLANNERS}
        self._planner = next((name for name in nodes if name in planners), "")
        for output in ("plan", "reasoning") if self._planner else ():
            port.inbox(self._planner, output)
        self._trajectories = port.inbox(graph.GUARD, "trajectory")
        port.await_readers(len(nodes))
        self._mounts: list[Mount] = []
        self._due = time.monotonic() + STEP_S

    def send(self, event: Input | Plan) -> Sequence[Outcome]:
        port, found = self._port, list[Outcome]()
        if isinstance(event, Plan):
            self._publish_expert(event)
            return [event]
        if isinstance(event, Mount):
            self._mounts.append(event)
            port.publish(wire.TF_STATIC, transforms_message(self._mounts))
        else:
            frame = f"camera_{event.camera}_optical" if isinstance(event, CameraImage) else ""
            port.publish(vehicle_topic(event), to_message(event, frame))
        if isinstance(event, EgoState):
            port.publish(wire.TF, placement_message(event))
        while self._planner and port.inbox(self._planner, "plan"):
            found.append(to_plan(port.next(self._planner, "plan")))
        while self._planner and port.inbox(self._planner, "reasoning"):
            found.append(to_reasoning(port.next(self._planner, "reasoning")))
        return found

    def tick(self, now_ns: int) -> Trajectory | None:
        self._port.publish_time(now_ns)
        self._port.spin_until(self._due)
        self._due = max(self._due, time.monotonic() - STEP_S) + STEP_S
        del self._trajectories[:-1]
        return (
            to_trajectory(self._port.next(graph.GUARD, "trajectory"))
            if self._trajectories
            else None
        )


@contextlib.contextmanager
def private_stack(bundle: str, backend: str, guarded: bool) -> Iterator[Stack]:
    """The nodes of the simulator's launch, with this process in place of `sim_node`."""
    given = {"bundle": bundle, "backend": backend, "guard": str(guarded), "view": "false"}
    *specs, _ = graph.nodes("sim", given)
    with private_nodes(specs, {}, cameras := _cameras(bundle)) as port:
        yield LockstepStack(port, [spec.name for spec in specs], cameras)


class SimSettings(Handicaps):
    bundle: str = Field(
        default=EXPERT, description="The planner's, which tells what cameras it reads."
    )
    beside: str = Field(default="", description="A second bundle, whose cameras are rendered too.")
    nodes: str = Field(default="", description="Those to wait for, in order, with commas between.")
    seed: int = Field(default=0, ge=0, le=MAX_SEED, description="Of the episode.")
    lockstep: bool = Field(
        default=False, description="Wait for the nodes, or else run in real time."
    )
    result: str = Field(default="", description="A new file for the episode's result, as JSON.")


class SimNode(PlainNode):
    """Runs one episode."""

    def run(self) -> None:
        settings, executor = self.configured(SimSettings), SingleThreadedExecutor()
        executor.add_node(self)
        views, nodes = _cameras(settings.bundle), settings.nodes.replace(",", " ").split()
        if settings.beside:
            if not views:
                raise ConfigError(f"{EXPERT} drives without cameras; give two bundles")
            views = [*{view.name: view for view in (*_cameras(settings.beside), *views)}.values()]
        world = World(
            settings.seed, scale_for(views) if settings.bundle != CONSTANT_VELOCITY else 1
        )
        world.images([FRONT])  # The renderer is compiled before time starts.
        port = Port(self, executor, LOCKSTEP if settings.lockstep else RELIABLE)
        stack = (LockstepStack if settings.lockstep else RealTimeStack)(port, nodes, views)
        row = episode_row(world, drive(world, stack, settings))
        self.get_logger().info(f"{world.episode.name}: {row['ending']} after {row['duration_s']} s")
        if settings.result:
            with Path(settings.result).open("x", encoding="utf-8") as file:
                json.dump(row, file, indent=1)
