import json
import shutil

import numpy as np
import pytest

from geocog.planners import load_planner
from geocog.runtime.bundle import Bundle, save_bundle
from geocog.scene.errors import BundleError
from support import ROOT, frames


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle.path, tmp_path / "copy")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")


STORED = sorted(path.parent for path in ROOT.glob("tests/stored/*/manifest.json"))


@pytest.mark.parametrize("folder", STORED, ids=lambda p: p.name)
def test_bundles_of_every_released_format_plan_as_they_did(folder):
    planner = load_planner(folder, "eager")
    expected = json.loads((folder / "expected.json").read_bytes())
    plan = planner.plan(frames(1, planner.cameras)[0])
    assert plan.answer == expected["answer"]
    np.testing.assert_allclose(plan.poses, expected["poses"], atol=1e-3)


@pytest.mark.parametrize("name", ["manifest.json", "tokenizer.json", "weights.safetensors"])
@pytest.mark.parametrize("cut", [True, False])
def test_a_cut_or_missing_file_is_named(copy, name, cut):
    content = (copy / name).read_bytes()
    (copy / name).unlink()
    if cut:
        (copy / name).write_bytes(content[:-10])
    with pytest.raises(BundleError, match=name):
        Bundle.open(copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format_version=3), "upgrade geocog"),
        (lambda m: m["model"].update(gird=4), "nearest valid one is 'grid'"),
        (lambda m: m["model"].update(grid=3), "geometry tokens"),
        (lambda m: m["model"].update(times_s=[0.5, 1.0]), "poses"),
        (lambda m: m["model"].update(times_s=[0.5] * 8), "increase"),
        (lambda m: m["model"].update(prompt=[]), "one image"),
        (lambda m: m["model"]["geometry"]["architecture"].update(num_hidden_layers=1), "not fit"),
        (lambda m: m["model"]["backbone"]["architecture"].update(model_type="x"), "no backbone"),
    ],
)
def test_a_wrong_manifest_is_refused(copy, change, cause):
    edit(copy, change)
    with pytest.raises(BundleError, match=cause):
        load_planner(copy, "eager")


def test_a_manifest_cannot_ask_for_remote_code(bundle, copy):
    remote = {"auto_map": {"AutoModel": "a/b--c.D"}, "attn_implementation": "a/kernel"}
    edit(copy, lambda m: m["model"]["backbone"]["architecture"].update(remote))
    assert Bundle.open(copy).manifest == bundle.manifest


def test_a_manifest_saved_by_a_windows_editor_is_the_same_bundle(bundle, copy):
    text = (copy / "manifest.json").read_text(encoding="utf-8")
    (copy / "manifest.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Bundle.open(copy).id == bundle.id


def test_saving_never_overwrites(bundle, copy):
    with pytest.raises(BundleError, match="already exists"):
        save_bundle(bundle.load_model(), copy)
