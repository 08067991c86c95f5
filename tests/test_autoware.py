"""Autoware itself is not run: these use messages with its fields, and Lanelet2's own library."""

import numpy as np
import pytest

from bags import LENS, MOUNT, row, stamp, write_mcap
from geocog.logs import wire
from geocog.logs.autoware import by_distance
from geocog.logs.bag import Bag, BagDrive
from geocog.logs.input_messages import to_message, topic_of
from geocog.logs.lanelets import read_archive, read_osm, route_line
from geocog.logs.plan_messages import plan_messages
from geocog.safety.tracking import Course, Motion, roll_out
from geocog.safety.trajectory import Trajectory
from geocog.safety.vehicle import Vehicle
from geocog.scene.ego import Command, EgoState
from geocog.scene.errors import DriveError, MessageError
from geocog.scene.images import CameraImage
from geocog.scene.path import Path
from geocog.scene.plan import Agents, Plan
from geocog.scene.poses import coast
from support import NANO

TURN = coast(np.array([1.0, 0]), 0.05, np.linspace(0, 10 * np.pi, 20))[:, :2] + (60, 0)
# A road that forks, to the left and straight on. 5 is the lane to the left of 4.
LANES = {
    1: np.array([(-20.0, 0), (60, 0)]),
    2: TURN,
    3: np.array([(80.0, 20), (80, 90)]),
    4: np.array([(60.0, 0), (160, 0)]),
    5: np.array([(60.0, 3.5), (160, 3.5)]),
}
LEFT_TURN, GOAL = (1, 2, 3), (80.0, 60.0)


@pytest.fixture
def osm(tmp_path):
    """Bounds are stored in every combination of directions, as real maps have them."""
    nodes, ways, relations = [], [], []
    for lane, line in LANES.items():
        curve, members = Path(line), ""
        for side, (role, left_m) in enumerate({"left": 1.75, "right": -1.75}.items()):
            way, refs = 100 * lane + 50 * side, []
            for ref, (x, y, _) in enumerate(curve.at(curve.stations_m, left_m), way + 1):
                tags = f'<tag k="local_x" v="{x}"/><tag k="local_y" v="{y}"/>'
                nodes.append(
                    f'<node id="{ref}" lat="{y / 110574}" lon="{x / 111320}">{tags}</node>'
                )
                refs.append(f'<nd ref="{ref}"/>')
            ways.append(f'<way id="{way}">{"".join(refs[:: -1 if lane >> side & 1 else 1])}</way>')
            members += f'<member type="way" role="{role}" ref="{way}"/>'
        relations.append(f'<relation id="{lane}">{members}<tag k="type" v="lanelet"/></relation>')
    (tmp_path / "map.osm").write_text(f"<osm>{''.join(nodes + ways + relations)}</osm>")
    return tmp_path / "map.osm"


@pytest.fixture
def archive(osm):
    """The bytes of a `LaneletMapBin`, from the library that Autoware writes them with."""
    lanelet2 = pytest.importorskip("lanelet2")
    origin = lanelet2.io.Origin(0, 0)
    whole = lanelet2.io.load(str(osm), lanelet2.projection.LocalCartesianProjector(origin))
    lanelet2.io.write(str(osm.with_suffix(".bin")), whole, origin)
    return osm.with_suffix(".bin").read_bytes()


def route_message(lanelets, goal=GOAL):
    planning = pytest.importorskip("autoware_planning_msgs.msg")
    message = planning.LaneletRoute()
    message.header.frame_id, message.header.stamp.sec = "map", 1
    message.goal_pose.position.x, message.goal_pose.position.y = goal
    for lanelet in lanelets:
        message.segments.append(segment := planning.LaneletSegment())
        segment.preferred_primitive.id = lanelet
    return message


def path_message(line):
    stamped, world = wire.make("geometry_msgs/PoseStamped"), wire.header(1, "map")
    return wire.make(wire.PATH)(
        world, [stamped(world, wire.pose_message(*xy, 0, 0)) for xy in line]
    )


def test_the_file_and_the_topic_give_the_lanes_centres_in_their_direction(osm, archive):
    for centres in (read_osm(osm), read_archive(archive)):
        for lane, line in LANES.items():
            np.testing.assert_allclose(centres(lane)[[0, -1]], line[[0, -1]], atol=0.02)
            assert np.abs(Path(line).project(centres(lane))[1]).max() < 0.05
        with pytest.raises(MessageError, match="no usable lanelet 77"):
            route_line(centres, [1, 77], np.zeros(2))
    with pytest.raises(MessageError, match=r"give the map's \.osm file"):
        read_archive(archive[:200])


