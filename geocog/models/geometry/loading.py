"""Geometry models from their makers' checkpoints, from a bundle, or with random weights."""

import re
from typing import Any

import torch
import transformers

from geocog.models import shapes, upstream
from geocog.models.config import IMAGENET_MEAN, IMAGENET_STD, GeometryConfig
from geocog.models.geometry.networks import KINDS, Geometry
from geocog.models.upstream import Weights, take
from geocog.scene.errors import ConfigError
from geocog.scene.views import VirtualCamera

_DA3, _VGGT = "model.backbone.pretrained.", "aggregator."
# They turn the features into depth, cameras, points and tracks, which no planner uses.
_HEADS = re.compile(
    r"model\.(head|cam_enc|cam_dec|gs_head|gs_adapter)\.|(camera|depth|point|track)_head\."
)
# From the names of Meta's DINOv2 to those of a `transformers` checkpoint.
_RENAMES = {
    r"^(cls_token|mask_token|register_tokens)$": r"embeddings.\1",
    r"^pos_embed$": "embeddings.position_embeddings",
    r"^patch_embed\.proj\.": "embeddings.patch_embeddings.projection.",
    r"^norm\.": "layernorm.",
    r"^blocks\.": "encoder.layer.",
    r"\.attn\.proj\.": ".attention.output.dense.",
    r"\.ls(\d)\.gamma$": r".layer_scale\1.lambda1",
}


def _trunk(config: GeometryConfig, weights: Weights, dtype: torch.dtype) -> Any:
    kind = (
        transformers.Dinov2WithRegistersModel if config.kind == "vggt" else transformers.Dinov2Model
    )
    return upstream.network(kind, upstream.architecture(config.architecture), weights, dtype)


def load_geometry(
    config: GeometryConfig, camera: VirtualCamera, trunk: Weights, dtype: torch.dtype
) -> Geometry:
    """With the trunk's weights; any others are still to be loaded."""
    return KINDS[config.kind](config, _trunk(config, trunk, dtype), camera)


def _config(shape: shapes.Shape, size_px: tuple[int, int]) -> GeometryConfig:
    whole = {"architecture": upstream.architecture(shape["architecture"]).to_dict()}
    fixed = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD, "width": size_px[0], "height": size_px[1]}
    return GeometryConfig.model_validate(shape | whole | fixed)


def _renamed(meta: Weights) -> Weights:
    weights = {}
    for name, value in meta.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if ".attn.qkv." not in name:
            weights[name] = value
            continue
        for role, part in zip(("query", "key", "value"), value.chunk(3), strict=True):
            weights[name.replace(".attn.qkv.", f".attention.attention.{role}.")] = part.clone()
    return weights


def _layers(weights: Weights, prefix: str, having: str) -> list[int]:
    pattern = re.compile(rf"{prefix}\.(\d+)\.{having}")
    return sorted(int(found[1]) for name in weights if (found := pattern.fullmatch(name)))


def _taken_apart(weights: Weights) -> tuple[shapes.Shape, Weights, Weights]:
    """The shape, the trunk's weights, and the other weights under our names."""
    more: dict[str, Any] = {}
    if trunk := take(weights, f"{_VGGT}patch_embed."):
        kind, own = "vggt", take(weights, _VGGT)
        pairs = _layers(own, "frame_blocks", "norm1.weight")
        blocks = [take(own, f"{s}_blocks.{i}.") for i in pairs for s in ("frame", "global")]
        more["num_register_tokens"] = trunk["register_tokens"].shape[1]
    elif trunk := take(weights, _DA3):
        kind, rotary = "da3", _layers(trunk, "blocks", "attn.q_norm.weight")
        blocks = [take(trunk, f"blocks.{index}.") for index in rotary]
        own = {"camera_token": trunk.pop("camera_token")} if blocks else {}
    else:
        raise ConfigError("the geometry model is neither DINOv2, Depth Anything 3 nor VGGT")
    width, _, patch_px, _ = trunk["patch_embed.proj.weight"].shape
    head_dim = len(blocks[0]["attn.q_norm.weight"]) if blocks else 64
    more["image_size"] = patch_px * round((trunk["pos_embed"].shape[1] - 1) ** 0.5)
    depth = len(_layers(trunk, "blocks", "norm1.weight"))
    shape = shapes.geometry(kind, width, depth, width // head_dim, len(blocks), **more)
    # Only pre-training uses it, and DA3 stores none.
    trunk.setdefault("mask_token", torch.zeros(1, width))
    for index, block in enumerate(blocks):
        for name, value in block.items():
            own[f"blocks.{index}.{name.removeprefix('attn.').removesuffix('.gamma')}"] = value
    return shape, _renamed(trunk), own | weights


def from_makers(
    weights: Weights, size_px: tuple[int, int], camera: VirtualCamera, dtype: torch.dtype
) -> Geometry:
    """From a DA3 or VGGT checkpoint, whose weights tell its shape. Every key is accounted for."""
    try:
        shape, trunk, own = _taken_apart({k: v for k, v in weights.items() if not _HEADS.match(k)})
    except KeyError as error:
        raise ConfigError(f"the geometry model lacks the weight {error}") from None
    geometry = load_geometry(_config(shape, size_px), camera, trunk, dtype)
    upstream.load_own(geometry, own | {"places": geometry.places})
    return geometry


def create_geometry(
    source: str,
    pretrained: bool,
    size_px: tuple[int, int],
    camera: VirtualCamera,
    dtype: torch.dtype,
) -> Geometry:
    """`source` is a hub id or folder, or without `pretrained` a built-in shape."""
    if not pretrained:
        config = _config(shapes.built_in(shapes.GEOMETRY_MODELS, source), size_px)
        architecture = upstream.architecture(config.architecture)
        trunk = transformers.AutoModel.from_config(architecture, dtype=dtype)
        return KINDS[config.kind](config, trunk, camera)
    settings, weights = upstream.read_checkpoint(source)
    if settings.get("model_type") == "dinov2":
        config = _config({"architecture": settings}, size_px)
        return load_geometry(config, camera, weights, dtype)
    return from_makers(weights, size_px, camera, dtype)
