"""Networks that can be built with random weights and no download."""

from collections.abc import Mapping
from typing import Any

from geocog.scene.errors import ConfigError

SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
QWEN = "Qwen/Qwen2.5-VL-3B-Instruct"
INTERNVL = "OpenGVLab/InternVL3-2B-hf"
DINOV2_SMALL = "facebook/dinov2-small"
DA3_METRIC = "depth-anything/DA3METRIC-LARGE"
DA3 = "depth-anything/DA3-LARGE"
VGGT = "facebook/VGGT-1B"

Shape = dict[str, Any]


def transformer(width: int, layers: int, heads: int, **more: Any) -> Shape:
    return {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads} | more


def decoder(width: int, layers: int, heads: int, shared: int, inner: int, words: int) -> Shape:
    """`shared` is the number of key and value heads."""
    sizes = {"num_key_value_heads": shared, "intermediate_size": inner, "vocab_size": words}
    return transformer(width, layers, heads, **sizes)


BACKBONES: dict[str, Shape] = {
    "nano": {
        "model_type": "smolvlm",
        "scale_factor": 2,
        "vision_config": transformer(96, 3, 3, intermediate_size=256, patch_size=8, image_size=128),
        "text_config": decoder(128, 4, 4, 2, 384, 256),
    },
    "simulator": {
        "model_type": "smolvlm",
        "scale_factor": 3,
        "vision_config": transformer(64, 2, 2, intermediate_size=192, patch_size=8, image_size=216),
        "text_config": decoder(96, 3, 2, 2, 256, 256),
    },
    SMOLVLM: {
        "model_type": "smolvlm",
        "scale_factor": 4,
        "vision_config": transformer(
            768, 12, 12, intermediate_size=3072, patch_size=16, image_size=512
        ),
        "text_config": decoder(576, 30, 9, 3, 1536, 49280),
    },
    QWEN: {
        "model_type": "qwen2_5_vl",
        "vision_config": {"hidden_size": 1280, "depth": 32, "out_hidden_size": 2048},
        "text_config": decoder(2048, 36, 16, 2, 11008, 151936)
        | {"rope_parameters": {"rope_theta": 1e6, "mrope_section": [16, 24, 24]}},
    },
    INTERNVL: {
        "model_type": "internvl",
        "vision_config": transformer(1024, 24, 16, attention_bias=True),
        "text_config": decoder(1536, 28, 12, 2, 8960, 151674)
        | {"model_type": "qwen2", "rope_parameters": {"rope_theta": 1e6}},
    },
}


def geometry(kind: str, width: int, layers: int, heads: int, rotary: int = 0, **more: Any) -> Shape:
    """`layers` of DINOv2, then `rotary` layers of DA3's or VGGT's own."""
    trunk = "dinov2_with_registers" if kind == "vggt" else "dinov2"
    settings = {"model_type": trunk, "patch_size": 14, "image_size": 518} | more
    architecture = transformer(width, layers, heads, **settings)
    return {"kind": kind, "architecture": architecture, "rotary_layers": rotary}


GEOMETRY_MODELS: dict[str, Shape] = {
    "nano": geometry("dinov2", 64, 2, 2, patch_size=8, image_size=128),
    "simulator": geometry("dinov2", 32, 1, 1, patch_size=8, image_size=216),
    DINOV2_SMALL: geometry("dinov2", 384, 12, 6),
    DA3_METRIC: geometry("da3", 1024, 24, 16),
    DA3: geometry("da3", 1024, 8, 16, rotary=16),
    VGGT: geometry("vggt", 1024, 24, 16, rotary=48),
}


def built_in(shapes: Mapping[str, Shape], name: str) -> Shape:
    if name not in shapes:
        raise ConfigError(f"no built-in shape {name!r}; choose from {', '.join(shapes)}")
    return shapes[name]
