"""What the weights of any model assume, readable without torch."""

import itertools
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from geocog.models.motion import PoseCode, decode_poses, encode_poses
from geocog.models.template import Template, names
from geocog.scene.poses import Floats
from geocog.scene.schema import Schema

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


GeometryKind = Literal["dinov2", "da3", "vggt"]


class GeometryConfig(NetworkConfig):
    """A DINOv2 trunk, followed in DA3 and VGGT by `rotary_layers` of their own.

    The view is stretched to `width` by `height` for it.
    """

    kind: GeometryKind = "dinov2"
    rotary_layers: int = Field(default=0, ge=0, le=256)
    width: int = Field(gt=0)
    height: int = Field(gt=0)


class PlannerConfig(Schema):
    """`trajectory` is how the language model writes poses at `times_s`."""

    backbone: BackboneConfig
    history_s: tuple[float, ...]
    times_s: tuple[float, ...] = Field(min_length=2)
    prompt: Template
    trajectory: Template
    pose_code: PoseCode = "poses"

    def encode(self, poses: Floats, velocity_mps: Floats) -> Floats:
        """Planned poses `[steps, 3]` as the numbers that the model writes."""
        return encode_poses(self.pose_code, poses, velocity_mps * self.times_s[0])

    def decode(self, numbers: Floats, velocity_mps: Floats) -> Floats:
        return decode_poses(self.pose_code, numbers, velocity_mps * self.times_s[0])

    @model_validator(mode="after")
    def _times_agree(self) -> "PlannerConfig":
        if any(a >= b for a, b in itertools.pairwise((0, *self.times_s))):
            raise ValueError("times_s must increase from above zero")
        if sum(name.startswith("pose") for name in names(self.trajectory)) != 3 * len(self.times_s):
            raise ValueError("the trajectory must hold as many poses as there are times_s")
        return self
