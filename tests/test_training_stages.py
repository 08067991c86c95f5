"""Each stage learns, on simulator scenes that it has not seen, and leaves the rest alone."""

import types

import numpy as np
import pytest
import torch
from scipy.fft import dct
from torch.nn import functional

from geocog.logs.sources import open_drive
from geocog.planners import WCogOptions, load_planner
from geocog.runtime.bundle import Bundle, save_bundle
from geocog.scene.errors import ConfigError
from geocog.sim.seeds import start_ns
from geocog_training import closed_loop, machine
from geocog_training.data.batches import Draws, Reader
from geocog_training.data.frames import Format
from geocog_training.data.shards import Origin
from geocog_training.machine import Muon, fast_attention
from geocog_training.recipe import load_recipe
from geocog_training.stages import Chain
from geocog_training.tasks.diffusion import Denoising
from geocog_training.tasks.perception import PERCEPTS
from geocog_training.tasks.registry import create_task
from geocog_training.tasks.vlm import Understanding
from support import random_geocot
from trainings import SCENES, changed, settings, stage_models, trained

STAGES = {
    "geocot": [
        ({"task": "pretrain", "steps": 25}, "pixels", {"vision", "geometry"}),
        ({"task": "grounding", "steps": 20}, "answer", {"language"}),
        ({"task": "chain", "steps": 20, "lora": 8}, "answer", {"language", "projector"}),
    ],
    "wcog": [
        ({"task": "perception", "steps": 30}, "loss", {"perception"}),
        ({"task": "vlm", "steps": 10, "micro_batch": 8}, "answer", {"language", "world"}),
        ({"task": "vae", "steps": 100}, "error", {"vae"}),
        ({"task": "addt", "steps": 100, "draws": 2, "learning_rate": 2e-3}, "loss", {"denoiser"}),
        (
            {"task": "joint", "steps": 10, "objective": "velocity", "verdict_weight": 4},
            "answer",
            {"language", "world", "denoiser"},
        ),
    ],
}
# So that perception hands on some agents however little it has learnt.
CHANGES = {"geocot": [], "wcog": ["model.perception.birth_score=0.005"]}


@pytest.fixture(scope="module", params=STAGES)
def run(request, tmp_path_factory):
    planner, out = request.param, tmp_path_factory.mktemp("run") / "bundle"
    given = settings(*(stage for stage, _, _ in STAGES[planner]))
    scenes = f"data.0.path=sim:0:{32 if planner == 'wcog' else 8}"
    return planner, trained(f"{planner}-nano", out, *given, scenes, *CHANGES[planner])


def test_each_stage_improves_its_held_out_metric_and_moves_only_its_own_parts(run):
    planner, bundle = run
    models, records = stage_models(bundle.path), bundle.manifest.training.stages
    for index, (stage, metric, learning) in enumerate(STAGES[planner]):
        before, after = records[index].before[metric], records[index].after[metric]
        assert after < 0.9 * before, stage
        assert changed(*models[index : index + 2]) == learning


def test_the_manifest_tells_what_it_learnt_from_and_what_was_held_out(run):
    manifest = run[1].manifest
    assert manifest.simulator_only and len(manifest.validation.drives) >= 1
    assert manifest.speed_range_mps[0] == 0 and manifest.speed_range_mps[1] > 25
    assert list(run[1].path.with_name("bundle.run").glob("1-*/events.out.tfevents.*"))


def test_what_is_trained_is_what_is_driven(run):
    """A frame as the trainer stores it, against the same frame in the planner."""
    planner, bundle = run
    recipe = load_recipe(f"{planner}-nano", [SCENES, "data.0.every_s=0", "data.0.path=sim:2"])
    shard = Origin(recipe.data[0], Format.of(recipe.model, False)).shards()[0].open()
    planning = next(stage for stage in recipe.stages if stage.task in ("chain", "joint"))
    model = bundle.load_model()
    task = Denoising(model, planning) if planner == "wcog" else create_task(model, planning, 0)
    batch = Reader(["images"])([Draws([shard], {"trajectory": 1}, [0])[0]._replace(row=0)])
    options = WCogOptions(reasoning_period_s=0) if planner == "wcog" else None
    driver = load_planner(bundle, "eager", options)
    plan = driver.plan(next(open_drive("sim:2").observations(driver.cameras)))
    with torch.no_grad():
        if planner == "wcog":
            given = task.model.denoiser.condition(*task.inputs(batch)[0])
            assert given.live.sum() == 1 + len(plan.agents.futures) > 1
            np.testing.assert_allclose(task.planned(batch, given)[0, 0], plan.poses, atol=1e-3)
        else:
            (lesson,), features = task.lessons(batch)
            asked, rows = lesson.taught[0][0], task.model.config.image_slot.rows
            assert driver._decoder.tokens[:asked] == lesson.tokens[:asked]
            np.testing.assert_allclose(features[0, rows], driver._decoder.features[rows], atol=1e-4)


