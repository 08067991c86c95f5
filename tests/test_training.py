import json
import socket
import time

import numpy as np
import PIL.Image
import pytest
import torch

import forks
from geocog.logs.writer import write_drive
from geocog.models.factory import create_geocot
from geocog.models.motion import decode_poses, encode_poses
from geocog.runtime.bundle import Bundle
from geocog.scene.ego import DIRECTIONS
from geocog.scene.poses import coast
from geocog.sim.world import demonstration
from geocog_training.recipe import RECIPES, load_recipe
from replays import replayed
from support import NANO
from trainings import changed, settings, stage_models, trained, weights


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
    after = Bundle.open(tmp_path / "bundle").load_model()
    torch.manual_seed(0)
    assert changed(create_geocot(design), after) == {"language", "projector"}


def test_settings_override_a_recipe_and_a_typo_names_the_nearest_key(geocog, tmp_path):
    recipe = load_recipe("geocot-small", ["stages.0.learning_rate=1e-5", "model.grid=5"])
    assert (recipe.stages[0].learning_rate, recipe.model.grid) == (1e-5, 5)
    assert [len(load_recipe(path.stem).stages) > 0 for path in RECIPES.glob("*")] == [True] * 8
    errors = geocog("train", "wcog-paper", "stages.5.gruop=3", "--out", tmp_path)[2]
    assert "nearest valid one is 'group'" in errors


def test_a_stage_is_named_as_in_stored_runs_until_it_sets_a_newer_key():
    given = "stages=[{task: addt}, {task: addt, objective: velocity}]"
    plain, other = map(repr, load_recipe("wcog-small", [given]).stages)
    assert other != plain
    assert plain == (
        "Addt(task='addt', train=('denoiser',), epochs=1, steps=None, batch=2, micro_batch=None, "
        "optimiser='adamw', learning_rate=0.0003, weight_decay=0.05, warmup=0.1, "
        "own_episodes=None, ego_weight=2.0, alignment_weight=0.1, draws=1)"
    )


def test_an_empty_instruction_leaves_only_what_varies_in_the_prompt():
    design = load_recipe("geocot-nano", ['model.instruction=""']).model
    model = create_geocot(design)
    prompts = [model.language.prompt_of(np.zeros(7), way) for way in DIRECTIONS]
    varying = model.config.image_slot.count + 7 + 1
    assert {len(prompt) for prompt in prompts} == {varying + 2}
    assert len({tuple(prompt) for prompt in prompts}) == len(DIRECTIONS)


def test_accelerations_stand_for_poses_and_never_reverse():
    poses, step = coast(np.array([9.0, 0]), 0.4, np.arange(1, 9) / 2), np.array([4.5, 0])
    numbers = encode_poses("accelerations", poses, step)
    np.testing.assert_allclose(np.hypot(*numbers[1:, :2].T) / 0.25, 9 * 0.4, rtol=0.01)
    np.testing.assert_allclose(decode_poses("accelerations", numbers, step), poses, atol=1e-9)
    braking = decode_poses("accelerations", np.tile([-2.0, 0, 0], (8, 1)), step)
    assert braking[:, 0].tolist() == [2.5] + [3.0] * 7


def launch(out, given, **environment):
    log = out.with_name(f"log{environment.get('RANK', '')}")
    return forks.start("geocog", "train", "wcog-nano", *given, "--out", out, log=log, **environment)


