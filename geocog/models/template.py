"""Prompts and answers as data: a template is a sequence of parts with named values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from geocog.scene.schema import Schema

Values = Mapping[str, Any]


class Text(Schema):
    kind: Literal["text"] = "text"
    text: str

    def write(self, known: dict[str, Any]) -> str:
        return self.text

    def read(self, text: str, at: int, known: dict[str, Any]) -> int | None:
        return at + len(self.text) if text.startswith(self.text, at) else None


class Choice(Schema):
    """One of `options`, each written as it is or as `spellings` has it."""

    kind: Literal["choice"] = "choice"
    name: str
    options: tuple[str, ...] = Field(min_length=1)
    spellings: dict[str, str] = Field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        return [self.spellings.get(option, option) for option in self.options]

    def write(self, known: dict[str, Any]) -> str:
        return self.texts[self.options.index(known[self.name])]

    def read(self, text: str, at: int, known: dict[str, Any]) -> int | None:
        if not (found := [option for option in self.texts if text.startswith(option, at)]):
            return None
        longest = max(found, key=len)
        known[self.name] = self.options[self.texts.index(longest)]
        return at + len(longest)


class Words(Schema):
    """At most `most` tokens of free text, and then `until`, which is one token."""

    kind: Literal["words"] = "words"
    name: str
    until: str = Field(min_length=1)
    most: int = Field(gt=0, le=4096)

    def write(self, known: dict[str, Any]) -> str:
        return str(known[self.name]).replace(self.until, " ") + self.until

    def read(self, text: str, at: int, known: dict[str, Any]) -> int | None:
        if (end := text.find(self.until, at)) < 0:
            return None
        known[self.name] = text[at:end]
        return end + len(self.until)


class Number(Schema):
    """Decimal digits, clipped to `maximum` in magnitude. A signed number always shows its sign.

    A `loose` one is as the released GeoCoTDrive has it: a magnitude up to one in the last place is
    written `0.0`, and an answer may leave out the sign and the last decimal.
    """

    kind: Literal["number"] = "number"
    name: str
    maximum: float = Field(gt=0, lt=1e6)
    signed: bool = True
    decimals: int = Field(default=2, ge=1, le=6)
    loose: bool = False

    def write(self, known: dict[str, Any]) -> str:
        value = min(max(known[self.name], -self.maximum if self.signed else 0), self.maximum)
        # Adding zero turns -0.0 into 0.0.
        known[self.name] = value = round(float(value), self.decimals) + 0.0
        if self.loose and abs(value) <= 10**-self.decimals:
            return "0.0"
        return f"{value:{'+' if self.signed else ''}.{self.decimals}f}"

    def read(self, text: str, at: int, known: dict[str, Any]) -> int | None:
        decimals = r"\d+(?=\D)" if self.loose else rf"\d{{{self.decimals}}}"
        if not (found := re.compile(rf"[+-]?\d+\.{decimals}").match(text, at)):
            return None
        known[self.name] = float(found[0])
        return found.end()


class Level(Schema):
    """One token for a number: `low + step * index`, added to the value named `after`, if any."""

    kind: Literal["level"] = "level"
    name: str
    low: float
    step: float = Field(gt=0)
    count: int = Field(gt=1, le=65536)
    after: str | None = None

    @staticmethod
    def token(index: int) -> str:
        return f"<level{index}>"

    def _base(self, known: dict[str, Any]) -> float:
        return self.low + (float(known[self.after]) if self.after else 0.0)

    def write(self, known: dict[str, Any]) -> str:
        # `known` holds rounded values, so rounding errors do not add up along a trajectory.
        base = self._base(known)
        index = min(max(round((known[self.name] - base) / self.step), 0), self.count - 1)
        known[self.name] = base + self.step * index
        return self.token(index)

    def read(self, text: str, at: int, known: dict[str, Any]) -> int | None:
        if not (found := re.compile(r"<level(\d+)>").match(text, at)):
            return None
        known[self.name] = self._base(known) + self.step * int(found[1])
        return found.end()


class Slot(Schema):
    """`count` rows of the feature table from `first`, in place of token embeddings.

    `columns` is the width of an image's token grid, and 0 for any other features.
    """

    kind: Literal["slot"] = "slot"
    first: int = Field(ge=0)
    count: int = Field(gt=0, le=65536)
    columns: int = Field(default=0, ge=0)

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.count)

    def write(self, known: dict[str, Any]) -> "Slot":
        return self

    def read(self, text: str, at: int, known: dict[str, Any]) -> int:
        return at


Part = Annotated[Text | Choice | Words | Number | Level | Slot, Field(discriminator="kind")]
Template = tuple[Part, ...]


def render(template: Sequence[Part], values: Values) -> Iterator[str | Slot]:
    """The stretches that are tokenised each on its own: text, free words and slots."""
    known, text = dict(values), ""
    for part in template:
        if isinstance(written := part.write(known), str) and not isinstance(part, Words):
            text += written
        else:
            yield from (text, written)
            text = ""
    yield text


def parse(template: Sequence[Part], text: str) -> dict[str, Any]:
    """The values that `text`, a rendering or the start of one, holds in full."""
    known: dict[str, Any] = {}
    at = 0
    for part in template:
        if (end := part.read(text, at, known)) is None:
            break
        at = end
    return known


def slots(template: Sequence[Part]) -> list[Slot]:
    return [part for part in template if isinstance(part, Slot)]


def names(template: Sequence[Part]) -> list[str]:
    return [part.name for part in template if not isinstance(part, Text | Slot)]
