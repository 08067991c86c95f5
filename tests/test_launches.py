"""Launch files, replay, respawning, the view and the doctor."""

import json
import os
import re
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
import yaml

from bags import write_bag
from geocog import SHARE
from geocog.ros import graph, isolation
from geocog.ros.arguments import ARGUMENTS
from support import NANO, ROOT, street

pytest.importorskip("rclpy")

from rcl_interfaces.srv import DescribeParameters, ListParameters

from geocog.logs import wire
from geocog.ros.interfaces import ros_class
from geocog.ros.lockstep import own_node
from geocog.ros.markers import MARKERS
from geocog.ros.overlay import PLAN_RGB
from geocog.ros.processes import private_network
from live import Peer
from rig import rigged


def test_each_launch_has_a_file_and_takes_both_planners(bundle, wcog):
    assert {path.name for path in ROOT.glob("launch/*.py")} == {f"{n}.launch.py" for n in ARGUMENTS}
    for launch in (name for name, known in ARGUMENTS.items() if "beside" in known):
        given = {"bundle": str(wcog.path), "beside": str(bundle.path), "namespace": "car"}
        specs = {
            s.name: s
            for s in graph.nodes(launch, given | ({"bag": "b"} if launch == "replay" else {}))
        }
        assert {spec.namespace for spec in specs.values()} == {"car"}
        assert specs["guard_node"].remappings["~/input/plan"] == "wcog_node/output/plan"
        assert (
            specs["beside_guard_node"].remappings["~/input/plan"]
            == "beside_geocot_node/output/plan"
        )
        uses = {spec.parameters["use"] for spec in specs.values() if "use" in spec.parameters}
        assert uses == {"shadow" if launch in graph.VEHICLES else "offline"}
        assert all((ROOT / (spec.program or spec.name)).is_dir() for spec in specs.values())


@pytest.mark.parametrize("rmw", [isolation.FAST_DDS, isolation.CYCLONE, "rmw_zenoh_cpp"])
def test_a_private_network_overrides_a_vehicles_settings(monkeypatch, rmw):
    live = {"ROS_DOMAIN_ID": "7", "ROS_STATIC_PEERS": "localhost", "CYCLONEDDS_URI": "vehicle.xml"}
    for name, value in (live | {"RMW_IMPLEMENTATION": rmw}).items():
        monkeypatch.setenv(name, value)
    with private_network():
        assert os.environ["ROS_DOMAIN_ID"] != "7" and "ROS_STATIC_PEERS" not in os.environ
        if rmw == isolation.CYCLONE:
            assert os.environ["CYCLONEDDS_URI"].endswith("cyclonedds_local.xml")
        else:
            assert os.environ["RMW_IMPLEMENTATION"] == isolation.FAST_DDS
            assert os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"].endswith("local_only.xml")


def test_a_replay_is_private_respawns_its_nodes_and_ctrl_c_leaves_none(tmp_path, monkeypatch):
    bag = write_bag(tmp_path / "bag", street(30))
    settings = f"bag:={bag}", "bundle:=constant-velocity", "loop:=true", "namespace:=car"
    command = [sys.executable, "-m", "geocog", "up", "replay", *settings]
    with (
        private_network() as vehicle,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as up,
    ):
        try:
            theirs = dict(re.findall(r"(\w+)=(\S+)", up.stderr.readline()))
            threading.Thread(target=up.stderr.read, daemon=True).start()
            assert theirs["ROS_DOMAIN_ID"] != vehicle["ROS_DOMAIN_ID"]
            with monkeypatch.context() as patch:
                patch.setenv("ROS_DOMAIN_ID", theirs["ROS_DOMAIN_ID"])
                with own_node("test") as ours:
                    peer, launch = Peer(*ours), psutil.Process(up.pid)
                    heard = peer.listen("/car/guard_node/output/trajectory", wire.TRAJECTORY)
                    peer.until(lambda: any("ok" in m.verdicts for m in heard))
                    first = launch.children()
                    (planner,) = [child for child in first if "geocot_node" in child.cmdline()]
                    planner.kill()
                    peer.until(lambda: {*launch.children()} - {*first})
                    heard.clear()
                    peer.until(lambda: any("ok" in m.verdicts for m in heard))
                    children = launch.children(recursive=True)
        finally:
            up.send_signal(signal.SIGINT)
            up.wait()
    assert (up.returncode, len(children)) == (0, 4)
    assert not [child for child in children if child.is_running()]


def ask(rig, node, service, **request):
    name = re.sub("(?<=.)(?=[A-Z])", "_", service.__name__).lower()
    client = rig.node.create_client(service, f"/{node}/{name}")
    rig.until(client.service_is_ready)
    answers = [client.call_async(service.Request(**request))]
    again = lambda: answers.append(client.call_async(service.Request(**request)))  # noqa: E731
    return rig.until(lambda: [answer for answer in answers if answer.done()], again)[0].result()