def joint_task(**keys):
    """With the shipped weights, and frames of a drive that slows down and speeds up."""
    recipe = load_recipe("wcog-nano", [*settings({"task": "joint"} | keys), "data.0.path=sim:7"])
    shard = Origin(recipe.data[0], Format.of(recipe.model, False)).shards()[0].open()
    draws = Draws([shard], {"reasoning": 1}, [0])
    task = create_task(Bundle.open("wcog-nano").load_model(), recipe.stages[0], 0)
    return task, lambda: Reader(["images"])([draws[place] for place in range(8)])


def test_the_joint_loss_is_the_sum_of_the_two_stages_and_shows_addt_no_answer():
    task, batch = joint_task(diffusion_weight=3)
    apart = [kind(task.model, task.stage)(batch())["loss"] for kind in (Understanding, Denoising)]
    torch.testing.assert_close(task(batch())["loss"], apart[0] + 3 * apart[1], atol=1e-4, rtol=1e-4)


def test_game_cot_can_learn_the_action_that_addt_plans():
    task, batch = joint_task(own_actions=True)
    scales = task.model.config.normalisation
    hasty = scales.ego.model_copy(update={"mean": (5.0, 0, 0) * 8})
    scales = scales.model_copy(update={"ego": hasty})
    task.model.config = task.model.config.model_copy(update={"normalisation": scales})
    PERCEPTS(task.model, seen := batch())
    assert any("accelerate" not in item.note["reasoning"]["action"] for item in seen.items)
    assert {t["action"].split(",")[0] for t in task.thoughts(seen).values()} == {"accelerate"}
    with torch.autocast("cpu"):
        task(batch())["loss"].sum().backward()
    assert task.model.denoiser.output.weight.grad.any()


def test_the_gist_of_addts_plan_teaches_the_language_model_and_leaves_addt_alone():
    task, batch = joint_task(own_actions=True, gist_weight=2, reasoning_weight=3)
    plain = create_task(task.model, task.stage.model_copy(update={"gist_weight": 0}), 0)
    torch.nn.init.normal_(task.gist.weight, std=0.01)
    found, without = task(batch()), plain(batch())
    extra = found["loss"] - without["loss"]
    torch.testing.assert_close(extra, 2 * found["gist"], atol=1e-4, rtol=1e-4)
    extra.sum().backward()
    language, addt = task.model.backbone.text.layers[0].mlp.up_proj, task.model.denoiser.output
    assert language.weight.grad.abs().max() > 1e-4 > addt.weight.grad.abs().max()
    with pytest.raises(ConfigError, match="gist_weight needs own_actions"):
        joint_task(gist_weight=1)


@pytest.mark.parametrize("tied", [False, True])
def test_level_detail_stores_the_smooth_rows_that_it_trained_with(tied):
    model = random_geocot(grammar="compact")
    words, first = model.backbone.text.embed_tokens, model.tokenizer.token_to_id("<level0>")
    if tied:
        model.backbone.output.weight = words.weight
    before, keys = words.weight.detach().clone(), {*model.state_dict()}
    task = create_task(model, Chain(task="chain", level_detail=8), 0)
    words(torch.tensor(first + 500)).sum().backward()
    (gradient,) = [weight.grad for weight in task.parameters() if weight.grad is not None]
    assert gradient[first + 501].min() > 0.9 * gradient[first + 500].max() > 0
    used, after = words.weight.detach().clone(), task.finish().state_dict()
    assert after.keys() == keys and (model.backbone.output.weight is words.weight) == tied
    torch.testing.assert_close(words.weight, used)
    assert torch.equal(used[:first], before[:first])
    had, kept = (dct(rows[first : first + 1001].numpy(), axis=0) for rows in (before, used))
    np.testing.assert_allclose(kept, had * (np.arange(1001) <= 125)[:, None], atol=0.01)


def test_short_attention_on_a_cpu_equals_torchs():
    state = types.SimpleNamespace(device=torch.device("cpu"), mixed_precision="bf16")
    query, key, value = torch.randn(2, 4, 9, 8), torch.randn(2, 2, 9, 8), torch.randn(2, 2, 9, 8)
    for options in {}, {"is_causal": True, "scale": 0.7}, {"attn_mask": torch.eye(9) > 0}:
        attend = functional.scaled_dot_product_attention
        with fast_attention(state):
            fast = functional.scaled_dot_product_attention
        given = (f(query, key, value, enable_gqa=True, **options) for f in (fast, attend))
        torch.testing.assert_close(*given)


