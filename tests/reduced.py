"""The full-size networks' families, at a size that tests can afford."""

import numpy as np
import torch

from geocog.models import shapes

BACKBONES = {
    "smolvlm": shapes.BACKBONES["nano"],
    "qwen": {
        "model_type": "qwen2_5_vl",
        "vision_config": {
            "hidden_size": 32,
            "depth": 2,
            "num_heads": 2,
            "intermediate_size": 48,
            "out_hidden_size": 64,
            "fullatt_block_indexes": [1],
            "window_size": 56,
        },
        "text_config": shapes.decoder(64, 2, 4, 2, 96, 256)
        | {"rope_parameters": {"rope_theta": 100.0, "mrope_section": [2, 3, 3]}},
    },
    "internvl": {
        "model_type": "internvl",
        "vision_config": shapes.transformer(
            32, 2, 2, intermediate_size=48, image_size=56, attention_bias=True
        ),
        "text_config": shapes.decoder(64, 2, 4, 2, 96, 256)
        | {"model_type": "qwen2", "rope_parameters": {"rope_type": "dynamic", "factor": 2.0}},
    },
}
WIDTH, SIDE = 128, 4


def _block(prefix, rotary):
    layers = {"attn.qkv": (3, 1), "attn.proj": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}
    for name, (outputs, inputs) in layers.items():
        yield f"{prefix}.{name}.weight", (outputs * WIDTH, inputs * WIDTH)
        yield f"{prefix}.{name}.bias", (outputs * WIDTH,)
    norms = {"norm1": WIDTH, "norm2": WIDTH} | (
        {"attn.q_norm": 64, "attn.k_norm": 64} if rotary else {}
    )
    for name, width in norms.items():
        yield from ((f"{prefix}.{name}.{part}", (width,)) for part in ("weight", "bias"))
    yield from ((f"{prefix}.ls{n}.gamma", (WIDTH,)) for n in (1, 2))


def _trunk(prefix, rotary):
    yield f"{prefix}.cls_token", (1, 1, WIDTH)
    yield f"{prefix}.pos_embed", (1, 1 + SIDE**2, WIDTH)
    yield f"{prefix}.patch_embed.proj.weight", (WIDTH, 3, 14, 14)
    yield from (
        (f"{prefix}.{name}", (WIDTH,))
        for name in ("patch_embed.proj.bias", "norm.weight", "norm.bias")
    )
    for index, kind in enumerate(rotary):
        yield from _block(f"{prefix}.blocks.{index}", kind)


def makers_weights(name):
    """A seeded checkpoint in the layout of `da3-metric`, `da3` or `vggt`."""
    if name == "vggt":
        layout = [*_trunk("aggregator.patch_embed", [False] * 2), ("depth_head.norm.bias", (3,))]
        layout += [("aggregator.patch_embed.register_tokens", (1, 4, WIDTH))]
        layout += [("aggregator.patch_embed.mask_token", (1, WIDTH))]
        layout += [("aggregator.camera_token", (1, 2, 1, WIDTH))]
        layout += [("aggregator.register_token", (1, 2, 4, WIDTH))]
        for prefix in (f"aggregator.{s}_blocks.{i}" for s in ("frame", "global") for i in (0, 1)):
            layout += _block(prefix, True)
    else:
        rotary = [False] * 2 + [True] * 4 * (name == "da3")
        layout = [*_trunk("model.backbone.pretrained", rotary), ("model.head.norm.bias", (3,))]
        layout += [("model.backbone.pretrained.camera_token", (1, 2, WIDTH))] * (name == "da3")
    generator = np.random.RandomState(0)
    return {
        key: torch.from_numpy(generator.normal(size=shape) / np.prod(shape[1:]) ** 0.5).float()
        if key.endswith("weight")
        else torch.from_numpy(generator.normal(size=shape) / 2).float()
        for key, shape in layout
    }
