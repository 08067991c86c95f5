"""DA3 and VGGT against their makers' own forward passes, on seeded weights.

The stored maps are those passes' outputs. Where the makers' packages can be imported, that is
checked too.
"""

import functools

import numpy as np
import PIL.Image
import pytest
import safetensors.torch
import torch

from geocog.models.config import IMAGENET_MEAN, IMAGENET_STD
from geocog.models.geometry.loading import create_geometry, from_makers
from geocog.models.layers import Bicubic
from geocog.models.upstream import take
from geocog.runtime.bundle import save_bundle
from geocog.scene.errors import ConfigError
from reduced import SIDE, WIDTH, makers_weights
from support import NANO, ROOT, random_geocot

NAMES = ["da3-metric", "da3", "vggt"]
SIZE = (42, 28)
CAMERA = NANO.camera.model_copy(update={"width": 42, "height": 28})
IMAGE = torch.from_numpy(np.random.RandomState(1).randint(0, 256, (1, 28, 42, 3)).astype(np.uint8))


def stored(name):
    return safetensors.torch.load_file(ROOT / "tests" / "stored" / "geometry_maps.safetensors")[
        name
    ]


@torch.no_grad()
def makers_map(name):
    weights, pixels = makers_weights(name), IMAGE.permute(0, 3, 1, 2)[None] / 255
    sizes = {"img_size": 14 * SIDE, "patch_size": 14, "embed_dim": WIDTH, "num_heads": 2}
    if name == "vggt":
        aggregator = pytest.importorskip("vggt.models.aggregator")
        trunk = pytest.importorskip("vggt.layers.vision_transformer").DinoVisionTransformer
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(aggregator, "vit_large", functools.partial(trunk, **sizes, depth=2))
            network = aggregator.Aggregator(**sizes, depth=2).eval()
        network.load_state_dict(take(weights, "aggregator."))
        layers, first = network(pixels)
        return layers[-1][:, 0, first:]
    module = pytest.importorskip("depth_anything_3.model.dinov2.vision_transformer")
    depth, start = (6, 2) if name == "da3" else (2, -1)
    starts = dict.fromkeys(["alt_start", "qknorm_start", "rope_start"], start)
    network = module.DinoVisionTransformer(
        **sizes, **starts, depth=depth, cat_token=start > 0
    ).eval()
    network.load_state_dict(take(weights, "model.backbone.pretrained."))
    mean, std = (torch.tensor(colour)[:, None, None] for colour in (IMAGENET_MEAN, IMAGENET_STD))
    return network.get_intermediate_layers((pixels - mean) / std, [depth - 1])[0][-1][0][:, 0]


@pytest.mark.parametrize("name", NAMES)
def test_the_stored_maps_are_the_makers(name):
    torch.testing.assert_close(makers_map(name), stored(name), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_makers_checkpoint_gives_the_makers_map_and_survives_a_bundle(name, tmp_path):
    safetensors.torch.save_file(makers_weights(name), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    geometry = create_geometry(str(tmp_path), True, SIZE, CAMERA, torch.float32)
    torch.testing.assert_close(geometry(IMAGE).flatten(1, 2), stored(name), atol=1e-4, rtol=1e-4)

    base, geometry = (
        random_geocot(),
        create_geometry(str(tmp_path), True, SIZE, NANO.camera, torch.float32),
    )
    config = base.config.model_copy(update={"geometry": geometry.config})
    model = type(base)(config, base.tokenizer, base.backbone, geometry)
    image = torch.randint(0, 256, (1, NANO.camera.height, NANO.camera.width, 3), dtype=torch.uint8)
    assert torch.equal(
        save_bundle(model, tmp_path / "bundle").load_model().geometry(image), geometry(image)
    )


@pytest.mark.parametrize("name", NAMES)
def test_every_key_must_be_accounted_for(name):
    weights = makers_weights(name)
    with pytest.raises(ConfigError, match="unexpected, such as stray"):
        from_makers(weights | {"stray": torch.zeros(1)}, SIZE, CAMERA, torch.float32)
    del weights[max(key for key in weights if key.endswith("fc2.bias"))]
    with pytest.raises(ConfigError, match="1 weights are missing"):
        from_makers(weights, SIZE, CAMERA, torch.float32)


def test_the_stretch_is_pillows():
    plane = np.random.default_rng(0).uniform(0, 255, (106, 190)).astype(np.float32)
    expected = PIL.Image.fromarray(plane).resize((50, 50), PIL.Image.Resampling.BICUBIC)
    ours = Bicubic((106, 190), (50, 50), antialias=True)(torch.from_numpy(plane))
    np.testing.assert_allclose(ours, expected, atol=0.01)
