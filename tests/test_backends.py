import copy
import dataclasses
import importlib.util

import numpy as np
import pytest
import torch

import reduced
from geocog.models import shapes
from geocog.models.designs import GEOCOT_SIZES
from geocog.models.factory import create_model
from geocog.planners import Perceiver, WCogOptions, WCogPlanner, load_planner, parity, selection
from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.selection import Verdict, select_backend, verify
from geocog.runtime.backends import registry
from geocog.runtime.backends.cuda_graphs import GraphRunner
from geocog.runtime.backends.device_warp import DeviceWarp
from geocog.runtime.backends.inductor import Inductor, fused_stages
from geocog.runtime.bundle import save_bundle
from geocog.scene.errors import BackendError
from geocog.scene.images import CameraImage
from geocog.scene.observation import CameraFrame
from geocog.scene.views import VirtualCamera, Warp
from support import frames

FRAMES = frames(3, seed=5)
needs_tensorrt = pytest.mark.skipif(
    not any(map(importlib.util.find_spec, ["tensorrt", "tensorrt_rtx"])), reason="needs TensorRT"
)


def answers(planner):
    return [planner.plan(frame).answer for frame in FRAMES]


@pytest.fixture(scope="module")
def expected(bundle):
    return answers(load_planner(bundle, "eager"))


def test_onnx_in_fp32_writes_the_same_tokens(bundle, expected):
    assert answers(load_planner(bundle, "onnx-fp32")) == expected


def test_int8_is_close_but_really_quantised(bundle):
    narrow, wide = verify(bundle, "onnx-int8"), verify(bundle, "onnx-fp32")
    assert narrow.passed
    assert narrow.distance > 100 * wide.distance
    assert narrow.file_sizes["language.weights"] < wide.file_sizes["language.weights"] / 2


def test_the_padded_passes_of_cuda_graphs_write_the_same_tokens(bundle, expected):
    backend = select_backend(bundle, "eager")
    backend.runner = GraphRunner
    assert answers(GeoCotPlanner(backend)) == expected


def fused(bundle):
    """As the inductor back end runs it, but for the compiler and the GPU."""
    backend = select_backend(bundle, "eager")
    backend._stages, backend.runner = fused_stages(backend._stages, lambda f: f), Inductor.runner
    return backend


@pytest.mark.parametrize("family", reduced.BACKBONES)
def test_fused_layers_equal_those_of_transformers(family, tmp_path, monkeypatch):
    shape = copy.deepcopy(reduced.BACKBONES[family])
    # Sizes that need padding, and weights large enough for attention to matter.
    shape["vision_config"]["intermediate_size"] = shape["text_config"]["intermediate_size"] = 45
    shape["text_config"]["initializer_range"] = 0.2
    monkeypatch.setitem(shapes.BACKBONES, family, shape)
    camera = VirtualCamera(name="front", width=224, height=112, focal_px=180)
    design = GEOCOT_SIZES["nano"].model_copy(
        update={"backbone": family, "camera": camera, "grammar": "compact"}
    )
    torch.manual_seed(0)
    bundle = save_bundle(create_model(design), tmp_path / "bundle")
    reference = parity.trace(select_backend(bundle, "eager"))
    assert parity.trace(fused(bundle), reference).distance(reference) < 1e-5


@pytest.mark.parametrize("shrink", [1, 2, 4, 8])
def test_a_view_rendered_by_torch_has_opencvs_pixels(shrink):
    real = VirtualCamera(
        name="front", width=640, height=360, focal_px=500, distortion=(-0.2, 0.1, 0, 0, 0)
    )
    view = VirtualCamera(
        name="front", width=640 // shrink, height=400 // shrink, focal_px=430 / shrink, yaw_deg=3
    )
    noise = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
    calibration = frames(1, [real])[0].cameras["front"].calibration
    frame = CameraFrame(CameraImage.from_rgb(0, "front", noise), calibration)
    expected = Warp(view)(frame)
    assert 0.5 < expected.any(axis=2).mean() < 1
    np.testing.assert_array_equal(DeviceWarp(view, "cpu")(frame), expected)


