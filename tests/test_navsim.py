"""NAVSIM from files to scores. The files hold scenes whose official results are known."""

import dataclasses
import gzip
import importlib
import json
import os
import pickle
import shutil
import socket
import sys
import types

import numpy as np
import PIL.Image
import pytest

import forks
from dataset_files import log_frames, navsim_cameras, token, write, write_navsim
from geocog.logs.navsim import pickles
from geocog.logs.source import Selection
from geocog.logs.sources import open_drive, open_source
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.replay.rows import FRAMES, read_rows
from geocog.replay.scenes import ScenePlayer
from geocog.scene.errors import ConfigError, DriveError
from geocog.scene.plan import Plan
from replays import replayed

BASELINE = "constant-velocity"


@pytest.fixture(scope="module")
def vectors(data):
    return json.loads(gzip.decompress((data / "navsim-vectors" / "navsim.json.gz").read_bytes()))


@pytest.fixture(scope="module")
def scenes(vectors):
    return vectors["scenes"][::25]


@pytest.fixture(scope="module")
def root(vectors, scenes, tmp_path_factory):
    return write_navsim(tmp_path_factory.mktemp("openscene"), vectors, scenes)


def split_file(folder, name, above="", **keys):
    lines = ["_target_: navsim.common.dataclasses.SceneFilter", "max_scenes: null"]
    write(
        folder / "scene_filter" / f"{name}.yaml",
        "\n".join([*lines, *(f"{k}: {v}" for k, v in keys.items())]).encode(),
    )
    write(
        folder / f"{name}.yaml",
        f"defaults:\n  - scene_filter: {name}\ndata_split: test\n{above}".encode(),
    )
    return Selection(split=str(folder / f"{name}.yaml"))


def plan_as_the_vectors_do(monkeypatch, scenes):
    poses = {
        scene["frames"][index]["timestamp_us"] * 1000: np.array(scene["plans"][0][key])
        for scene in scenes
        for index, key in ((3, "poses"), (2, "previous_poses"))
    }
    times = np.array(ConstantVelocity.times_s)

    def plan(_, seen):
        return Plan(
            seen.ego, times, poses[seen.stamp_ns], cameras=("front",), latency_ms={"total": 1}
        )

    monkeypatch.setattr(ConstantVelocity, "plan", plan)


def scores(report):
    return [(row["scene"], row.get("poses"), row["scores"]) for row in report["frames"]]


def test_logs_and_maps_give_the_official_scores(root, scenes, tmp_path, monkeypatch):
    plan_as_the_vectors_do(monkeypatch, scenes)
    report = replayed(root, BASELINE, tmp_path)
    for scene, row in zip(scenes, report["scenes"], strict=True):
        official = scene["plans"][0]
        assert row["scene"] == token(scene, 3)
        assert row["pdms/score"] == pytest.approx(official["v1"]["pdms"], abs=1e-6)
        assert row["epdms/score"] == pytest.approx(official["v2"]["epdms_without_ec"], abs=1e-6)
    assert report["summary"]["pdms"] == pytest.approx(
        np.mean([s["plans"][0]["v1"]["pdms"] for s in scenes])
    )
    assert report["protocols"]["pdms"]["metrics"]["score"].keys() >= {"human", "constant_velocity"}


def test_consecutive_scenes_get_extended_comfort(vectors, scenes, tmp_path, monkeypatch):
    plan_as_the_vectors_do(monkeypatch, scenes)
    root = write_navsim(tmp_path / "root", vectors, scenes)
    for log in root.glob("navsim_logs/test/*.pkl"):
        frames = pickle.loads(log.read_bytes())
        earlier = frames[0] | {"timestamp": frames[0]["timestamp"] - 500_000, "token": "0"}
        log.write_bytes(pickle.dumps([earlier, *frames]))
    report = replayed(
        root, BASELINE, tmp_path / "out", selection=split_file(tmp_path, "all", frame_interval=1)
    )
    rows = {row["scene"]: row for row in report["scenes"]}
    for scene in scenes:
        official, row = scene["plans"][0]["v2"], rows[token(scene, 3)]
        assert rows[token(scene, 2)]["epdms/ec"] is None
        assert (row["epdms/ec"], row["epdms/score"]) == pytest.approx(
            (official["ec"], official["epdms"]), abs=1e-6
        )


