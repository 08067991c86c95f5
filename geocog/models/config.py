"""Everything that a model's weights assume, readable without torch."""

import itertools
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from geocog.models.template import Slot, Template, names, slots
from geocog.scene.schema import Schema
from geocog.scene.views import VirtualCamera

Colour = tuple[float, float, float]

IMAGENET_MEAN: Colour = (0.485, 0.456, 0.406)
IMAGENET_STD: Colour = (0.229, 0.224, 0.225)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the keys through which `transformers` can be made to fetch and run code."""
    return {
        key: _plain(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if not any(word in str(key) for word in ("implementation", "auto_map", "quantization"))
        and key != "_name_or_path"
    }


class NetworkConfig(Schema):
    """A `transformers` configuration, and the statistics that normalise its images."""

    architecture: dict[str, Any]
    mean: Colour
    std: Colour

    _only_plain_settings = field_validator("architecture")(_plain)


class BackboneConfig(NetworkConfig):
    """With `multimodal_positions`, a position has three axes: time, row and column."""

    multimodal_positions: bool = False

    @property
    def vocabulary(self) -> int:
        return int(self.architecture["text_config"]["vocab_size"])

    @property
    def width(self) -> int:
        return int(self.architecture["text_config"]["hidden_size"])


class GeometryConfig(NetworkConfig):
    """The view is stretched to `width` by `height` for the geometry model."""

    width: int = Field(gt=0)
    height: int = Field(gt=0)


class GeoCotConfig(Schema):
    """The answer is `grounding`, then `trajectory`, which opens with the geometry tokens."""

    planner: Literal["geocot"] = "geocot"
    backbone: BackboneConfig
    geometry: GeometryConfig
    camera: VirtualCamera
    history_s: tuple[float, ...]
    times_s: tuple[float, ...] = Field(min_length=2)
    regions: int = Field(gt=0)
    grid: int = Field(gt=1)
    prompt: Template
    grounding: Template
    trajectory: Template

    @model_validator(mode="after")
    def _parts_agree(self) -> "GeoCotConfig":
        if any(a >= b for a, b in itertools.pairwise((0, *self.times_s))):
            raise ValueError("times_s must increase from above zero")
        if len(slots(self.prompt)) != 1:
            raise ValueError("the prompt must hold one image")
        if [slot.count for slot in slots(self.trajectory)] != [self.regions * self.grid**2]:
            raise ValueError("the number of geometry tokens must be regions * grid * grid")
        if len(names(self.trajectory)) != 3 * len(self.times_s):
            raise ValueError("the trajectory must hold as many poses as there are times_s")
        return self

    @property
    def cameras(self) -> tuple[VirtualCamera, ...]:
        return (self.camera,)

    @property
    def image_slot(self) -> Slot:
        return slots(self.prompt)[0]

    @property
    def geometry_slot(self) -> Slot:
        return slots(self.trajectory)[0]