@pytest.mark.parametrize("name", ["padded", "fused", "onnx-fp32", "onnx-int8"])
def test_wcog_plans_and_reasons_alike_on_every_back_end(wcog, name):
    if name == "fused":
        backend = fused(wcog)
    else:
        backend = select_backend(wcog, "eager" if name == "padded" else name)
        backend.runner = GraphRunner
    ours, theirs = (
        WCogPlanner(backend, Perceiver(backend), WCogOptions()),
        load_planner(wcog, "eager"),
    )
    for frame, cameras in zip(frames(3, ours.cameras, period_s=0.5), (6, 1, 3), strict=True):
        frame = dataclasses.replace(frame, cameras=dict([*frame.cameras.items()][:cameras]))
        a, b = ours.plan(frame), theirs.plan(frame)
        np.testing.assert_allclose(a.poses, b.poses, atol=0.1 if name == "onnx-int8" else 1e-4)
        if name != "onnx-int8":
            assert a.agents.ids == b.agents.ids
            np.testing.assert_allclose(a.agents.futures, b.agents.futures, atol=1e-3)
    if name != "onnx-int8":
        assert ours.thought()(lambda: None) == theirs.thought()(lambda: None)


@pytest.mark.parametrize("part", ["neck.1", "agent_proj", "denoiser.output"])
def test_parity_notices_a_wrong_part_of_wcog(wcog, part):
    reference, broken = (select_backend(wcog, "eager") for _ in range(2))
    model = broken._stages["vision"].module.function.__self__
    for parameter in model.get_submodule(part).parameters():
        parameter.data.neg_()
    expected = parity.trace(reference)
    assert parity.trace(broken, expected).distance(expected) > parity.LIMITS["int8"]


def test_parity_covers_a_back_ends_own_denoising_loop(wcog):
    class Hasty(GraphRunner):
        def repeat(self, state, schedule, *fixed):
            return super().repeat(state, schedule[:1], *fixed)

    reference, broken = (select_backend(wcog, "eager") for _ in range(2))
    broken.runner, expected = Hasty, parity.trace(reference)
    assert parity.trace(broken, expected).distance(expected) > parity.LIMITS["int8"]


def test_parity_notices_wrong_weights(bundle):
    reference = parity.trace(select_backend(bundle, "eager"))
    broken = select_backend(bundle, "eager")
    for parameter in broken._stages["vision"].module.parts[0].vision.parameters():
        parameter.data.neg_()
    assert parity.trace(broken, reference).distance(reference) > parity.LIMITS["int8"]


@pytest.mark.parametrize(
    ("int8", "fp32", "chosen"),
    [
        ((0, 5), (0, 9), "onnx-int8"),
        ((0, 9), (0, 5), "onnx-fp32"),
        ((2, 5), (0, 9), "onnx-fp32"),
        ((2, 5), (2, 9), "eager"),
        ((0, 50), (0, 90), "eager"),
    ],
)
def test_the_default_is_the_fastest_that_passed(bundle, monkeypatch, int8, fp32, chosen):
    def verdict(_, name):
        distance, ms = {"onnx-int8": int8, "onnx-fp32": fp32}[name]
        fixed = {"limit": 1, "reference_ms": 20, "file_sizes": {}}
        return Verdict(backend=name, distance=distance, plan_ms=ms, **fixed)

    monkeypatch.setattr(registry, "gpu_name", lambda: None)
    monkeypatch.setattr(selection, "verify", verdict)
    assert load_planner(bundle).backend == chosen
    if int8[0]:
        with pytest.raises(BackendError, match="failed its parity check"):
            load_planner(bundle, "onnx-int8")


def test_a_verdict_does_not_vouch_for_a_cut_file(tmp_path):
    (tmp_path / "stage").write_bytes(b"whole")
    figures = {"distance": 0, "limit": 1, "plan_ms": 1, "reference_ms": 2}
    Verdict(backend="onnx-int8", file_sizes={"stage": 5}, **figures).write(tmp_path)
    assert Verdict.read(tmp_path)
    (tmp_path / "stage").write_bytes(b"cut")
    assert Verdict.read(tmp_path) is None


def test_an_unknown_back_end_lists_the_known_ones(bundle):
    with pytest.raises(BackendError, match="choose from auto, eager, onnx-int8"):
        load_planner(bundle, "trt")


@needs_tensorrt
@pytest.mark.parametrize("planner", ["bundle", "wcog"])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_every_stage_builds_as_a_tensorrt_engine(request, tmp_path, planner, precision):
    bundle = request.getfixturevalue(planner)
    registry.create(f"tensorrt-{precision}", bundle, tmp_path).compile()
    engines = {path.stem: path.stat().st_size for path in tmp_path.glob("*.engine")}
    assert engines.keys() == bundle.load_model().stages().keys()
    assert min(engines.values()) > 1000