def test_a_filter_keeps_tokens_that_look_like_numbers(root, scenes, tmp_path):
    wanted = [token(scenes[2], 3), token(scenes[1], 4)]
    selection = split_file(
        tmp_path, "few", tokens=f"[{', '.join(wanted)}]", frame_interval=1, num_future_frames=8
    )
    for file in (selection.split, tmp_path / "scene_filter" / "few.yaml"):
        assert [
            scene.name for scene in open_source(root, Selection(split=str(file))).scenes
        ] == wanted[::-1]
    with pytest.raises(DriveError, match="lacks 1 logs of part, such as gone"):
        open_source(root, split_file(tmp_path, "part", log_names="[gone]"))
    with pytest.raises(ConfigError, match="nearest valid one is 'tokens'"):
        open_source(root, split_file(tmp_path, "typo", token="[a]"))


def test_six_of_the_eight_cameras_are_read(root, scenes):
    selection = Selection([token(scenes[0], 3)], topics={"back_right": "/CAM_R2"})
    drive = open_drive(root, selection)
    assert drive.frames == dict.fromkeys(
        ["front", "front_left", "front_right", "back_left", "back_right", "back"], 4
    )
    assert {"back_left: CAM_L1", "back_right: CAM_R2"} <= set(drive.notes)
    (seen,) = drive.observations(ConstantVelocity.cameras)
    assert (seen.command, drive.commands_from_future) == ("left", False)
    assert seen.past.stamps_ns[-1] == seen.stamp_ns == scenes[0]["frames"][3]["timestamp_us"] * 1000
    np.testing.assert_allclose(
        drive.traffic(drive.scored[0]).human, scenes[0]["human_plan"], atol=1e-6
    )


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    class Overlay:
        def __reduce__(self):
            return np.ndarray, ((1,), "O", b"12345678")

    for thing in (Touch(), Overlay()):
        write(tmp_path / "log.pkl", pickle.dumps([thing]))
        with pytest.raises(DriveError, match="cannot read"):
            pickles.load(tmp_path / "log.pkl")
    assert not (tmp_path / "ran").exists()


def test_scores_do_not_depend_on_workers_launchers_or_interruptions(
    root, wcog, tmp_path, monkeypatch
):
    how = wcog.path, "onnx-fp32"
    expected = replayed(root, how[0], tmp_path / "one", how[1])
    assert [len(row["cameras"]) for row in expected["frames"]] == [6] * 8
    assert scores(replayed(root, how[0], tmp_path / "two", how[1], workers=2)) == scores(expected)

    played, play = [], ScenePlayer.play

    def play_or_stop(player, index, scene):
        played.append(index)
        return play(player, index, scene) if len(played) != 6 else sys.exit()

    monkeypatch.setattr(ScenePlayer, "play", play_or_stop)
    with pytest.raises(SystemExit):
        replayed(root, how[0], tmp_path / "resumed", how[1])
    assert scores(replayed(root, how[0], tmp_path / "resumed", how[1])) == scores(expected)
    assert played == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    assert not list((tmp_path / "resumed").glob(".*"))

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    command = "geocog", "replay", root, "--bundle", how[0], "--backend", how[1], "--out"
    ranks = [
        forks.start(*command, tmp_path / "ranks", log=tmp_path / r, RANK=r, LOCAL_RANK=r, **group)
        for r in "01"
    ]
    assert [forks.status(rank) for rank in ranks] == [0, 0]
    assert scores({"frames": read_rows(tmp_path / "ranks" / FRAMES)}) == scores(expected)


def test_a_failed_scene_scores_zero_and_stops_a_submission(root, scenes, bundle, geocog, tmp_path):
    broken = shutil.copytree(root, tmp_path / "root")
    (broken / "sensor_blobs" / "test" / scenes[0]["id"] / "CAM_F0" / "0.jpg").unlink()
    team = tmp_path / "team.yaml"
    team.write_text("{team_name: 007, authors: a, email: a@b.invalid, institution: i, country: NO}")
    assert (
        geocog(
            "replay",
            broken,
            "--bundle",
            BASELINE,
            "--out",
            tmp_path,
            "--submission",
            team,
            "--workers",
            1,
        )[0]
        == 0
    )
    report = json.loads((tmp_path / "report.json").read_bytes())
    first = report["scenes"][0]
    assert (
        report["summary"]["frames"],
        first["failed"],
        first["pdms/score"],
        first["epdms/score"],
    ) == (8, 1, 0, 0)
    assert "no submission" in report["caveats"][-1]
    assert not (tmp_path / "submission.pkl").exists()


