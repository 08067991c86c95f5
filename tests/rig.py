"""A vehicle at a steady speed under real nodes. It owns /clock, so no result depends on speed."""

import contextlib
import dataclasses
import time

import numpy as np
from rclpy.qos import QoSProfile

from geocog.logs import wire
from geocog.logs.input_messages import to_message, topic_of, transforms_message
from geocog.logs.plan_messages import to_trajectory
from geocog.ros import graph
from geocog.ros.interfaces import LATCHED, RELIABLE, ros_class
from geocog.ros.lockstep import own_node
from geocog.ros.processes import Supervisor, private_network, running
from geocog.safety.checks import Limits
from geocog.safety.trajectory import STEP_NS
from geocog.scene.ego import Command, EgoState
from geocog.scene.images import CameraImage
from geocog.scene.rig import Lens, Mount
from geocog.scene.synthetic import synthetic_events

START_NS, SPEED_MPS = 1000 * 10**9, 10.0
LIMITS = Limits()
_RESEND_S, _GIVE_UP_S = 0.3, 240


def changed(kind, **fields):
    """A fault that gives events of one type other fields, or functions of the event."""

    def change(event):
        if not isinstance(event, kind):
            return [event]
        values = {name: new(event) if callable(new) else new for name, new in fields.items()}
        return [dataclasses.replace(event, **values)]

    return change


def without(kind):
    return lambda event: [] if isinstance(event, kind) else [event]


def sound(event):
    return [event]


