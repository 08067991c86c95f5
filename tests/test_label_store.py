"""The label folder, and `geocog label` by rule."""

import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bags import circle, stamp, state, write_mcap
from geocog.cli import label_arguments
from geocog.logs.sources import open_drive
from geocog.scene.plan import Region
from geocog.scene.views import VirtualCamera
from geocog_training.labels.cameras import seen_by
from geocog_training.labels.converters import CONVERTERS
from geocog_training.labels.errors import LabelError
from geocog_training.labels.game import reason
from geocog_training.labels.moment import front_observations
from geocog_training.labels.records import KINDS, Maker, Review
from geocog_training.labels.run import Job, label_drives
from geocog_training.labels.store import Labels, Store
from labelled import CALIBRATION, CAMERA, Street
from test_bag_vehicle import objects  # noqa: F401 (a fixture)

STORED = Path(__file__).parent / "stored" / "labels_v1"
HALF_S = 500_000_000
APPENDER = """
import sys
from geocog_training.labels.store import Store
store = Store(sys.argv[1])
label = next(iter(store.labels))
print(flush=True)
for stamp_ns in range(int(sys.argv[3])):
    key = label.key.model_copy(update={"drive": sys.argv[2], "stamp_ns": stamp_ns})
    store.labels.append(label.model_copy(update={"key": key}), durable=False)
"""


def street():
    return Street([("car", 14, 0, 10, 0)])


@pytest.fixture
def store(tmp_path):
    label_drives([street()], store := Store(tmp_path / "labels"), Job())
    return store


def test_the_parser_offers_what_there_is():
    assert (KINDS, tuple(CONVERTERS)) == (label_arguments.KINDS, label_arguments.VQA_SETS)


def test_the_first_format_still_opens():
    labels = Labels.open(STORED)
    camera = VirtualCamera(name="front", width=768, height=384, focal_px=512)
    assert labels.drives == ["street"]
    assert labels.regions("street", 0, camera) == [Region("conflict-area", (0.1, 0.5, 0.6, 0.9))]
    assert labels.reasoning("street", 0).action == "keep speed, keep lane"
    assert labels.conversations("street", 0) == []
    assert labels.rejected("street", 0, "trajectory-vqa")
    assert labels.conversations("street", HALF_S)[0][1] == "keep speed, keep lane"
    assert "grounding: rule-labelled (geometry 1), corrected in review" in labels.methods
    assert [miss.key.made_by.method for miss in Store(STORED).misses] == ["model"]


def test_what_is_read_is_what_the_rules_made(store):
    labels, drive = pickle.loads(pickle.dumps(Labels.open(store.folder))), street()
    reasoning = reason(drive, next(front_observations(drive)))
    assert labels.reasoning("street", 0) == reasoning
    (car,) = labels.regions("street", 0, CAMERA)
    places, _ = CAMERA.project(CALIBRATION, drive.agents(0).corners()[0])
    assert car.box == pytest.approx((*places.min(axis=0), *places.max(axis=0)), abs=1e-3)
    _, (question, answer) = labels.conversations("street", 0)
    assert "10.0 m/s" in question and answer.startswith("[PT, (+5.00, +0.00, +0.00), (+10.00")

    later_ns = 40_000_000
    assert labels.reasoning("street", later_ns) == dataclasses.replace(reasoning, stamp_ns=later_ns)
    assert labels.regions("street", later_ns, CAMERA) is None
    assert labels.reasoning("street", 2 * later_ns) is labels.reasoning("other", 0) is None


def test_a_box_is_carried_to_where_another_camera_sees_the_same_thing():
    random = np.random.default_rng(0)
    for _ in range(20):
        sizes = {"width": int(random.integers(300, 600)), "focal_px": random.uniform(100, 250)}
        other = VirtualCamera(name="front", height=300, yaw_deg=random.uniform(-10, 10), **sizes)
        corner = random.uniform((15, -3, 0), (30, 2, 1))
        board = corner + np.array([[0, y, z] for y in (0, 2) for z in (0, 2)])
        ours, theirs = (camera.project(CALIBRATION, board)[0] for camera in (CAMERA, other))
        (found,) = seen_by(other, [Region("", (*ours.min(axis=0), *ours.max(axis=0)))], CAMERA)
        assert found.box == pytest.approx((*theirs.min(axis=0), *theirs.max(axis=0)), abs=1e-6)
    for unseen in {"yaw_deg": 180}, {"focal_px": 2000}:
        region = Region("", (0.0, 0.4, 0.2, 0.6))
        assert seen_by(CAMERA.model_copy(update=unseen), [region], CAMERA) == []


def test_the_newest_label_counts_unless_an_older_one_was_approved(store):
    old = next(label for label in store.labels if label.key.kind == "game-cot")
    key = old.key.model_copy(update={"made_by": Maker(method="model", name="m")})
    content = old.content.model_copy(update={"scene": "new"})
    store.labels.append(old.model_copy(update={"key": key, "content": content}))

    def scene_after(judged, verdict):
        store.reviews.append(Review(key=judged, verdict=verdict))
        labels = Labels.open(store.folder)
        found = labels.reasoning("street", 0)
        assert labels.rejected("street", 0, "game-cot") == (found is None)
        return found and found.scene

    assert scene_after(old.key, "rejected") == "new"
    assert scene_after(key, "rejected") is None
    assert scene_after(old.key, "accepted") == old.content.scene
    assert scene_after(key, "accepted") == "new"


