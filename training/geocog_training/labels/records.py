"""The lines of a label folder. Every later release must read what these write."""

from typing import Annotated, Literal, get_args

import pydantic
from pydantic import AfterValidator, Field

from geocog.models.geocot.text import CATEGORIES
from geocog.models.wcog.text import COURSES, SPEEDS
from geocog.scene.schema import Schema
from geocog.scene.views import VirtualCamera

FORMAT_VERSION = 1

Kind = Literal["grounding", "game-cot", "trajectory-vqa"]
KINDS: tuple[Kind, ...] = get_args(Kind)
GROUNDING, GAME_COT, TRAJECTORY_VQA = KINDS


def _one_line(text: str) -> str:
    if not (line := " ".join("".join(c if c.isprintable() else " " for c in text).split())):
        raise ValueError("the text is empty")
    return line


def _ordered(box: tuple[float, ...]) -> tuple[float, ...]:
    if box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError("a box is x1, y1, x2, y2, with x1 < x2 and y1 < y2")
    return box


def _among(options: tuple[str, ...]) -> tuple[AfterValidator, object]:
    def check(value: str) -> str:
        if value not in options:
            raise ValueError(f"{value[:40]!r} is not one of: {'; '.join(options)}")
        return value

    return AfterValidator(check), pydantic.WithJsonSchema({"type": "string", "enum": list(options)})


ACTIONS = tuple(f"{speed}, {course}" for speed in SPEEDS for course in COURSES)
CORNERS = Field(min_length=4, max_length=4)
ORDERED = AfterValidator(_ordered)
_CATEGORY, _CATEGORY_SCHEMA = _among(CATEGORIES)

Line = Annotated[str, AfterValidator(_one_line)]
Category = Annotated[str, _CATEGORY, _CATEGORY_SCHEMA]


class Box(Schema):
    category: Category
    box: Annotated[tuple[Annotated[float, Field(ge=0, le=1)], ...], CORNERS, ORDERED]


class Grounding(Schema):
    """Boxes are in fractions of `camera`."""

    kind: Literal["grounding"] = "grounding"
    camera: VirtualCamera
    regions: tuple[Box, ...]


class GameCot(Schema):
    kind: Literal["game-cot"] = "game-cot"
    scene: Line
    critical_objects: Line
    game: Line
    payoff: Line
    action: Annotated[str, _among(ACTIONS)[0]]
    responses: Line


class TrajectoryVqa(Schema):
    kind: Literal["trajectory-vqa"] = "trajectory-vqa"
    turns: tuple[tuple[Line, Line], ...] = Field(min_length=1)


Content = Annotated[Grounding | GameCot | TrajectoryVqa, Field(discriminator="kind")]


class Maker(Schema):
    """`name` is that of the rule, with its revision, or of the model."""

    method: Literal["rule", "model"]
    name: str

    def __str__(self) -> str:
        return f"{self.method}-labelled ({self.name})"


class Key(Schema):
    """Names one label. `stamp_ns` is that of the front image."""

    drive: str
    stamp_ns: int
    kind: Kind
    made_by: Maker


class Record(Schema):
    format_version: int = FORMAT_VERSION
    key: Key

    @pydantic.model_validator(mode="after")
    def _holds_its_kind(self) -> "Record":
        if (content := getattr(self, "content", None)) and content.kind != self.key.kind:
            raise ValueError(f"the content is {content.kind}, but the key says {self.key.kind}")
        return self


class Label(Record):
    content: Content


class Review(Record):
    """A person's verdict on a label. A correction has the `content` that replaces the label's."""

    verdict: Literal["accepted", "corrected", "rejected"]
    content: Content | None = None

    @pydantic.model_validator(mode="after")
    def _only_a_correction_has_content(self) -> "Review":
        if (self.content is None) == (self.verdict == "corrected"):
            raise ValueError("a correction needs content, and no other verdict has any")
        return self


class Miss(Record):
    """A label that a model was paid for and did not give."""

    cause: str