class Rig:
    """A fault turns each event into those that are sent: events, or pairs of topic and message."""

    def __init__(self, node, executor, specs, processes, cameras):
        self.node, self._executor = node, executor
        self.processes, self._names = processes, [spec.name for spec in specs]
        self._supervisor, self._publishers = Supervisor(specs, processes), {}
        self.now_ns, self.topics = START_NS, {}
        self.plan_ns, self.newest, self.statuses = None, None, {}
        self.trajectories = []
        drawn = synthetic_events(cameras, 1)
        self.mounts = [event for event in drawn if isinstance(event, Mount)]
        self._lenses = [event for event in drawn if isinstance(event, Lens)]
        self._images = [event for event in drawn if isinstance(event, CameraImage)]
        planner = next(name for name in self._names if name in ("geocot_node", "wcog_node"))
        self.listen(f"/{planner}/output/plan", wire.PLAN, self._on_plan)
        self.listen("/guard_node/output/trajectory", wire.TRAJECTORY, self._on_trajectory)
        self.listen("/diagnostics", wire.DIAGNOSTICS, self._on_status, QoSProfile(depth=100))
        self.publish(wire.TF_STATIC, transforms_message(self.mounts), LATCHED)

    def listen(self, topic, kind, take, qos=RELIABLE):
        def read(data):
            take(wire.deserialise(data, kind))

        return self.node.create_subscription(ros_class(kind), topic, read, qos, raw=True)

    def _on_plan(self, message):
        self.plan_ns = wire.nanoseconds(message.header.stamp)

    def _on_trajectory(self, message):
        self.newest = message
        self.trajectories.append(to_trajectory(message))

    def _on_status(self, message):
        (status,) = message.status
        values = {pair.key: pair.value for pair in status.values}
        self.statuses[status.name[1:]] = values | {"text": status.message}

    def process(self, name):
        return self.processes[self._names.index(name)]

    def publish(self, topic, message, qos=RELIABLE):
        topic = self.topics.get(topic, topic)
        if (key := (topic, message.__msgtype__)) not in self._publishers:
            self._publishers[key] = self.node.create_publisher(ros_class(key[1]), topic, qos)
        self._publishers[key].publish(wire.serialise(message))

    def unplug(self, topic):
        for key in [key for key in self._publishers if key[0] == topic]:
            self.node.destroy_publisher(self._publishers.pop(key))

    def events(self, stamp_ns):
        """No two images are alike: their first bytes are their stamp."""
        x_m, mark = SPEED_MPS * (stamp_ns - START_NS) / 1e9, np.array([stamp_ns]).view(np.uint8)
        images = [dataclasses.replace(i, data=np.append(mark, i.data[8:])) for i in self._images]
        return [
            EgoState(stamp_ns, x_m, 0, 0, 0, SPEED_MPS, 0, 0),
            Command(stamp_ns, "straight"),
            *(dataclasses.replace(event, stamp_ns=stamp_ns) for event in (*self._lenses, *images)),
        ]

    def send(self, fault=sound, stamp_ns=None):
        for event in self.events(stamp_ns or self.now_ns):
            for sent in fault(event):
                self.publish(
                    *sent if isinstance(sent, tuple) else (topic_of(sent, ""), to_message(sent))
                )

    def wait(self, condition, timeout_s):
        deadline = time.monotonic() + timeout_s
        while not (result := condition()) and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.02)
        return result

    def until(self, condition, again=lambda: None):
        """With the clock standing. `again` makes up for what best effort or discovery has lost."""
        deadline = time.monotonic() + _GIVE_UP_S
        while not (result := self.wait(condition, _RESEND_S)):
            assert self._supervisor.poll() is None
            assert time.monotonic() < deadline, self.statuses
            again()
        return result

    def tell_time(self):
        self.publish("/clock", wire.make(wire.CLOCK)(wire.header(self.now_ns, "").stamp))

    def tick(self):
        """The guard's answer to the present time, or None if it began its ticks only now."""

        def answered():
            return self.trajectories and self.trajectories[-1].stamp_ns == self.now_ns

        def again():
            # A timer that starts, or sees the clock go back, first fires one period later.
            self.now_ns += STEP_NS * (not self.heard_at(self.now_ns - STEP_NS))
            self.tell_time()

        self.tell_time()
        self.until(answered, again)
        return self.trajectories[-1]

    def heard_at(self, stamp_ns):
        return bool(self.trajectories) and self.trajectories[-1].stamp_ns == stamp_ns

    def step(self, fault=sound, planned=True):
        """One frame and one tick. If it is to be `planned`, the clock waits for the plan."""
        self.now_ns += STEP_NS
        self.send(fault)
        if planned:
            self.until(lambda: self.plan_ns == self.now_ns, lambda: self.send(fault))
        return self.tick()

    def drive(self, fault=sound, most_steps=30):
        """Until the guard has followed the planner for three ticks."""
        # A node that has just started must first find the others.
        deadline = time.monotonic() + _GIVE_UP_S
        while not self.step(fault).verdicts:
            assert time.monotonic() < deadline, self.statuses
        modes = []
        while modes[-3:] != ["driving"] * 3:
            assert len(modes) < most_steps, (modes, self.statuses)
            modes.append(self.step(fault).mode)

    def reports(self, node, code, text="", again=lambda: None):
        def said():
            status = self.statuses.get(node, {})
            return status.get("code") == code and text in status["text"] and status

        self.statuses.pop(node, None)
        return self.until(said, again)

    def stops(self, fault, valid_steps=0):
        """Asserts that a stop begins on time, along drivable trajectories, and returns the first.

        No frame is followed once the last good input is `valid_steps` old.
        """
        good_ns, deadline_ns = self.now_ns, self.now_ns + round(LIMITS.rules.hold_s * 1e9)
        seen = [self.step(fault, planned=False) for _ in range(14)]
        for trajectory in seen:
            assert_drivable(trajectory)
        first = next(index for index, t in enumerate(seen) if t.mode == "stopping")
        assert seen[first].stamp_ns <= deadline_ns + 300_000_000
        for trajectory in seen[first:]:
            assert (
                trajectory.mode == "stopping"
                and trajectory.plan_ns <= good_ns + valid_steps * STEP_NS
            )
            assert trajectory.rows[0, 4] < 0 and trajectory.rows[-1, 3] == 0
        return seen[first]


def assert_drivable(trajectory):
    rows, vehicle = trajectory.rows, LIMITS.vehicle
    assert len(rows) > 40 and np.isfinite(rows).all()
    assert (
        -vehicle.max_braking_mps2
        <= rows[:, 4].min()
        <= rows[:, 4].max()
        <= vehicle.max_acceleration_mps2
    )
    assert (np.abs(rows[:, 5]) * rows[:, 3] ** 2).max() <= vehicle.max_lateral_mps2 + 1e-9


@contextlib.contextmanager
def rigged(
    launch, arguments, cameras, change=lambda spec: spec, network=private_network, **parameters
):
    given = {"image": "/front/image", "use_sim_time": "true", "view": "false", **arguments}
    specs = [
        change(dataclasses.replace(spec, parameters=spec.parameters | parameters))
        for spec in graph.nodes(launch, given)
    ]
    with network(), running(specs) as processes, own_node("vehicle") as ours:
        yield Rig(*ours, specs, processes, cameras)