def test_a_run_cut_off_at_any_byte_resumes_to_the_same_file(store):
    whole = store.labels.path.read_bytes()
    line_end = whole.index(b"\n")
    for size in [0, line_end, line_end + 1, *np.random.default_rng(0).integers(len(whole), size=8)]:
        store.labels.path.write_bytes(whole[:size])
        tally = label_drives([street()], store, Job())
        assert tally.kept == whole[: size + 1].count(b"\n")
        assert store.labels.path.read_bytes() == whole


def test_writers_do_not_mix_their_lines_even_if_one_is_killed(store):
    command = sys.executable, "-c", APPENDER, store.folder
    counts = {"killed": 10**9, "a": 150, "b": 150}
    killed, *others = (
        subprocess.Popen([*command, name, str(count)], stdout=subprocess.PIPE)
        for name, count in counts.items()
    )
    try:
        for process in killed, *others:
            process.stdout.readline()
    finally:
        killed.kill()
    assert [process.wait(30) for process in (killed, *others)] == [-9, 0, 0]
    for name in "ab":
        stamps_ns = [label.key.stamp_ns for label in store.labels if label.key.drive == name]
        assert stamps_ns == list(range(150))


def test_a_second_run_is_turned_away(store):
    with store.labelling(), pytest.raises(LabelError, match="another geocog label"):
        label_drives([street()], Store(store.folder), Job())


def test_a_file_from_an_editor_opens_and_grows(store):
    first, *rest, last = store.labels.path.read_text().splitlines()
    store.labels.path.write_bytes("\r\n\r\n".join(["\ufeff" + first, *rest]).encode())
    assert sum(label_drives([street()], store, Job()).written.values()) == 1
    assert len(list(store.labels)) == len([first, *rest, last])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version":1', '"format_version":2', "upgrade geocog"),
        ('"key":{', '"key":{{', "is not JSON"),
        ("critical-object", "critical", "is not one of"),
        ('"kind":"grounding"', '"kind":"game-cot"', "the key says game-cot"),
    ],
)
def test_a_bad_line_is_named_and_left_alone(store, old, new, cause):
    store.labels.path.write_text(text := store.labels.path.read_text().replace(old, new, 1))
    with pytest.raises(LabelError, match=rf"labels\.jsonl:1\b.*{cause}"):
        label_drives([street()], store, Job())
    assert store.labels.path.read_text() == text


@pytest.fixture
def tracked_bag(tmp_path, objects):  # noqa: F811
    rows = circle(31)
    for index in range(31):
        ahead = state(index + 15).pose
        rows += [objects(index, "map", (1, 1, ahead, 8.0, 0, (4.5, 1.8, 1.6)))]
    return write_mcap(tmp_path / "tracked.mcap", rows)


def test_a_bag_with_tracked_objects_is_labelled_without_torch(tracked_bag, tmp_path):
    code = "import sys, geocog.cli; sys.exit(geocog.cli.main() or 'torch' in sys.modules)"
    command = sys.executable, "-c", code, "label", tracked_bag, "--out", tmp_path / "out"
    output = subprocess.check_output(command, text=True)
    assert "21 frames is without a lane map" in output and "10 frames with less than" in output
    labels, name = Labels.open(tmp_path / "out"), open_drive(tracked_bag).name
    assert [r.category for r in labels.regions(name, stamp(3), CAMERA)] == ["critical-object"]
    assert labels.reasoning(name, stamp(3)).critical_objects.startswith("A car ahead 12 m")


def test_period_and_kind_thin_a_run_out(geocog, tracked_bag, tmp_path):
    options = "--period", 0.5, "--kind", "game-cot"
    assert geocog("label", tracked_bag, "--out", tmp_path / "out", *options)[0] == 0
    keys = [label.key for label in Store(tmp_path / "out").labels]
    assert [(k.stamp_ns, k.kind) for k in keys] == [
        (stamp(i), "game-cot") for i in (0, 4, 9, 14, 19)
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "m"], "goes with --endpoint"),
        (["--port", "0"], "goes with --review"),
        (["--review", "--period", "1"], "--period does not fit"),
        (["--endpoint", "http://127.0.0.1/v1"], "needs --model"),
        (["--endpoint", "localhost:8000", "--model", "m"], "is no URL"),
        (["--period", "nan"], "not a number"),
        (["--review"], "holds no labels"),
        (["--kind", "grounding"], "nothing was labelled"),
    ],
)
def test_a_mistake_ends_with_one_line(geocog, bag, tmp_path, options, cause):
    status, _, errors = geocog("label", bag, "--out", tmp_path / "out", *options)
    assert (status, errors.count("\n")) == (2, 1) and cause in errors


def test_real_drives_say_what_is_left_out(geocog, data, tmp_path):
    _, output, _ = geocog("label", data / "kitti-0001", "--out", tmp_path)
    assert "left out: grounding of 98 frames without boxes" in output
    _, output, _ = geocog("label", data / "nuscenes-mini", "--out", tmp_path)
    assert "game-cot: 38 new" in output and "without a lane map" in output
    lines = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    found = {r["category"] for line in lines for r in line["content"].get("regions", ())}
    assert found >= {"critical-object", "conflict-area", "dense-object-area"}
    assert len(Labels.open(tmp_path).drives) == 2