def test_a_route_ends_at_its_goal_and_changes_lane_gently(osm):
    line = Path(route_line(read_osm(osm), [1, 5], np.array([140, 3.0])))
    assert line.xy[-1, 0] == pytest.approx(140, abs=0.1)
    assert np.abs(line.at(line.stations_m)[:, 2]).max() < 0.04


@pytest.mark.parametrize("source", ["path", "file", "topic", "no map"])
def test_a_bags_route_gives_its_commands(source, osm, tmp_path, request):
    line = np.vstack([LANES[lane] for lane in LEFT_TURN])
    poses, events = Path(line).at(np.arange(0, 170, 1.0)), [MOUNT, LENS]
    events += [EgoState(stamp(i), *pose, 0, 5, 0, 0) for i, pose in enumerate(poses)]
    events.append(CameraImage.from_rgb(stamp(0), "front", np.zeros((48, 64, 3), np.uint8)))
    rows = [row(topic_of(e, ""), e.stamp_ns, to_message(e, LENS.frame)) for e in events]
    chosen, calibration = {}, None
    if source == "path":
        rows.append(row("/way", stamp(0), path_message([*line[:-1], GOAL])))
        chosen = {"route": "/way"}
    else:
        serialise = pytest.importorskip("rclpy.serialization").serialize_message
        rows.append(
            ("/planning/route", wire.LANELET_ROUTE, stamp(0), serialise(route_message(LEFT_TURN)))
        )
    if source == "topic":
        message = pytest.importorskip("autoware_map_msgs.msg").LaneletMapBin(
            data=request.getfixturevalue("archive")
        )
        rows.append(("/map/vector_map", wire.LANELET_MAP, stamp(0), serialise(message)))
    if source == "file":
        (calibration := tmp_path / "rig.yaml").write_text("map: map.osm")
    write_mcap(tmp_path / "bag.mcap", rows)
    drive = BagDrive(bag := Bag(tmp_path / "bag.mcap"), chosen, calibration)
    if source == "no map":
        assert drive.commands_from_future and "no map has arrived" in drive.notes[-1]
        with pytest.raises(DriveError, match="gives no commands"):
            BagDrive(bag, {"route": "/planning/route"})
        return
    assert [c.direction for c in drive.commands] == ["straight", "left", "straight", "unknown"]
    stations_m = [(c.stamp_ns - stamp(0)) / 1e8 for c in drive.commands]
    assert stations_m == pytest.approx([0, 70, 109.5, 152], abs=1.5)
    assert not drive.commands_from_future


@pytest.mark.parametrize(
    ("speed_mps", "due_m", "braking_mps2", "first", "last"),
    [
        (10, [10, 20, 30, 40], 0, 10, 10),
        (10, [10, 20, 30, 40], 3, 10, 0),
        (0, [0, 0, 0, 0], 3, 0, 0),
        (0, [1, 4, 9, 16], 0, 0.25, 8),
        (0, [0, 0, 0, 2], 0, 0, 0),
    ],
    ids=["cruising", "stopping", "standing", "pulling away", "waiting"],
)
def test_a_controller_that_goes_by_place_does_what_the_guard_meant(
    speed_mps, due_m, braking_mps2, first, last
):
    course = Course(0, np.arange(5.0), np.array([(x, 0, 0.0) for x in [0, *due_m]]))
    rows = roll_out(Vehicle(), 0, Motion(0, 0, 0, speed_mps), course, braking_mps2)
    points = by_distance(Trajectory(0, "map", 0, rows))
    assert (
        len(points) > 5
        and (np.diff(points[:, 1]) >= 0.1).all()
        and (np.diff(points[:, 0]) > 0).all()
    )
    assert (points[0, 4], points[-1, 4]) == (first, pytest.approx(last, abs=1 if last else 0))
    if not last:
        stop = np.flatnonzero(points[:, 4] == 0)[0]
        assert not points[stop:, 4].any()
        assert points[stop, 1] == pytest.approx(rows[-1, 0] if first else 0, abs=0.15)


