import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geocog.logs import wire
from geocog.planners import load_planner
from geocog.ros import graph
from geocog.ros.arguments import ARGUMENTS
from geocog.ros.lockstep import own_node
from geocog.ros.processes import private_network, running
from geocog.ros.simulator import private_stack
from geocog.safety.guard import Guard
from geocog.sim.loop import Handicaps, drive
from geocog.sim.scoring import episode_row
from geocog.sim.stack import LocalStack
from geocog.sim.world import World
from live import Peer


@pytest.mark.parametrize("bundle", ["expert", "constant-velocity"])
def test_a_seed_gives_the_same_episode_through_the_launched_nodes(geocog, tmp_path, bundle):
    settings = f"bundle:={bundle}", "seed:=18", "lockstep:=true", "latency:=0.2"
    with private_network():
        assert geocog("up", "sim", *settings, f"result:={tmp_path / 'result.json'}")[0] == 0
    world, planner = World(18), None if bundle == "expert" else load_planner(bundle)
    ours = episode_row(world, drive(world, LocalStack(planner, Guard()), Handicaps(latency_s=0.2)))
    assert ours["distance_m"] > 50
    theirs = json.loads((tmp_path / "result.json").read_bytes())
    assert theirs | {"plan_ms": 0} == ours | {"plan_ms": 0}


def test_perception_planner_and_guard_nodes_answer_as_the_library_does(wcog):
    def first_second(stack):
        world = World(5)
        world._ending = lambda _: "timeout" if len(world.episode.moments) > 10 else None
        return drive(world, stack)

    with private_stack(str(wcog.path), "onnx-fp32", True) as stack:
        theirs = first_second(stack)
    ours = first_second(LocalStack(load_planner(wcog, "onnx-fp32"), Guard()))
    assert len(ours.plans) == 10
    np.testing.assert_allclose(*([p.poses for p in r.plans] for r in (ours, theirs)), atol=1e-4)
    assert [t.verdicts for t in ours.trajectories] == [t.verdicts for t in theirs.trajectories]


def test_in_real_time_the_guard_alone_publishes_on_every_tick_of_the_clock():
    specs = graph.nodes("sim", {"seed": "2", "view": "false"})
    with private_network(), running(specs) as (guard, _), own_node("test") as ours:
        peer, topic = Peer(*ours), "/guard_node/output/trajectory"
        heard, depth = peer.listen(topic, wire.TRAJECTORY), peer.listen("/front/depth", wire.IMAGE)
        peer.until(lambda: depth and sum(m.mode == m.DRIVING for m in heard) > 15)
        assert [p.node_name for p in peer.node.get_publishers_info_by_topic(topic)] == [
            "guard_node"
        ]
        assert "libtorch" not in Path(f"/proc/{guard.pid}/maps").read_text()
    assert np.median(np.diff([wire.nanoseconds(m.header.stamp) for m in heard])) == 1e8
    assert (depth[0].encoding, len(heard[-1].points)) == ("32FC1", 41)


def test_every_launch_has_the_guard_and_it_refuses_a_misspelt_limit(tmp_path):
    for launch in ARGUMENTS:
        given = {"bundle": "constant-velocity"} | ({"bag": "a"} if launch == "replay" else {})
        assert "guard_node" in [spec.name for spec in graph.nodes(launch, given)]
    command = [sys.executable, "-m", "guard_node", "--ros-args", "-p", "vehicle.widht_m:=2"]
    with private_network():
        node = subprocess.run(command, capture_output=True, text=True)
    assert (node.returncode, "nearest valid one is 'width_m'" in node.stderr) == (2, True)