@pytest.fixture(scope="module")
def rig():
    with rigged("geocot", {"bundle": "constant-velocity", "view": "true"}, [NANO.camera]) as rig:
        rig.drive()
        yield rig


def test_every_parameter_is_described_and_every_number_has_a_range(rig):
    for node in ("geocot_node", "guard_node"):
        names = ask(rig, node, ListParameters).result.names
        found = {d.name: d for d in ask(rig, node, DescribeParameters, names=names).descriptors}
        described = {name: d for name, d in found.items() if d.description}
        assert described["rules.hold_s"].floating_point_range[0].to_value == 10
        own = "input_timeout_s" if node == "geocot_node" else "vehicle.width_m"
        assert {own, "bundle", "use"} <= described.keys()
        assert all(d.floating_point_range for n, d in described.items() if n.endswith(("_s", "_m")))


def test_a_parameter_out_of_range_is_refused():
    command = [sys.executable, "-m", "geocot_node", "--ros-args", "-p", "input_timeout_s:=-1"]
    with private_network():
        node = subprocess.run(command, capture_output=True, text=True)
    assert (node.returncode, "input_timeout_s: Input should be greater than 0" in node.stderr) == (
        2,
        True,
    )


def test_markers_and_the_overlay_are_made_only_while_someone_subscribes(rig):
    def readers():
        topics = "/front/image", "/guard_node/output/trajectory"
        infos = [rig.node.get_subscriptions_info_by_topic(topic) for topic in topics]
        return [any(info.node_name == "view_node" for info in found) for found in infos]

    rig.until(lambda: rig.node.count_publishers("/view_node/output/markers"))
    assert readers() == [False, False]
    markers, images = [], []
    ours = [
        rig.node.create_subscription(
            ros_class(MARKERS), "/view_node/output/markers", lambda m: markers.append(m), 1
        )
    ]
    rig.until(lambda: markers and "plan" in [m.ns for m in markers[-1].markers], rig.step)
    shown = {marker.ns: marker for marker in markers[-1].markers}
    assert (shown["mode"].text[:6], shown["trajectory"].header.frame_id) == ("shadow", "map")
    assert shown["plan"].points[-1].x - shown["plan"].points[0].x == pytest.approx(40)
    assert readers() == [False, True]

    ours.append(rig.listen("/view_node/output/overlay", wire.IMAGE, images.append))
    rig.until(lambda: images, rig.step)
    rows, columns = np.nonzero(
        (images[0].data.reshape(images[0].height, -1, 3) == PLAN_RGB).all(axis=2)
    )
    # Straight ahead on the ground, to 40 m, from a camera 1.5 m ahead and 1.5 m high.
    (focal_px, _, centre_px), (_, _, horizon_px), _ = NANO.camera.matrix
    assert columns.mean() == pytest.approx(centre_px, abs=1)
    assert rows.min() == pytest.approx(horizon_px + focal_px * 1.5 / 38.5, abs=2)
    for subscription in ours:
        rig.node.destroy_subscription(subscription)
    rig.until(lambda: readers() == [False, False])


def test_the_layouts_show_topics_that_exist(rig):
    rviz = yaml.safe_load((SHARE / "config" / "geocog.rviz").read_bytes())
    shown = {d["Topic"]["Value"] for d in rviz["Visualization Manager"]["Displays"] if "Topic" in d}
    foxglove = json.loads((SHARE / "config" / "foxglove.json").read_bytes())
    shown |= set(re.findall(r'"(/[\w/]+)', json.dumps(foxglove)))
    live = {topic for topic in shown if "beside" not in topic}
    assert {"/view_node/output/markers", "/view_node/output/overlay"} <= live
    rig.until(lambda: all(map(rig.node.count_publishers, live)))


@pytest.mark.parametrize("odometry", ["/odometry", "/odom"])
def test_the_doctor_checks_live_topics(rig, odometry):
    settings = (
        "bundle:=constant-velocity",
        "image:=/front/image",
        "use_sim_time:=true",
        f"odometry:={odometry}",
    )
    command = [sys.executable, "-m", "geocog", "doctor", "geocot", *settings, "--listen", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as doctor:
        while doctor.poll() is None:
            rig.step()
            rig.wait(lambda: False, 0.05)
        said = doctor.stdout.read()
    assert re.search(r"ok +/front/image: [\d.]+ Hz", said), said
    assert "note  constant-velocity is untrained, unvalidated" in said
    if odometry == "/odom":
        assert "FAIL  nothing publishes /odom, but there is /odometry" in said
    else:
        assert "ok    frames have front, and the command is straight" in said, said
    assert doctor.returncode == (odometry == "/odom"), said
