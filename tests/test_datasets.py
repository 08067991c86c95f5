import json
import shutil

import numpy as np
import pytest

from dataset_files import write, write_clip
from geocog.logs.nuscenes import index, splits
from geocog.logs.source import Selection
from geocog.logs.sources import open_drive, open_source
from geocog.models.designs import surround
from geocog.scene.errors import DriveError
from geocog.scene.poses import compose, transform
from replays import replayed

BASELINE = "constant-velocity"


@pytest.fixture
def nuscenes(data, tmp_path):
    """A dataroot whose tables and maps can be changed."""
    root = tmp_path / "nuscenes"
    shutil.copytree(
        data / "nuscenes-mini" / "v1.0-mini", root / "v1.0-mini", copy_function=shutil.copyfile
    )
    for name in ("samples", "can_bus"):
        (root / name).symlink_to(data / "nuscenes-mini" / name)
    return root


def test_the_tables_are_parsed_once_until_they_change(nuscenes, monkeypatch):
    open_source(nuscenes)
    with monkeypatch.context() as patch:
        patch.setattr(index, "read_json", None)
        assert open_drive(nuscenes).frames["front"] == 40
    (nuscenes / "v1.0-mini" / "instance.json").write_text("[]")
    with pytest.raises(DriveError, match="incomplete"):
        open_source(nuscenes)


def test_a_split_is_whole_or_refused(nuscenes):
    assert len(splits._listed("val")) == 150
    assert splits._listed("mini_val") <= splits._listed("val")
    assert [s.name for s in open_source(nuscenes, Selection(split="mini_val")).scenes] == [
        "scene-0103",
        "scene-0916",
    ]
    for split in ("val", "train", "test", "mini_train"):
        with pytest.raises(DriveError, match=f"all of the {split} split"):
            _ = open_source(nuscenes, Selection(split=split)).scenes


def test_a_scene_without_images_counts_as_failed(data, tmp_path):
    report = replayed(
        data / "nuscenes-mini", BASELINE, tmp_path, selection=Selection(split="mini_val")
    )
    assert [(row["frames"], row["failed"]) for row in report["scenes"]] == [(40, 0), (41, 41)]
    mask = report["protocols"]["map-mask"]["metrics"]["off_road_pct"]
    assert mask["human"]["mean"] == 0 < mask["constant_velocity"]["mean"]


def test_nuscenes_is_scored_under_four_protocols(nuscenes, tmp_path):
    """On a map whose road is a strip 5 m wide along the driven path."""
    poses = open_drive(nuscenes).keyframe_poses
    poses = np.vstack(
        [compose(poses[0], np.array([-9, 0, 0])), poses, compose(poses[-1], np.array([30, 0, 0]))]
    )
    left, right = (
        [compose(pose, np.array([0, side, 0])) for pose in poses] for side in (2.5, -2.5)
    )
    nodes = [{"token": str(i), "x": x, "y": y} for i, (x, y, _) in enumerate(left + right[::-1])]
    polygon = {"token": "p", "exterior_node_tokens": [node["token"] for node in nodes], "holes": []}
    layers = {
        "drivable_area": [{"polygon_tokens": ["p"]}],
        "road_segment": [{"polygon_token": "p"}],
        "lane": [],
    }
    write(
        nuscenes / "maps/expansion/boston-seaport.json",
        json.dumps(layers | {"node": nodes, "polygon": [polygon]}).encode(),
    )

    report = replayed(nuscenes, BASELINE, tmp_path / "out")
    tables = {name: protocol["metrics"] for name, protocol in report["protocols"].items()}
    for protocol in ("st-p3", "uniad", "bev-planner", "omnidrive"):
        assert {cells["human"]["mean"] for cells in tables[protocol].values()} == {0}
        low, high = tables[protocol]["l2_m"]["planner"]["interval"]
        assert low < tables[protocol]["l2_m"]["planner"]["mean"] < high
    for protocol in ("bev-planner", "omnidrive"):
        assert 0 < tables[protocol]["intersection_pct"]["planner"]["mean"] < 100
    whole = [
        row["scores"]["planner"]
        for row in report["frames"]
        if "st-p3/l2_m" in row["scores"]["planner"]
    ]
    assert len(whole) == 40 - 6

    # The lidar's origin in the present lidar frame, through the full 3D poses, as VAD finds it.
    def table(name):
        return json.loads((nuscenes / "v1.0-mini" / f"{name}.json").read_bytes())

    places = {row["token"]: row for row in table("ego_pose") + table("calibrated_sensor")}
    sweeps = [
        row
        for row in table("sample_data")
        if "LIDAR" in row["filename"] and "n008" in row["filename"]
    ]
    lidars = [
        np.matmul(
            *(
                transform(p["translation"], np.roll(p["rotation"], -1))
                for p in (places[row["ego_pose_token"]], places[row["calibrated_sensor_token"]])
            )
        )
        for row in sorted(sweeps, key=lambda row: row["timestamp"])
    ]
    mount = places[sweeps[0]["calibrated_sensor_token"]]
    for now, row in enumerate(report["frames"][:34]):
        targets = np.array(
            [np.linalg.solve(lidars[now], lidars[now + step])[:3, 3] for step in (2, 4, 6)]
        )
        in_own_axes = targets @ transform([0, 0, 0], np.roll(mount["rotation"], -1))[:3, :3].T
        expected = np.linalg.norm((np.array(row["poses"])[1:6:2] - in_own_axes)[:, :2], axis=1)
        np.testing.assert_allclose(row["scores"]["planner"]["uniad/l2_m"], expected, atol=1e-5)


def test_bench2drive_becomes_right_handed_at_the_rear_axle(tmp_path):
    drive = open_drive(write_clip(tmp_path / "Turn_Town01_Route1_Weather1"))
    rig = [camera for camera in surround(128, 64) if camera.name in drive.frames]
    first, *later = drive.observations(rig)
    assert (len(later), first.command, drive.simulated) == (29, "right", True)
    np.testing.assert_allclose(first.ego.pose, [100, -50, 0], atol=1e-9)
    for seen in later:
        np.testing.assert_allclose(
            [seen.ego.forward_mps, seen.ego.yaw_rate_rps], [5, -0.25], atol=0.01
        )
    van = drive.agents(first.stamp_ns)
    assert van.categories == ("van",)
    np.testing.assert_allclose(van.boxes, [[15, -3, 1, 5, 2, 2, np.radians(-30)]], atol=1e-9)
    mount = first.cameras["front_right"].calibration.base_from_camera
    np.testing.assert_allclose(
        mount, rig[1].base_from_view(np.array([1.67, -0.55, 1.6])), atol=1e-9
    )


def test_a_broken_clip_fails_alone_and_its_name_stays_text(tmp_path, wcog):
    write_clip(tmp_path / "clips" / "=Good<b>", 12)
    (write_clip(tmp_path / "clips" / "Broken", 3) / "anno" / "00001.json.gz").write_bytes(b"cut")
    report = replayed(tmp_path / "clips", wcog.path, tmp_path / "out", "onnx-fp32")
    assert [(row["frames"], row["failed"]) for row in report["scenes"]] == [(12, 0), (1, 1)]
    assert "00001.json.gz" in report["failures"][0]["fault"]["message"]
    assert 0 <= report["summary"]["detection_map"] < 0.5
    assert "\n'=Good<b>," in (tmp_path / "out" / "scenes.csv").read_text()
    assert "Good<b>" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
