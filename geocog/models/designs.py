"""The choices that define a model before it is trained, and the standard sizes."""

from typing import Any

from pydantic import Field

from geocog.models.geocot_text import GrammarName
from geocog.scene.observation import FRONT
from geocog.scene.schema import Schema
from geocog.scene.views import VirtualCamera

SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
DINOV2_SMALL = "facebook/dinov2-small"


def _transformer(width: int, layers: int, heads: int, **more: Any) -> dict[str, Any]:
    return {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads} | more


# Shapes that can be built with random weights and no download.
BACKBONES: dict[str, dict[str, Any]] = {
    "nano": {
        "model_type": "smolvlm",
        "scale_factor": 2,
        "vision_config": _transformer(
            96, 3, 3, intermediate_size=256, patch_size=8, image_size=128
        ),
        "text_config": _transformer(
            128, 4, 4, intermediate_size=384, num_key_value_heads=2, vocab_size=256
        ),
    },
    SMOLVLM: {
        "model_type": "smolvlm",
        "scale_factor": 4,
        "vision_config": _transformer(
            768, 12, 12, intermediate_size=3072, patch_size=16, image_size=512
        ),
        "text_config": _transformer(
            576, 30, 9, intermediate_size=1536, num_key_value_heads=3, vocab_size=49280
        ),
    },
}
GEOMETRY_MODELS: dict[str, dict[str, Any]] = {
    "nano": _transformer(64, 2, 2, model_type="dinov2", patch_size=8, image_size=128),
    DINOV2_SMALL: _transformer(384, 12, 6, model_type="dinov2", patch_size=14, image_size=518),
}


class GeoCotDesign(Schema):
    """The defaults are the `small` size.

    `backbone` and `geometry` are hub ids or folders; without `pretrained`, they are keys of
    `BACKBONES` and `GEOMETRY_MODELS`, built with random weights and a tiny tokenizer.
    """

    backbone: str = SMOLVLM
    geometry: str = DINOV2_SMALL
    pretrained: bool = True
    camera: VirtualCamera = VirtualCamera(name=FRONT, width=512, height=256, focal_px=416)
    geometry_px: tuple[int, int] = (336, 168)
    grammar: GrammarName = "text"
    regions: int = Field(default=3, gt=0, le=16)
    grid: int = Field(default=4, gt=1, le=16)
    history_s: tuple[float, ...] = (-1.5, -1.0, -0.5)
    step_s: float = Field(default=0.5, gt=0)
    steps: int = Field(default=8, ge=2, le=100)


SIZES = {
    "nano": GeoCotDesign(
        backbone="nano",
        geometry="nano",
        pretrained=False,
        camera=VirtualCamera(name=FRONT, width=128, height=64, focal_px=104),
        geometry_px=(128, 64),
    ),
    "small": GeoCotDesign(),
}
