"""Driving VQA: the reader, and the converters."""

import json
import shutil

import PIL.Image
import pytest

from geocog_training.labels.errors import LabelError
from geocog_training.labels.vqa import Conversation, read_vqa

MESSAGES = [{"role": "user", "content": "Wo?"}, {"role": "assistant", "content": "Straße"}]
LINE = {"images": {"front": "a.jpg"}, "messages": MESSAGES}


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jpg":
        PIL.Image.new("RGB", value).save(path)
    else:
        path.write_text(json.dumps(value), encoding="utf-8-sig")
    return path


@pytest.fixture
def convert(geocog, tmp_path):
    def run(name, path, *options):
        out = tmp_path / "vqa" / "set.jsonl"
        status, output, errors = geocog("label", path, "--from", name, "--out", out, *options)
        return (list(read_vqa(out)), output) if status == 0 else errors

    return run


def test_a_file_from_an_editor_is_read(tmp_path):
    image = write(tmp_path / "a.jpg", (4, 4))
    lines = json.dumps(LINE | {"group": 7}, ensure_ascii=False), " ", json.dumps(LINE)
    (path := tmp_path / "set.jsonl").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert list(read_vqa(path)) == [
        Conversation({"front": image}, [("Wo?", "Straße")], group) for group in ("7", str(image))
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(LINE)[:-3], "is not JSON"),
        (json.dumps(LINE | {"messages": MESSAGES[::-1]}), "must be pairs"),
        (json.dumps(LINE | {"messages": [*MESSAGES, MESSAGES[0]]}), "must be pairs"),
        (json.dumps(LINE | {"images": {"front": "b.jpg"}}), "no image"),
        (json.dumps(LINE | {"grup": 1}), "nearest valid one is 'group'"),
        ("[]", "valid dictionary"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    write(tmp_path / "a.jpg", (4, 4))
    (path := tmp_path / "set.jsonl").write_text(json.dumps(LINE) + "\n" + line)
    with pytest.raises(LabelError, match=rf"set\.jsonl:2\b.*{cause}"):
        list(read_vqa(path))


def test_drivelm_keeps_every_question_of_the_real_sample(convert, data):
    found, _ = convert("drivelm", data / "drivelm" / "train_sample.json")
    assert (len(found), len({one.group for one in found})) == (9, 2)
    assert sum(len(one.turns) for one in found) == 790
    assert found[0].turns[0][0] == "What are objects to the front right of the ego car?"
    for one in found:
        assert len(one.images) == 6
        assert all(f"__CAM_{name.upper()}__" in file.name for name, file in one.images.items())


@pytest.mark.parametrize("name", ["nuscenes-qa", "nuinstruct"])
def test_questions_about_nuscenes_find_their_images(convert, data, tmp_path, name):
    root = data / "nuscenes-mini"
    rows = json.loads((root / "v1.0-mini" / "sample_data.json").read_bytes())
    fronts = (row for row in rows if row["filename"].startswith("samples/CAM_FRONT/"))
    row = next(row for row in fronts if (root / row["filename"]).exists())
    tokens = [row["sample_token"], "unknown", row["sample_token"]]
    content = {
        "nuscenes-qa": {
            "questions": [{"sample_token": t, "question": "Q", "answer": 0} for t in tokens]
        },
        "nuinstruct": [{"sample_list": ["x", t], "Question": "Q", "Answer": "0"} for t in tokens],
    }
    path = write(tmp_path / "questions.json", content[name])
    assert "--images" in convert(name, path)
    (one,), output = convert(name, path, "--images", root)
    assert (one.images["front"], one.turns) == (
        (root / row["filename"]).resolve(),
        [("Q", "0")] * 2,
    )
    assert "1 questions left out for want of a front image" in output


def test_coda_lm_names_a_region_by_its_box_and_the_result_can_be_moved(convert, tmp_path):
    text = "description and explanation"
    notes = {
        "general_perception": {text: "A cone."},
        "region_perception": {"1": {text: "It blocks.", "box": [20, 10, 40, 30]}},
        "driving_suggestion": "Go round.",
    }
    write(tmp_path / "val" / "images" / "0001.jpg", (200, 100))
    split = write(tmp_path / "CODA-LM" / "Train" / "val_0001.json", notes).parent
    (one,), _ = convert("coda-lm", split)
    assert [answer for _, answer in one.turns] == ["A cone.", "Go round.", "It blocks."]
    assert "<0.10, 0.10, 0.30, 0.40>" in one.turns[2][0]
    assert "exists" in convert("coda-lm", split)
    for folder in "val", "vqa":
        shutil.move(tmp_path / folder, tmp_path / "moved" / folder)
    assert next(read_vqa(tmp_path / "moved" / "vqa" / "set.jsonl")).turns == one.turns


def test_a_failed_conversion_writes_nothing(convert, tmp_path):
    frame = {"image_paths": {"CAM_FRONT": "../a.jpg"}, "QA": {"planning": [{"Q": "Q", "A": "A"}]}}
    path = write(tmp_path / "set.json", {"scene": {"key_frames": {"frame": frame}}})
    assert "images are missing" in convert("drivelm", path)
    assert "not in the format of nuscenes-qa" in convert("nuscenes-qa", path)
    assert not list((tmp_path / "vqa").iterdir())