def test_muon_without_bf16_takes_torchs_step_but_for_rounding(monkeypatch):
    monkeypatch.setattr(machine, "_has_bf16", lambda: False)
    gradient, moved = torch.randn(48, 32, generator=torch.Generator().manual_seed(0)), []
    for kind in (Muon, torch.optim.Muon):
        weight = torch.nn.Parameter(torch.zeros(48, 32))
        stepper = kind([weight], lr=1, nesterov=False)
        for _ in range(2):
            weight.grad = gradient.clone()
            stepper.step()
        moved.append((weight.detach(), stepper.state[weight]["momentum_buffer"]))
    (wide, memory), (narrow, theirs) = moved
    assert 0 < (wide - narrow).norm() < 0.05 * narrow.norm()
    assert torch.equal(memory, theirs) and gradient.bfloat16().dtype == torch.bfloat16


def test_diffgrpo_raises_the_held_out_pdms_of_a_policy_that_pulls_to_the_right(tmp_path):
    shipped = Bundle.open("wcog-nano")
    model, scales = shipped.load_model(), shipped.manifest.model.normalisation
    pulled = scales.ego.model_copy(
        update={"mean": tuple(scales.ego.mean + np.tile([0, -0.08, 0], 8))}
    )
    scales = scales.model_copy(update={"ego": pulled})
    model.config = model.config.model_copy(update={"normalisation": scales})
    save_bundle(model, start := tmp_path / "start")
    stage = {
        "task": "grpo",
        "steps": 24,
        "batch": 8,
        "group": 16,
        "learning_rate": 1e-3,
        "discount": 1,
        "cloning_weight": 0.01,
    }
    given = *settings(stage), f"init={start}", "model={}", "validation=0.4"
    (record,) = trained("wcog-nano", tmp_path / "b", *given).manifest.training.stages
    assert record.after["reward"] > record.before["reward"] + 0.05
    assert record.after["pdms"] > record.before["pdms"] + 0.05
    assert changed(*stage_models(tmp_path / "b")) == {"denoiser"}


def test_a_planner_learns_from_the_states_that_it_drove_into(tmp_path, monkeypatch):
    monkeypatch.setattr(closed_loop, "EXACT", "eager")
    monkeypatch.setattr(closed_loop, "_TINY_BYTES", 0)
    stages = {"task": "chain", "steps": 1, "batch": 2, "own_episodes": "16"}
    bundle = trained("geocot-nano", tmp_path / "b", *settings(stages), "data.0.path=sim:2")
    (own,) = [d for d in bundle.manifest.training.drives if d.name == "sim:16"]
    expert = open_drive("sim:16").track.stamps_ns
    assert own.frames > 0 and own.first_ns == expert[0] and own.last_ns < expert[len(expert) // 2]


def test_a_stage_adds_episodes_of_its_families_and_bad_seeds_stop_the_run_at_once(tmp_path):
    stage = {"task": "chain", "steps": 1, "more_episodes": "16:32", "families": ["pedestrian"]}
    bundle = trained("geocot-nano", tmp_path / "b", *settings(stage), "data.0.path=sim:2")
    (more,) = [d for d in bundle.manifest.training.drives if d.name == "sim:16:32"]
    assert start_ns(23) == more.first_ns and start_ns(31) < more.last_ns < start_ns(32)
    with pytest.raises(ConfigError, match="none of the seeds 16:20"):
        trained("geocot-nano", tmp_path / "c", *settings(stage | {"more_episodes": "16:20"}))
    assert not list(tmp_path.glob("c.run/*"))


@pytest.mark.parametrize(
    ("planner", "stage", "changes"),
    [
        ("geocot", {"task": "chain", "box_noise": 0.1}, ["model.sampling=global"]),
        ("geocot", {"task": "chain", "train": ["language"]}, ["model.sampling=none", "blank=true"]),
        (
            "wcog",
            {"task": "vlm", "train": ["perception", "language", "world"], "box_weight": 0},
            [],
        ),
        (
            "wcog",
            {"task": "addt"},
            ["model.denoiser.decoupled=false", "model.denoiser.joint=false"],
        ),
    ],
)
def test_an_ablation_is_a_setting_that_trains_and_plans(tmp_path, planner, stage, changes):
    given = [*settings(stage | {"steps": 2, "batch": 4}), "data.0.path=sim:2:4", *changes]
    bundle = trained(f"{planner}-nano", tmp_path / "bundle", *given, *CHANGES[planner])
    expected = load_recipe(f"{planner}-nano", given).stages[0].train
    assert changed(*stage_models(bundle.path)) == set(expected)
    assert bundle.manifest.validation.metrics["frames"] > 0
