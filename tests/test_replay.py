import dataclasses
import json
import re

import numpy as np
import pytest

from bags import write_bag
from geocog.logs import wire
from geocog.logs.bag import Bag
from geocog.logs.plan_messages import to_plan
from geocog.logs.sources import open_drive
from geocog.replay.rows import FRAMES, read_rows
from geocog.scene.images import CameraImage
from replays import replayed
from support import street

BASELINE = "constant-velocity"


def corrupt(event):
    return dataclasses.replace(event, data=event.data[:99])


def test_a_replay_writes_its_plans_as_a_bag_and_a_page(bag, bundle, geocog, tmp_path):
    status, out, _ = geocog(
        "replay", bag, "--bundle", bundle.path, "--backend", "eager", "--out", tmp_path
    )
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert (status, report["summary"]["frames"], report["summary"]["failed"]) == (0, 8, 0)
    assert "untrained" in out
    recorded = Bag(tmp_path / "plans").messages(["/geocog/plan"])
    for (_, _, data), row in zip(recorded, read_rows(tmp_path / FRAMES), strict=True):
        plan = to_plan(wire.deserialise(data, wire.PLAN))
        assert plan.stamp_ns == row["stamp_ns"]
        np.testing.assert_allclose(plan.poses, row["poses"], atol=1e-6)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 8
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert "<GEO_COT>" not in page and "&lt;GEO_COT&gt;" in page


def test_l2_is_the_gap_between_a_tangent_and_its_circle(bag, tmp_path):
    drive = open_drive(bag)
    speed, rate = drive.track[0].forward_mps, drive.track[0].yaw_rate_rps
    times = np.arange(1, 8) / 2
    gaps = np.abs(speed * times - speed / rate * (np.exp(1j * rate * times) - 1) / 1j)
    summary = replayed(bag, BASELINE, tmp_path)["summary"]
    np.testing.assert_allclose(summary["l2_by_time_m"][:7], gaps, atol=1e-5)
    assert summary["l2_by_time_m"][7] is None
    assert summary["l2_avg_m"] == pytest.approx(np.average(gaps, weights=range(7, 0, -1)), abs=1e-5)


def test_a_thinned_replay_plans_some_frames_as_the_whole_one_does(geocog, tmp_path):
    whole = replayed("sim:7", BASELINE, tmp_path / "whole")["frames"]
    thin = replayed("sim:7", BASELINE, tmp_path / "thin", every_s=0.5)
    assert [row["poses"] for row in thin["frames"]] == [row["poses"] for row in whole[::5]]
    assert thin["caveats"] == ["At most one frame in every 0.5 s was planned."]
    for wrong, cause in ("--every=nan", "must lie between"), ("--ros", "plan every frame"):
        assert cause in geocog("replay", "sim:7", "--bundle", BASELINE, "--every=1", wrong)[2]


def test_a_corrupt_image_fails_its_frame_and_gets_no_plan(bundle, geocog, tmp_path):
    events = street(3)
    events[-3] = corrupt(events[-3])
    bag = write_bag(tmp_path / "bag", events)
    _, _, errors = geocog(
        "replay", bag, "--bundle", bundle.path, "--backend", "eager", "--out", tmp_path
    )
    assert "a frame of bag failed: the front image is corrupt" in errors
    assert json.loads((tmp_path / "report.json").read_bytes())["summary"]["failed"] == 1
    assert Bag(tmp_path / "plans").counts["/geocog/plan"] == 2


def test_a_drive_without_one_good_image_is_an_error(bundle, geocog, tmp_path):
    events = [corrupt(e) if isinstance(e, CameraImage) else e for e in street(2)]
    bag, out = write_bag(tmp_path / "bag", events), tmp_path / "out"
    status, _, errors = geocog(
        "replay", bag, "--bundle", bundle.path, "--backend=eager", "--out", out
    )
    assert (status, "image is corrupt" in errors) == (2, True)
    assert not list(out.iterdir())


def test_a_replay_replaces_only_its_own_files(bag, geocog, tmp_path):
    command = "replay", bag, "--bundle", BASELINE, "--out", tmp_path
    assert [geocog(*command)[0] for _ in range(2)] == [0, 0]
    (tmp_path / "report.json").write_text("mine")
    assert geocog(*command)[0] == 2
    assert (tmp_path / "report.json").read_text() == "mine"


def test_every_frame_of_kitti_gets_a_plan(data, bundle, tmp_path):
    summary = replayed(data / "kitti-0001", bundle.path, tmp_path, "onnx-int8")["summary"]
    assert (summary["frames"], summary["failed"]) == (108, 0)