# Diffusion draws noise, and VAE latents, for each sample.
NOISY = [
    *settings({"task": "addt", "steps": 12, "batch": 4}),
    "data.0.path=sim:2:4",
    "precision=fp32",
]
NOISY += ["stages.0.optimiser=adamw"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    out = tmp_path_factory.mktemp("alone") / "bundle"
    assert forks.status(launch(out, NOISY)) == 0
    return [weights([model]) for model in stage_models(out)]


def test_two_processes_give_the_same_update_as_one_with_twice_the_batch(alone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    group |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    given = [*NOISY, "stages.0.micro_batch=1"]
    ranks = [launch(tmp_path / "b", given, RANK=r, LOCAL_RANK=r, **group) for r in ("0", "1")]
    assert [forks.status(rank) for rank in ranks] == [0, 0]
    together = weights([Bundle.open(tmp_path / "b").load_model()])
    assert (together - alone[1]).norm() < 1e-3 * (alone[1] - alone[0]).norm()


def test_a_killed_run_resumes_to_the_same_weights(alone, tmp_path):
    process = launch(tmp_path / "b", [*NOISY, "checkpoint_s=0"])
    while not list(tmp_path.glob("b.run/*/checkpoint-[3-9]")):
        assert process.is_alive()
        time.sleep(0.005)
    process.kill()
    assert (forks.status(process), (tmp_path / "b").exists()) == (-9, False)
    assert forks.status(launch(tmp_path / "b", [*NOISY, "loaders=1"])) == 0
    assert "addt: resuming at step" in (tmp_path / "log").read_text()
    assert torch.equal(weights([Bundle.open(tmp_path / "b").load_model()]), alone[1])


def test_cached_features_are_those_of_the_weights_that_are_there(tmp_path):
    stages = [
        {"task": "pretrain", "steps": 2, "batch": 4},
        {"task": "chain", "steps": 1, "batch": 4},
    ]
    given, losses = [*settings(*stages), "data.0.path=sim:2:4", "precision=fp32"], []
    for index, more in enumerate(
        ([], ["stages.0.steps=4"], ["stages.0.steps=4", "cache_features=false"])
    ):
        bundle = trained("geocot-nano", tmp_path / str(index), *given, *more)
        losses.append(bundle.manifest.training.stages[1].before["answer"])
    assert losses[1] == pytest.approx(losses[2], abs=2e-5) != losses[0]


@pytest.mark.parametrize("planner", ["geocot", "wcog"])
@pytest.mark.parametrize("boxes", [False, True])
def test_a_team_goes_from_a_bag_to_a_bundle(request, geocog, tmp_path, caplog, planner, boxes):
    """It fine-tunes a shipped bundle on a bag with boxes, and starts anew on KITTI, without."""
    if boxes:
        episode = demonstration(2)
        del episode.moments[25:]
        episode.finish()
        write_drive(episode, bag := tmp_path / "bag")
    else:
        bag = request.getfixturevalue("data") / "kitti-0001"
    assert geocog("label", bag, "--out", tmp_path / "labels")[0] == 0
    recipe = load_recipe(f"{planner}-small" if planner == "wcog" else "geocot-paper")
    given = [f"stages.{i}.{s}" for i in range(len(recipe.stages)) for s in ("steps=2", "batch=2")]
    given += [f"init={planner}-nano"] if boxes else ["size=nano"]
    name = "wcog-small" if planner == "wcog" else "geocot-paper"
    data = "--data", bag, "--labels", tmp_path / "labels"
    assert geocog("train", name, *given, "loaders=0", *data, "--out", tmp_path / "b")[0] == 0
    manifest = Bundle.open(tmp_path / "b").manifest
    assert not manifest.simulator_only and manifest.validation is None
    assert "rule-labelled" in manifest.training.labels and "unvalidated" in caplog.text
    if planner == "wcog":
        assert ("perception is left out: it needs boxes" in caplog.text) != boxes
        assert "grpo is left out: it needs boxes, a map and a route" in caplog.text
    else:
        assert ("grounding goes without regions" in caplog.text) != boxes


def test_driving_questions_are_learnt(tmp_path):
    lines = []
    for index in range(32):
        PIL.Image.new("RGB", (64, 32), (8 * index, 90, 90)).save(tmp_path / f"{index}.png")
        texts = {"user": "May I go?", "assistant": "Wait for the green light."}
        messages = [{"role": role, "content": text} for role, text in texts.items()]
        # Without a group, the split would depend on the temporary folder's name.
        line = {"group": index, "images": {"front": f"{index}.png"}, "messages": messages}
        lines.append(json.dumps(line))
    (tmp_path / "vqa.jsonl").write_text("\n".join(lines))
    stage = {"task": "grounding", "steps": 25, "batch": 4, "mixture": {"vqa": 1}}
    data = f"data=[{{path: 'sim:2', every_s: 5}}, {{path: {tmp_path / 'vqa.jsonl'}}}]"
    bundle = trained("geocot-nano", tmp_path / "b", *settings(stage), data, "validation=0.6")
    (record,) = bundle.manifest.training.stages
    assert record.before["accuracy"] < 0.2 and record.after["accuracy"] > 0.8


def test_check_estimates_the_cost_and_bad_data_is_named_first(geocog, tmp_path, caplog):
    given = *settings({"task": "chain", "steps": 10**7}), "--out", tmp_path / "b"
    assert geocog("train", "geocot-nano", *given, "--check")[0] == 0
    assert " h, " in caplog.text and not (tmp_path / "b").exists()
    assert "does not exist" in geocog("train", "geocot-nano", *given, "data.0.path=nowhere")[2]