def test_the_preset_follows_the_route_and_keeps_to_its_own_topics(archive):
    maps = pytest.importorskip("autoware_map_msgs.msg")
    from geocog.ros.autoware import OBJECTS, TRAJECTORY
    from geocog.ros.interfaces import LATCHED, ros_class
    from rig import rigged, without

    with rigged(
        "autoware", {"bundle": "constant-velocity"}, [NANO.camera], require_command=True
    ) as rig:
        rig.topics["/odometry"] = "/localization/kinematic_state"
        trajectories, objects, commands, node = [], [], [], rig.node
        node.create_subscription(
            ros_class(TRAJECTORY),
            "/guard_node/output/shadow/trajectory",
            lambda m: trajectories.append(m),
            1,
        )
        node.create_subscription(
            ros_class(OBJECTS), "/guard_node/output/shadow/objects", lambda m: objects.append(m), 1
        )
        rig.listen("/route_node/output/command", wire.COMMAND, commands.append)
        rig.reports("route_node", "no_route", "nothing publishes /planning/route", rig.send)
        route = node.create_publisher(ros_class(wire.LANELET_ROUTE), "/planning/route", LATCHED)
        route.publish(route_message((1, 4), (150.0, 0.0)))
        node.create_publisher(maps.LaneletMapBin, "/map/vector_map", LATCHED).publish(
            maps.LaneletMapBin(data=archive)
        )
        rig.reports("route_node", "ok", "", lambda: rig.step(planned=False))
        rig.drive(without(Command))
        rig.until(
            lambda: trajectories and trajectories[-1].points[-1].longitudinal_velocity_mps > 9,
            rig.step,
        )
        ours = next(
            t
            for t in rig.trajectories
            if t.stamp_ns == wire.nanoseconds(trajectories[-1].header.stamp)
        )
        theirs = [(p.pose.position.x, p.longitudinal_velocity_mps) for p in trajectories[-1].points]
        np.testing.assert_allclose(theirs, ours.rows[:, [0, 3]], atol=1e-4)
        assert (trajectories[-1].header.frame_id, commands[-1].direction) == ("map", 2)
        assert not node.count_publishers("/planning/trajectory")

        def with_a_walker():
            rig.step(lambda event: [event] * isinstance(event, EgoState), planned=False)
            ego, times_s = rig.events(rig.now_ns)[0], np.arange(1, 9) / 2
            box = np.array([[30, 12, 0.9, 0.6, 0.7, 1.8, np.pi / 2]])
            agents = Agents(("7",), ("pedestrian",), box, np.array([[0, 1.5]]), np.array([0.75]))
            plan = Plan(ego, times_s, coast(ego.velocity_mps, 0, times_s), agents=agents)
            rig.publish(
                "/geocot_node/output/plan", plan_messages(plan, "constant-velocity", "", "")["plan"]
            )

        rig.until(lambda: objects, with_a_walker)
        (walker,) = objects[0].objects
        motion, (path,) = walker.kinematics, walker.kinematics.predicted_paths
        assert (walker.classification[0].label, walker.existence_probability) == (7, 0.75)
        own = motion.initial_twist_with_covariance.twist.linear
        assert (own.x, own.y, walker.shape.dimensions.y) == pytest.approx((1.5, 0, 0.7))
        assert [pose.position.y for pose in path.path] == pytest.approx(12 + 0.75 * np.arange(9))
        assert wire.nanoseconds(path.time_step) == 5e8

        route.publish(route_message(()))
        rig.reports("geocot_node", "bad_command", "unknown", lambda: rig.step(planned=False))
        rig.stops(without(Command), 1)
        rig.until(lambda: trajectories[-1].points[-1].longitudinal_velocity_mps == 0)


def test_control_is_what_puts_the_guard_on_autowares_topics(bundle, tmp_path):
    pytest.importorskip("autoware_planning_msgs")
    from geocog.ros import graph
    from geocog.ros.lockstep import own_node
    from geocog.ros.processes import private_network, running
    from live import Peer
    from test_fitness import with_record

    given = {"bundle": with_record(bundle, tmp_path / "fit"), "control": "true", "path": "/way"}
    specs = [s for s in graph.nodes("autoware", given) if s.name in (graph.GUARD, graph.ROUTE)]
    with private_network(), running(specs), own_node("autoware") as ours:
        from geocog.ros.autoware import TRAJECTORY
        from geocog.ros.interfaces import RELIABLE, ros_class

        peer = Peer(*ours)
        heard, commands = (
            peer.listen("/planning/trajectory", TRAJECTORY),
            peer.listen("/route_node/output/command", wire.COMMAND),
        )
        way = peer.node.create_publisher(ros_class(wire.PATH), "/way", RELIABLE)
        odometry = peer.node.create_publisher(
            ros_class(wire.ODOMETRY), "/localization/kinematic_state", RELIABLE
        )

        def turning():
            way.publish(wire.serialise(path_message(TURN)))
            ego = EgoState(peer.node.get_clock().now().nanoseconds, 60, 0, 0, 0, 0, 0, 0)
            odometry.publish(wire.serialise(to_message(ego)))
            return heard and commands and commands[-1].direction == commands[-1].LEFT

        peer.until(turning)
        assert {point.longitudinal_velocity_mps for point in heard[-1].points} == {0}
        assert peer.node.count_publishers("/perception/object_recognition/objects") == 1