@pytest.fixture
def official_names(monkeypatch):
    """Modules with the classes that NAVSIM's interface is made of, as its source declares them."""

    @dataclasses.dataclass
    class TrajectorySampling:
        time_horizon: float
        interval_length: float

    @dataclasses.dataclass
    class Trajectory:
        poses: np.ndarray
        trajectory_sampling: TrajectorySampling

    class AbstractAgent:
        def __init__(self, trajectory_sampling, requires_scene=False):
            self.requires_scene = requires_scene

    for name, content in {
        "navsim.agents.abstract_agent": {"AbstractAgent": AbstractAgent},
        "navsim.common.dataclasses": {"Trajectory": Trajectory, "SensorConfig": dict},
        "nuplan.planning.simulation.trajectory.trajectory_sampling": {
            "TrajectorySampling": TrajectorySampling
        },
    }.items():
        for end in range(name.count(".") + 1):
            monkeypatch.setitem(
                sys.modules, name.rsplit(".", end)[0], types.SimpleNamespace(**content)
            )
    monkeypatch.delitem(sys.modules, "geocog.navsim_agent", raising=False)
    return Trajectory


def test_the_agent_plans_what_is_submitted(root, scenes, wcog, geocog, tmp_path, official_names):
    team, name = tmp_path / "team.yaml", token(scenes[1], 3)
    team.write_text("{team_name: 007, authors: a, email: a@b.invalid, institution: i, country: NO}")
    options = "--scene", name, "--backend", "eager", "--submission", team
    assert geocog("replay", root, "--bundle", wcog.path, "--out", tmp_path, *options)[0] == 0
    content = (tmp_path / "submission.pkl").read_bytes()
    assert b"numpy._core" not in content
    submitted = pickle.loads(content)
    ((trajectory,),) = (seed.values() for seed in submitted["predictions"])
    assert (submitted["team_name"], submitted["country / region"]) == ("007", "NO")
    assert (type(trajectory), trajectory.poses.dtype) == (official_names, np.float32)
    assert vars(trajectory.trajectory_sampling) == {
        "num_poses": 8,
        "time_horizon": 4,
        "interval_length": 0.5,
    }

    drive, sensors = open_drive(root, Selection([name])), root / "sensor_blobs" / "test"
    entries = navsim_cameras(sensors, scenes[1]["id"])
    cameras = {
        camera.lower(): types.SimpleNamespace(
            **entry,
            intrinsics=entry["cam_intrinsic"],
            image=np.array(PIL.Image.open(sensors / entry["data_path"])),
        )
        for camera, entry in entries.items()
    }
    statuses = [
        types.SimpleNamespace(
            ego_pose=pose,
            ego_velocity=frame["dynamic_state"][:2],
            ego_acceleration=frame["dynamic_state"][2:],
            driving_command=[1, 0, 0, 0],
        )
        for pose, frame in zip(
            drive.track.future(
                drive.scored[0], (drive.track.stamps_ns[:4] - drive.scored[0]) / 1e9
            )[0],
            scenes[1]["frames"],
            strict=False,
        )
    ]
    agent = importlib.import_module("geocog.navsim_agent").GeocogAgent(str(wcog.path), "eager")
    agent.initialize()
    given = types.SimpleNamespace(
        ego_statuses=statuses, cameras=[types.SimpleNamespace(**cameras)] * 4
    )
    assert agent.get_sensor_config()["cam_f0"]
    # An agent is not told the frames' true times, which jitter.
    np.testing.assert_allclose(agent.compute_trajectory(given).poses, trajectory.poses, atol=0.05)


class NuPlanObject:
    """Pickles as nuPlan's classes do: by name, with slots or attributes, or as an enum."""

    def __init__(self, *arguments, slots=False, **state):
        self.arguments, self.state = arguments, (None, state) if slots else state

    def __reduce__(self):
        return types.SimpleNamespace, self.arguments, self.state


