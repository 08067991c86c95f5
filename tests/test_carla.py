"""CARLA itself is not run: these speak its messages and interfaces, to a car of their own."""

import enum
import importlib
import json
import math
import sys
import types

import numpy as np
import pytest

from geocog.carla.pedals import Car, Pedals
from geocog.safety.guard import Guard
from geocog.scene.ego import Command, EgoState
from geocog.scene.images import CameraImage
from geocog.scene.plan import Plan
from geocog.scene.poses import coast, relative
from geocog.scene.rig import Lens, Mount
from geocog.scene.route import Route

BEND_LEFT = coast(np.array([1.0, 0]), 0.02, np.arange(0, 250, 2.0))


def test_pedals_pull_away_hold_a_curve_against_drag_and_brake_when_plans_cease():
    """The car is left-handed, as CARLA's are, and weaker than `Car` assumes."""
    x = y = yaw = speed = 0.0
    guard, pedals, times, speeds = Guard(), Pedals(Car()), np.arange(1, 9) / 2, []
    for tick in range(500):
        ego = EgoState(tick * 50_000_000, x, -y, -yaw, 0, speed, 0, 0)
        if tick % 2 == 0 and tick < 400:
            along = (
                50 * math.atan2(x, 50 + y) + np.cumsum(np.minimum(speed + 2 * times - 0.5, 8)) / 2
            )
            guard.observe(ego)
            guard.offer(Plan(ego, times, relative(ego.pose, coast([1.0, 0], 0.02, along))))
            pedals.follow(guard.tick(ego.stamp_ns))
        throttle, steer, brake = pedals.control(ego)
        speed = max(speed + 0.05 * (3 * throttle - 6 * brake - 0.4 - 0.05 * speed), 0)
        yaw += 0.05 * speed * math.tan(1.22 * steer) / 2.86
        x, y = x + 0.05 * speed * math.cos(yaw), y + 0.05 * speed * math.sin(yaw)
        speeds.append(speed)
        assert math.hypot(x, -y - 50) == pytest.approx(50, abs=0.3)
    assert (speeds[390], speed, brake) == (pytest.approx(8, abs=0.2), 0, 1)


def test_a_route_that_crosses_itself_gives_the_command_of_the_leg_being_driven():
    loop = coast(np.array([1.0, 0]), 0.05, np.linspace(0, 30 * np.pi, 60))[1:, :2] + (20, 0)
    line = np.vstack([[(x, 0) for x in range(-60, 21)], loop, [(0, -y) for y in range(-19, 60)]])
    route = Route(line)
    said = [route.command(EgoState(0, x, y, 0, 0, 5, 0, 0)).direction for x, y in line]
    assert [said[0], said[59], said[90], said[-59]] == ["straight", "straight", "left", "straight"]
    assert route.command(EgoState(0, 500, 0, 0, 0, 5, 0, 0)).direction == "unknown"


def test_the_preset_turns_the_bridges_messages_into_vehicle_control():
    pytest.importorskip("carla_msgs")
    from geocog.logs import wire
    from geocog.logs.input_messages import to_message
    from geocog.ros import graph
    from geocog.ros.interfaces import LATCHED, RELIABLE
    from geocog.ros.lockstep import Port, own_node
    from geocog.ros.processes import private_network, running
    from live import Peer

    bridge, frame = "/carla/ego_vehicle", "ego_vehicle/rgb_front"
    optical = np.array([[0, 0, 1, 2], [-1, 0, 0, 0], [0, -1, 0, 2], [0, 0, 0, 1.0]])
    specs = graph.nodes("carla", {"bundle": "constant-velocity", "view": "false"})
    with private_network(), running(specs), own_node("bridge") as ours:
        peer, port = Peer(*ours), Port(*ours, RELIABLE)
        controls = peer.listen(
            f"{bridge}/vehicle_control_cmd", "carla_msgs/msg/CarlaEgoVehicleControl"
        )
        commands = peer.listen("/carla_node/output/command", wire.COMMAND)
        guarded = peer.listen("/guard_node/output/trajectory", wire.TRAJECTORY)
        stamped = wire.make("geometry_msgs/PoseStamped")
        poses = [
            stamped(wire.header(0, "map"), wire.pose_message(x, y, 0, h)) for x, y, h in BEND_LEFT
        ]
        Port(*ours, LATCHED).publish(
            f"{bridge}/waypoints", wire.make(wire.PATH)(poses[0].header, poses)
        )

        def tick(step, camera):
            now = step * 50_000_000
            messages = {
                "/clock": wire.make(wire.CLOCK)(wire.header(now, "").stamp),
                "/tf": to_message(Mount(now, "ego_vehicle", frame, optical)),
                f"{bridge}/odometry": to_message(
                    EgoState(now, step * 0.01, 0, 0, 0, 0.2, 0, 0, "map", "ego_vehicle")
                ),
                f"{bridge}/rgb_front/camera_info": to_message(
                    Lens(now, "front", frame, 80, 60, (40, 40), (40, 30))
                ),
            }
            pixels = np.random.default_rng(step).integers(0, 256, 80 * 60 * 4, np.uint8)
            image = CameraImage(now, "front", pixels, "bgra8", 80, 60, 320)
            messages |= {f"{bridge}/rgb_front/image": to_message(image, frame)} if camera else {}
            for topic, message in messages.items():
                port.publish(topic, message)
            for _ in range(8):
                port.spin(0.005)

        steps = iter(range(20, 10**6))
        peer.until(lambda: tick(next(steps), True) or (guarded and guarded[-1].reason == ""))
        peer.until(lambda: tick(next(steps), True) or (commands and controls[-1].brake < 1))
        assert commands[-1].direction == commands[-1].LEFT
        stamp_s = wire.nanoseconds(guarded[-1].header.stamp) / 1e9
        assert guarded[-1].points[0].pose.position.x == pytest.approx(stamp_s * 0.2 - 1.4, abs=0.01)
        peer.until(lambda: tick(next(steps), False) or guarded[-1].mode == guarded[-1].STOPPING)
        peer.until(lambda: tick(next(steps), False) or controls[-1].brake == 1)


