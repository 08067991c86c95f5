"""Published driving VQA sets, read as conversations: one for each frame."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import PIL.Image

from geocog.logs.nuscenes.index import read_json
from geocog.scene.observation import FRONT
from geocog_training.labels.errors import LabelError
from geocog_training.labels.vqa import Conversation, write_vqa


def _camera(channel: str) -> str:
    return channel.removeprefix("CAM_").lower()


def _drivelm(path: Path, root: Path | None) -> Iterator[Conversation]:
    """Its paths are `../nuscenes/samples/CAMERA/FILE`; `root` is nuScenes' dataroot."""
    beside = [path.parent / "nuscenes", path.resolve().parent.parent / "nuscenes"]
    root = root or next(filter(Path.is_dir, beside), beside[0])
    for token, scene in read_json(path).items():
        for frame in scene["key_frames"].values():
            files = frame["image_paths"].items()
            images = {_camera(c): root.joinpath(*Path(file).parts[-3:]) for c, file in files}
            turns = [(pair["Q"], pair["A"]) for task in frame["QA"].values() for pair in task]
            yield Conversation(images, turns, token)


def _on_nuscenes(rows: Iterable[tuple[str, Any, Any]], root: Path | None) -> Iterator[Conversation]:
    """From rows of sample token, question and answer."""
    turns = defaultdict(list)
    scenes: dict[str, str] = {}
    images: dict[str, dict[str, Path]] = defaultdict(dict)
    for token, question, answer in rows:
        turns[token].append((question, answer))
    if not root or not (tables := sorted(root.glob("v1.0-*/sample.json"))):
        raise LabelError("these questions are about nuScenes; give its dataroot with --images")

    def file_image(row: dict[str, Any]) -> None:
        if row["is_key_frame"] and "/CAM_" in row["filename"]:
            file = root / row["filename"]
            images[row["sample_token"]][_camera(file.parent.name)] = file

    for table in tables:
        scenes |= {row["token"]: row["scene_token"] for row in read_json(table)}
        read_json(table.with_name("sample_data.json"), file_image)
    return (Conversation(images[t], pairs, scenes.get(t, t)) for t, pairs in turns.items())


def _nuscenes_qa(path: Path, root: Path | None) -> Iterator[Conversation]:
    rows = read_json(path)["questions"]
    return _on_nuscenes(((r["sample_token"], r["question"], r["answer"]) for r in rows), root)


def _nuinstruct(path: Path, root: Path | None) -> Iterator[Conversation]:
    """A question is about a clip, of which the last keyframe is kept."""
    rows = read_json(path)
    return _on_nuscenes(((r["sample_list"][-1], r["Question"], r["Answer"]) for r in rows), root)


def _coda_lm(path: Path, root: Path | None) -> Iterator[Conversation]:
    """A split's folder, where `val_0001.json` describes `val/images/0001.jpg` of `root`.

    The set has answers only, so the questions are ours. A region is named by its box.
    """
    text = "description and explanation"
    for file in sorted(path.glob("*_*.json")):
        notes, (split, _, name) = read_json(file), file.stem.partition("_")
        image = (root or path.resolve().parent.parent) / split / "images" / f"{name}.jpg"
        general = notes.get("general_perception", {}).get(text)
        turns = [
            ("Which objects affect the ego vehicle's driving, and why?", general),
            ("What should the ego vehicle do?", notes.get("driving_suggestion")),
        ]
        if image.is_file():
            with PIL.Image.open(image) as opened:
                width, height = opened.size
            for region in notes["region_perception"].values():
                x, y, w, h = region["box"]
                corners = x / width, y / height, (x + w) / width, (y + h) / height
                box = ", ".join(f"{corner:.2f}" for corner in corners)
                turns += [(f"What is in <{box}>, and why does it matter?", region.get(text))]
        yield Conversation({FRONT: image}, turns, file.stem)


CONVERTERS: dict[str, Callable[[Path, Path | None], Iterator[Conversation]]] = {
    "drivelm": _drivelm,
    "coda-lm": _coda_lm,
    "nuscenes-qa": _nuscenes_qa,
    "nuinstruct": _nuinstruct,
}


def _usable(found: Iterable[Conversation], counts: Counter[str]) -> Iterator[Conversation]:
    absent = None
    for one in found:
        texts = [tuple("" if t is None else str(t).strip() for t in turn) for turn in one.turns]
        turns = [(question, answer) for question, answer in texts if question and answer]
        images = {camera: file for camera, file in one.images.items() if file.is_file()}
        counts["questions left out for want of an answer"] += len(texts) - len(turns)
        if FRONT not in images:
            counts["questions left out for want of a front image"] += len(turns)
            absent = one.images.get(FRONT, "those of its samples")
        elif turns:
            counts.update({"conversations": 1, "questions": len(turns)})
            counts["images of other cameras not found"] += len(one.images) - len(images)
            yield dataclasses.replace(one, images=images, turns=turns)
    if not counts["conversations"]:
        raise LabelError(
            f"its images are missing, such as {absent}; give their root with --images"
            if absent
            else "it holds no answered question; give a training split"
        )


def convert(name: str, path: Path, out: Path, images: Path | None = None) -> Counter[str]:
    """Counts what was written and what was left out."""
    if not path.exists():
        raise LabelError(f"{path} does not exist")
    if out.exists():
        raise LabelError(f"{out} exists; give a new file, such as {name}.jsonl, as --out")
    counts = Counter({"conversations": 0, "questions": 0})
    try:
        write_vqa(out, _usable(CONVERTERS[name](path, images), counts), name)
    except LabelError as error:
        raise LabelError(f"cannot convert {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise LabelError(
            f"{path} is not in the format of {name} ({type(error).__name__}: {error}); check --from"
        ) from None
    return +counts
