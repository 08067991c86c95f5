import dataclasses

import numpy as np
import pytest

from bags import write_bag
from support import WCOG_NANO, street

pytest.importorskip("rclpy")

from geocog.logs import wire
from geocog.logs.bag import Bag
from geocog.ros.interfaces import RELIABLE, ros_class
from geocog.ros.processes import private_network
from geocog.scene.images import CameraImage
from live import launched, stamps
from replays import replayed

RIG = WCOG_NANO.cameras


def test_one_process_two_nodes_and_one_node_give_the_same_plans(wcog, tmp_path):
    """The side cameras stop after two frames, and the fifth front image is corrupt."""
    events = street(7, RIG, period_s=0.5)
    times = sorted({event.stamp_ns for event in events})
    events = [
        dataclasses.replace(e, data=e.data[:99])
        if isinstance(e, CameraImage) and e.stamp_ns == times[4]
        else e
        for e in events
        if not isinstance(e, CameraImage) or e.camera == "front" or e.stamp_ns < times[2]
    ]
    bag = write_bag(tmp_path / "bag", events)
    direct, *nodes = (
        replayed(bag, wcog.path, tmp_path / str(way), "onnx-fp32", way > 0, None, way == 2)[
            "frames"
        ]
        for way in range(3)
    )
    assert [len(row.get("cameras", ())) for row in direct] == [6, 6, 1, 1, 0, 1, 1]
    assert [index for index, row in enumerate(direct) if "reasoning" in row] == [0, 5]
    for rows in nodes:
        for a, b in zip(direct, rows, strict=True):
            for key in ("stamp_ns", "fault", "cameras", "reasoning"):
                assert a.get(key) == b.get(key)
            np.testing.assert_allclose(a.get("poses", 0), b.get("poses", 0), atol=2e-6)
            for ours, theirs in zip(a.get("agents", ()), b.get("agents", ()), strict=True):
                assert ours["id"] == theirs["id"]
                for key in ("box", "velocity_mps", "future"):
                    np.testing.assert_allclose(ours[key], theirs[key], atol=2e-3)
    counts = Bag(tmp_path / "1" / "plans").counts
    assert (counts["/geocog/agents"], counts["/geocog/reasoning"]) == (6, 2)


def test_the_real_surround_keyframes_are_planned_and_drawn(data, wcog, tmp_path):
    report = replayed(data / "nuscenes-mini", wcog.path, tmp_path, "onnx-int8", ros=True)
    assert [len(row["cameras"]) for row in report["frames"]] == [6] * 2 + [1] * 38
    assert "plumbing only" in report["caveats"][0]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 2 * 6 + 38
    for drawn in ('<polyline class="agent"', '<polyline class="future"', "Game-CoT on frame 0"):
        assert drawn in page


def test_live_nodes_publish_boxes_futures_and_reasoning_and_refuse_foreign_tokens(wcog):
    topics = ",".join(f"{camera.name}=/{camera.name}/image" for camera in RIG[1:])
    arguments = {"bundle": str(wcog.path), "backend": "onnx-fp32", "cameras": topics}
    with launched("wcog", arguments, reasoning_period_s=1) as (peer, _):
        objects = peer.listen("/perception_node/output/objects", wire.AGENTS)
        tokens = peer.listen("/perception_node/output/tokens", wire.AGENT_TOKENS)
        agents = peer.listen("/wcog_node/output/agents", wire.AGENTS)
        plans = peer.listen("/wcog_node/output/plan", wire.PLAN)
        reasonings = peer.listen("/wcog_node/output/reasoning", wire.REASONING)
        peer.until(lambda: peer.node.count_subscribers("/odometry") == 2)
        events = [
            e for e in street(2, RIG) if not (isinstance(e, CameraImage) and e.camera == "back")
        ]
        peer.repeat(events, lambda: objects and tokens and agents and plans and reasonings)

        assert objects[0].header.frame_id == "map"
        assert objects[0].agents[0].size.x > 0
        assert [len(agent.future) for agent in agents[0].agents[7:9]] == [8, 0]
        assert len(agents[0].future_times) == 8
        assert stamps(reasonings) <= {event.stamp_ns for event in events}
        assert ", " in reasonings[0].action
        message, _ = peer.repeat(events, lambda: peer.reported("missing_camera"))
        assert message.startswith("working without") and "back" in message

        foreign = tokens[-1]
        foreign.bundle_id, foreign.header.stamp.nanosec = "0123", foreign.header.stamp.nanosec + 1
        kind = ros_class(wire.AGENT_TOKENS)
        publisher = peer.node.create_publisher(kind, "/perception_node/output/tokens", RELIABLE)
        message, _ = peer.repeat(
            [], lambda: publisher.publish(foreign) or peer.reported("bad_bundle")
        )
        assert "of bundle 0123" in message
        assert not stamps([foreign]) & stamps(plans)


def test_a_bundle_of_the_other_planner_is_refused(geocog, bundle):
    with private_network():
        status, _, errors = geocog("up", "wcog", "--bundle", bundle.path)
    assert (status, "a wcog one is needed" in errors) == (2, True)