@pytest.fixture
def leaderboard(monkeypatch):
    """Only the names that an agent imports from the leaderboard and from CARLA."""
    base = types.SimpleNamespace(AutonomousAgent=object, Track=enum.Enum("Track", "SENSORS"))
    monkeypatch.setitem(sys.modules, "carla", types.SimpleNamespace(VehicleControl=dict))
    monkeypatch.setitem(sys.modules, "leaderboard.autoagents.autonomous_agent", base)
    yield importlib.import_module("geocog.carla.agent")
    del sys.modules["geocog.carla.agent"]


def test_the_leaderboard_agent_reads_its_sensors_in_carlas_conventions(leaderboard, wcog):
    agent, degrees = getattr(leaderboard, leaderboard.get_entry_point())(), 180 / np.pi / 6378137
    plan = [(0, 0, 4), (0, 30, 1), (-15, 45, 4), (-60, 45, 4)]
    agent._global_plan = [
        ({"lon": east * degrees, "lat": north * degrees}, types.SimpleNamespace(value=option))
        for east, north, option in plan
    ]
    agent.setup(f"{wcog.path}+run+run")
    cameras = [s for s in agent.sensors() if s["type"] == "sensor.camera.rgb"]
    assert len(cameras) == 6 and len({s["id"] for s in agent.sensors()}) == 9
    assert max(math.hypot(s["x"], s["y"], s["z"]) for s in cameras) <= 3

    sent, send = [], agent._stack.send
    agent._stack.send = lambda event: sent.append((event, send(event)))
    for tick in range(5):
        data = {s["id"]: (tick, np.zeros((900, 1600, 4), np.uint8)) for s in cameras}
        compass = np.nan if tick == 2 else 0.0
        data |= {
            "imu": (tick, np.array([0, 0, 9.8, 0, 0, 0, compass])),
            "gnss": (tick, np.array([(9.2 + tick / 2) * degrees, 0, 0])),
            "speed": (tick, {"speed": 10.0}),
        }
        control = agent.run_step(data, 0.05 * (tick + 1))
        assert -1 <= control["steer"] <= 1 and control["throttle"] * control["brake"] == 0
    plans = [outcome for _, outcomes in sent for outcome in outcomes if isinstance(outcome, Plan)]
    assert [len(plan.cameras) for plan in plans] == [6] * 3
    np.testing.assert_allclose(plans[-1].origin.pose, [0, 2, np.pi / 2], atol=1e-9)
    assert [e.direction for e, _ in sent if isinstance(e, Command)] == ["straight", "left", "left"]


def test_driving_score_and_success_rate_count_missing_routes_as_zero(geocog, tmp_path):
    def record(route, status, score, **infractions):
        scores = {"score_composed": score}
        return {"route_id": route, "status": status, "scores": scores, "infractions": infractions}

    files = {
        "a": [
            record("1", "Perfect", 100),
            record("2", "Completed", 100, min_speed_infractions=["x"]),
        ],
        "b": [record("3", "Completed", 42, collisions_vehicle=["x"], red_light=["x"])],
        "c": [record("4", "Failed - Agent got blocked", 22, vehicle_blocked=["x"], red_light=[])],
    }
    for name, records in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"_checkpoint": {"records": records}}))
    found = json.loads(geocog("inspect", tmp_path, "--json")[1])
    assert (found["driving_score"], found["success_rate"]) == (1.2, 2 / 220)
    assert (found["missing_routes"], found["infractions"]["red_light"]) == (216, 1)
    (tmp_path / "d.json").write_text((tmp_path / "b.json").read_text().replace("42", "50"))
    assert "two results" in geocog("inspect", tmp_path)[2]
