"""Each vision-language family against its own class in `transformers`, and under both planners."""

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

import reduced
from geocog.bench.baseline import TwoCallBaseline
from geocog.models import shapes, upstream
from geocog.models.designs import SIZES, surround
from geocog.models.factory import create_model
from geocog.planners import load_planner
from geocog.planners.selection import verify
from geocog.runtime.backends import registry
from geocog.runtime.bundle import save_bundle
from geocog.scene.errors import ConfigError
from support import NANO, frames, random_geocot, random_wcog
from test_backends import needs_tensorrt

# Neither side is a whole number of Qwen's windows.
WIDE = {"smolvlm": (128, 64), "qwen": (140, 84), "internvl": (140, 84)}
SQUARE = {"smolvlm": (128, 128), "qwen": (112, 112), "internvl": (84, 84)}


@pytest.fixture(params=reduced.BACKBONES)
def family(request, monkeypatch):
    monkeypatch.setitem(shapes.BACKBONES, request.param, reduced.BACKBONES[request.param])
    return request.param


def geocot(family, size, **changes):
    return random_geocot(backbone=family, camera=surround(*size)[0], **changes)


def upstream_image(backbone, family, image):
    """The arguments through which upstream's forward pass takes an image."""
    pixels = (
        image.permute(2, 0, 1) / 255 - torch.tensor(backbone.mean)[:, None, None]
    ) / torch.tensor(backbone.std)[:, None, None]
    if family != "qwen":
        return {"pixel_values": pixels[None, None] if family == "smolvlm" else pixels[None]}
    processor = transformers.Qwen2VLImageProcessorPil(do_resize=False)
    return dict(processor(image.numpy(), return_tensors="pt"))


@pytest.mark.parametrize("sizes", [WIDE, SQUARE], ids=["wide", "square"])
@torch.no_grad()
def test_image_and_text_give_upstreams_states(family, sizes):
    model = geocot(family, sizes[family])
    backbone, language, network = model.backbone, model.language, model.backbone.model
    image = torch.randint(0, 256, (*sizes[family][::-1], 3), dtype=torch.uint8)
    given, patches = upstream_image(backbone, family, image), backbone.tower(image[None])
    if family != "qwen" and sizes is WIDE:
        # Upstream's connectors take square images only.
        tower = backbone.vision[0](given["pixel_values"].flatten(0, -4)).last_hidden_state
        assert_close(patches.flatten(1, 2), tower[:, family == "internvl" :], atol=1e-4, rtol=1e-4)
        return
    tokens = torch.tensor([language.prompt(frames(1, model.config.cameras)[0])])
    positions = torch.from_numpy(language.positions(tokens[0].numpy()))[None]
    ours = backbone.read(backbone.embed(tokens, backbone.connect(patches)), positions)
    is_image = tokens >= backbone.config.vocabulary
    network.config.image_token_id = network.model.image_token_id = 0
    if family == "qwen":
        given["mm_token_type_ids"] = is_image.int()
    theirs = network.model(input_ids=tokens.masked_fill(is_image, 0), **given).last_hidden_state
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_geocot_writes_what_generate_writes(family, tmp_path):
    model = geocot(family, WIDE[family], steps=2)
    planner = load_planner(save_bundle(model, tmp_path), "eager")
    (frame,) = frames(1, planner.cameras)
    assert planner.plan(frame).answer == TwoCallBaseline(model).plan(frame).answer


def test_wcog_plans_from_the_images(family, tmp_path):
    model = random_wcog(backbone=family, cameras=surround(*WIDE[family]))
    planner = load_planner(save_bundle(model, tmp_path), "eager")
    plans = [planner.plan(frames(1, planner.cameras, seed=seed)[0]) for seed in (0, 1, 0)]
    np.testing.assert_array_equal(plans[0].poses, plans[2].poses)
    assert np.abs(plans[0].poses - plans[1].poses).max() > 1e-3


def test_a_saved_folder_loads_as_a_pretrained_backbone(family, tmp_path):
    model = geocot(family, WIDE[family])
    model.backbone.model.save_pretrained(tmp_path / "vlm")
    transformers.PreTrainedTokenizerFast(tokenizer_object=model.tokenizer).save_pretrained(
        tmp_path / "vlm"
    )
    model.geometry.model.save_pretrained(tmp_path / "dino")
    folders = {"backbone": str(tmp_path / "vlm"), "geometry": str(tmp_path / "dino")}
    design = NANO.model_copy(update=folders | {"pretrained": True, "camera": model.config.camera})
    loaded = create_model(design)
    assert_close(loaded.backbone.state_dict(), model.backbone.state_dict())
    assert_close(loaded.geometry.state_dict(), model.geometry.state_dict())


def test_internvls_own_format_points_to_the_one_that_loads(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "internvl_chat"}')
    with pytest.raises(ConfigError, match="end in -hf"):
        create_model(NANO.model_copy(update={"backbone": str(tmp_path), "pretrained": True}))


@needs_tensorrt
@pytest.mark.parametrize(
    ("family", "geometry"), [("qwen", "da3"), ("internvl", "vggt")], indirect=["family"]
)
def test_the_papers_families_compile(family, geometry, tmp_path, monkeypatch):
    monkeypatch.setitem(shapes.GEOMETRY_MODELS, geometry, shapes.geometry(geometry, 64, 1, 1, 2))
    model = geocot(family, WIDE[family], geometry=geometry, geometry_px=(70, 42), steps=2)
    bundle = save_bundle(model, tmp_path / "bundle")
    assert verify(bundle, "onnx-fp32").distance < 1e-4
    registry.create("tensorrt-bf16", bundle, tmp_path).compile()
    assert len(list(tmp_path.glob("*.engine"))) == 4


@pytest.mark.parametrize(("name", "billions"), [(shapes.QWEN, 3.755), (shapes.INTERNVL, 2.089)])
def test_the_built_in_shapes_have_the_published_number_of_parameters(name, billions):
    architecture = upstream.architecture(
        shapes.BACKBONES[name] | {"tie_word_embeddings": name == shapes.QWEN}
    )
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(architecture)
    assert model.num_parameters() / 1e9 == pytest.approx(billions, abs=0.001)
    assert name in [sizes["paper"].backbone for sizes in SIZES.values()]
