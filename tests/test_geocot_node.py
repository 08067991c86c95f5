import dataclasses
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from bags import write_bag
from support import street

pytest.importorskip("rclpy")

from geocog.logs import wire
from geocog.ros.lockstep import own_node
from geocog.ros.processes import private_network
from geocog.ros.worker import NewestOnly
from live import Peer, launched, stamps
from replays import replayed

OUTPUT = "/geocot_node/output"


def network_sockets(pid):
    tables = (Path(f"/proc/{pid}/net/{name}") for name in ("udp", "udp6", "tcp", "tcp6"))
    rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()[1:]]
    held = {path.readlink().name for path in Path(f"/proc/{pid}/fd").iterdir() if path.exists()}
    return held & {f"socket:[{row.split()[9]}]" for row in rows}


def test_replay_through_the_node_gives_the_same_plans_and_faults(bundle, tmp_path):
    events = street(5)
    events[-5] = dataclasses.replace(events[-5], data=events[-5].data[:99])
    bag = write_bag(tmp_path / "bag", events)
    direct, node = (
        replayed(bag, bundle.path, tmp_path / str(ros), "onnx-fp32", ros) for ros in (False, True)
    )
    assert (node["summary"]["frames"], node["summary"]["failed"]) == (5, 1)
    for a, b in zip(direct["frames"], node["frames"], strict=True):
        for key in ("stamp_ns", "fault", "answer", "regions"):
            assert a.get(key) == b.get(key)
        np.testing.assert_allclose(a.get("poses", 0), b.get("poses", 0), atol=2e-6)


def test_the_lifecycle_of_a_live_node(bundle):
    arguments = {"bundle": str(bundle.path), "backend": "onnx-fp32"}
    with launched("geocot", arguments, autostart=False) as (peer, (process,)):
        kinds = {"plan": wire.PLAN, "path": wire.PATH, "regions": wire.REGIONS}
        plans, paths, regions = (peer.listen(f"{OUTPUT}/{n}", kind) for n, kind in kinds.items())
        assert peer.transition("geocot_node", "configure")
        assert not peer.node.count_subscribers("/odometry")
        assert peer.transition("geocot_node", "activate")
        assert "no odometry on /odometry" in peer.status("missing_input")[0]

        events = street(12)
        last = events[-1]
        peer.send(*events)
        # Not all again: that restarts the odometry, which the last image may then overtake.
        again = [*events[:2], *events[-2:]]
        peer.repeat(again, lambda: paths and regions and last.stamp_ns in stamps(plans))
        assert len(stamps(plans)) < 12
        plan = plans[-1]
        assert (plan.header.frame_id, plan.bundle_id, plan.backend) == (
            "map",
            bundle.id,
            "onnx-fp32",
        )
        assert [wire.nanoseconds(p.time_from_start) / 5e8 for p in plan.points] == [*range(9)]
        path = peer.until(lambda: [path for path in paths if path.header == plan.header])[0]
        assert [p.pose for p in path.poses] == [p.pose for p in plan.points]
        assert regions[0].header.frame_id == "camera_front_optical"

        corrupt = dataclasses.replace(last, stamp_ns=last.stamp_ns + 1, data=last.data[:99])
        message, values = peer.repeat([events[-2], corrupt], lambda: peer.reported("bad_image"))
        assert "front image is corrupt" in message
        assert float(values["vision_ms"]) > 0
        assert corrupt.stamp_ns not in stamps(plans)
        assert not network_sockets(process.pid) | network_sockets(os.getpid())

        assert peer.transition("geocot_node", "deactivate")
        peer.until(lambda: not peer.node.count_subscribers("/odometry"))
        assert peer.transition("geocot_node", "cleanup")
    assert process.returncode == 0


def test_up_ends_with_the_cause_when_the_bundle_is_broken(geocog, tmp_path):
    with private_network():
        status, _, errors = geocog("up", "geocot", f"bundle:={tmp_path}")
    assert (status, "has no manifest.json" in errors) == (2, True)


def test_up_plans_and_ctrl_c_ends_its_nodes():
    command = [sys.executable, "-m", "geocog", "up", "geocot", "--bundle", "constant-velocity"]
    with private_network(), own_node("test") as ours, subprocess.Popen(command) as up:
        try:
            assert Peer(*ours).status("missing_input")[1]["bundle"] == "constant-velocity"
            children = Path(f"/proc/{up.pid}/task/{up.pid}/children").read_text().split()
        finally:
            up.send_signal(signal.SIGINT)
    assert up.returncode == 0
    assert [Path(f"/proc/{child}").exists() for child in children] == [False] * 3


def test_a_busy_worker_skips_to_the_newest_item():
    done, busy, free, finished = [], *(threading.Event() for _ in range(3))

    def work(item):
        busy.set()
        free.wait()
        done.append(item)
        if item == 4:
            finished.set()

    worker = NewestOnly(work)
    worker.offer(1)
    busy.wait()
    for item in (2, 3, 4):
        worker.offer(item)
    free.set()
    assert finished.wait(60)
    worker.stop()
    assert (done, worker.skipped) == ([1, 4], 2)
