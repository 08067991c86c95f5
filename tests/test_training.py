import numpy as np
import pytest
import torch

from geocog.logs.sources import open_drive
from geocog.models.factory import create_geocot
from geocog.runtime.bundle import Bundle
from geocog.scene.plan import Agents
from geocog.scene.regions import project_regions
from geocog_training.recipe import load_recipe
from replays import replayed
from support import NANO, frames


@pytest.mark.parametrize("grammar", ["text", "compact"])
def test_training_fits_a_drive_and_leaves_the_frozen_parts(bag, geocog, tmp_path, grammar):
    design = NANO.model_copy(update={"grammar": grammar})
    recipe = tmp_path / "recipe.yaml"
    stage = "{epochs: 60, batch: 4, learning_rate: 3e-3}"
    recipe.write_text(f"model: {design.model_dump_json()}\nstages: [{stage}]")
    assert geocog("train", recipe, "--data", bag, "--out", tmp_path / "bundle")[0] == 0

    report = replayed(bag, tmp_path / "bundle", tmp_path / "out", "eager")
    assert report["summary"]["l2_avg_m"] < report["summary"]["constant_velocity_l2_avg_m"] / 2
    assert "fit to its training scene" in report["caveats"][0]
    torch.manual_seed(0)
    before = create_geocot(design).state_dict()
    for name, after in Bundle.open(tmp_path / "bundle").load_model().state_dict().items():
        frozen = name.startswith("geometry.") or "vision_model" in name or "connector" in name
        assert torch.equal(before[name], after) == frozen, name


def test_regions_are_the_visible_objects_nearest_to_the_path():
    places = [(21.5, 0), (-10, 0), (20, 40), (15, 5), (16, 5), (15, 6)]
    boxes = np.array([[x, y, 1.5, 0, 4, 2, 0] for x, y in places])
    agents = Agents(tuple("abcdef"), ("car",) * 6, boxes, np.zeros((6, 2)), np.ones(6))
    calibration = frames(1)[0].cameras["front"].calibration
    path = np.outer(np.arange(30), [1, 0])
    crowd, lead = project_regions(agents, path, NANO.camera, calibration, 3)
    assert (crowd.category, lead.category) == ("dense-object-area", "critical-object")
    half_width, half_height = 104 * 2 / 20 / 128, 104 * 1 / 20 / 64
    expected = 0.5 + np.array([-half_width, -half_height, half_width, half_height])
    np.testing.assert_allclose(lead.box, expected)


def test_settings_override_a_recipe():
    recipe = load_recipe("geocot-small", ["stages.0.learning_rate=1e-5", "model.grid=5"])
    assert (recipe.stages[0].learning_rate, recipe.model.grid) == (1e-5, 5)


def test_wcog_takes_its_normalisation_from_the_data(data, geocog, tmp_path):
    scene = data / "nuscenes-mini"
    status, out, _ = geocog("train", "wcog-small", "size=nano", "--data", scene, "--out", tmp_path)
    assert (status, "untrained" in out) == (0, True)
    manifest, drive = Bundle.open(tmp_path).manifest, open_drive(scene)
    scales = manifest.model.normalisation
    assert not manifest.trained
    assert scales.ego.mean[0] == pytest.approx(0.5 * drive.track.distance_m / 19.5, rel=0.1)
    # Most labelled things are parked or walk, and each in its own frame moves ahead, not sideways.
    assert 0 < scales.others.mean[-3] < scales.ego.mean[-3] / 2
    assert scales.others.std[-2] < scales.others.std[-3] / 2
