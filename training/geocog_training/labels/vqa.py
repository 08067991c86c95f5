"""Driving VQA as chat-style JSONL."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic
from pydantic import Field

from geocog.scene.schema import Schema, validated
from geocog_training.labels.errors import LabelError
from geocog_training.labels.jsonl import read_lines

_ROLES = ("user", "assistant")


@dataclass(frozen=True)
class Conversation:
    """`images` are by camera, and `turns` are questions with their answers. Conversations of one
    `group`, the scene, must stay on one side of a split.
    """

    images: dict[str, Path]
    turns: list[tuple[str, str]]
    group: str


class _Message(Schema):
    role: Literal["user", "assistant"]
    content: str = Field(pattern=r"\S")


class _Line(Schema):
    id: str | int | None = None
    source: str | None = None
    group: str | int | None = None
    images: dict[str, Path] = Field(min_length=1)
    messages: list[_Message] = Field(min_length=2)

    @pydantic.model_validator(mode="after")
    def _alternate(self) -> "_Line":
        if tuple(message.role for message in self.messages) != _ROLES * (len(self.messages) // 2):
            raise ValueError("messages must be pairs of a user's and an assistant's")
        return self


def read_vqa(path: str | Path) -> Iterator[Conversation]:
    """Image paths count from the file's folder. Without a group, the first image is one."""
    if not (path := Path(path).expanduser()).is_file():
        raise LabelError(f"{path} is no file; give a JSONL file of conversations")
    folder = path.resolve().parent
    for place, value in read_lines(path):
        line = validated(_Line, value, place, LabelError)
        images = {camera: (folder / file).resolve() for camera, file in line.images.items()}
        if missing := [file for file in images.values() if not file.is_file()]:
            raise LabelError(f"{place}: there is no image {missing[0]}; paths count from {folder}")
        texts = [message.content for message in line.messages]
        group = next(iter(images.values())) if line.group is None else line.group
        yield Conversation(images, list(zip(texts[::2], texts[1::2], strict=True)), str(group))


def write_vqa(path: Path, conversations: Iterable[Conversation], source: str) -> None:
    """The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, folder = path.with_name(f".{path.name}.{os.getpid()}"), path.parent.resolve()
    try:
        with partial.open("w", encoding="utf-8") as file:
            for one in conversations:
                images = {c: os.path.relpath(f.resolve(), folder) for c, f in one.images.items()}
                said = (pair for turn in one.turns for pair in zip(_ROLES, turn, strict=True))
                messages = [{"role": role, "content": text} for role, text in said]
                line = {"source": source, "group": one.group, "images": images}
                print(json.dumps(line | {"messages": messages}), file=file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