def synthetic_scene(scene, name, cameras):
    frames = [
        frame
        | {
            "camera_dict": {camera.lower(): entry for camera, entry in cameras.items()},
            "annotations": {k.removeprefix("gt_"): v for k, v in frame["anns"].items()},
            "ego_status": {
                "ego_pose": np.array(source["pose"]),
                "ego_velocity": np.array(source["dynamic_state"][:2]),
                "ego_acceleration": np.array(source["dynamic_state"][2:]),
                "driving_command": frame["driving_command"],
            },
        }
        for frame, source in zip(log_frames(scene, cameras), scene["frames"][:4], strict=False)
    ]
    kinds, new = (
        [
            "vehicle",
            "pedestrian",
            "bicycle",
            "traffic_cone",
            "barrier",
            "czone_sign",
            "generic_object",
        ],
        NuPlanObject,
    )
    tracks, lights = [], []
    for step in range(1, 9):
        things = [
            new(
                _box=new(
                    _center=new(slots=True, x=s[1], y=s[2], heading=s[3]),
                    _length=t["length"],
                    _width=t["width"],
                    _height=2,
                ),
                _velocity=new(slots=True, _x=s[4], _y=s[5]),
                _metadata=new(track_token=t["token"]),
                _tracked_object_type=new(kinds.index(t["type"])),
            )
            for t in scene["tracks"]
            for s in t["samples"]
            if s[0] == step
        ]
        tracks.append(new(tracked_objects=new(tracked_objects=things)))
        states = scene["frames"][3 + step]["traffic_lights"]
        lights.append(
            new(
                traffic_lights=[
                    new(status=new(2 * red), lane_connector_id=int(c)) for c, red in states
                ]
            )
        )
    about = {"log_name": scene["id"], "map_name": scene["map"], "initial_token": name}
    content = {
        "scene_metadata": about,
        "frames": frames,
        "extended_detections_tracks": tracks,
        "extended_traffic_light_data": lights,
    }
    return pickle.dumps(content, 2).replace(
        b"ctypes\nSimpleNamespace\n", b"cnuplan.common\nThing\n"
    )


def test_a_two_stage_split_is_scored_in_reactive_traffic(vectors, scenes, tmp_path, monkeypatch):
    first, *later = scenes[1:4]
    plan_as_the_vectors_do(monkeypatch, scenes)
    root = write_navsim(tmp_path / "root", vectors, [first, *later])
    log = root / "navsim_logs" / "test" / f"{first['id']}.pkl"
    frames = pickle.loads(log.read_bytes())
    log.write_bytes(
        pickle.dumps(
            [frames[0] | {"timestamp": frames[0]["timestamp"] - 500_000, "token": "0"}, *frames]
        )
    )
    names = [f"{index:017}" for index in range(2)]
    for scene, name in zip(later, names, strict=True):
        cameras = navsim_cameras(root / "hard" / "sensor_blobs", name)
        write(
            root / "hard" / "synthetic_scene_pickles" / f"x{name}.pkl",
            synthetic_scene(scene, name, cameras),
        )
    now, before = token(first, 3), token(first, 2)
    mapping = f"reactive_all_mapping:\n  - [{now}, {before}, [[{names[0]}, {names[1]}]]]"
    keys = {
        "tokens": f"[{now}, {before}]",
        "frame_interval": 1,
        "num_future_frames": 8,
        "include_synthetic_scenes": "true",
    }
    report = replayed(
        root, BASELINE, tmp_path / "out", selection=split_file(tmp_path, "hard", mapping, **keys)
    )

    rows = {row["scene"]: row for row in report["scenes"]}
    assert rows[now]["epdms/score"] == pytest.approx(
        first["plans"][0]["v2_reactive"]["epdms"], abs=1e-6
    )
    for scene, name in zip(later, names, strict=True):
        # A synthetic scene has no human, and so no filter.
        official = scene["plans"][0]["v2_reactive"]["unfiltered"]["score14"]
        assert rows[name]["epdms/score"] == pytest.approx(official, abs=1e-6)
    branches = [
        rows[a]["epdms/score"] * rows[b]["epdms/score"]
        for a, b in zip((now, before), names, strict=True)
    ]
    assert report["summary"]["epdms"] == pytest.approx(np.mean(branches))
