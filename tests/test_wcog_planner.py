import dataclasses
import threading

import numpy as np
import pytest
import torch

from geocog.logs import wire
from geocog.logs.agent_messages import percept_messages, to_percept
from geocog.models.factory import create_wcog
from geocog.models.wcog.config import Normalisation, Scaling
from geocog.planners import WCogOptions, load_perceiver, load_planner
from geocog.runtime.bundle import save_bundle
from geocog.scene.errors import BundleError, MessageError
from geocog.scene.poses import coast
from support import WCOG_NANO, frames

FRAMES = frames(6, WCOG_NANO.cameras, period_s=0.5)


def planner_of(bundle, perception=True, **options):
    return load_planner(bundle, "eager", WCogOptions(**options), perception)


def joint(plan):
    return np.concatenate([plan.poses[None], plan.agents.futures])


def test_plans_repeat_exactly_unless_the_seed_changes(wcog):
    a, b, c = (planner_of(wcog, seed=seed).plan(FRAMES[0]) for seed in (0, 0, 1))
    assert joint(a).shape == (1 + WCOG_NANO.agents, 8, 3)
    np.testing.assert_array_equal(joint(a), joint(b))
    assert np.abs(joint(a) - joint(c)).max() > 0.1


def test_a_percept_over_the_wire_gives_the_same_plan_and_the_tower_runs_once(wcog, monkeypatch):
    whole, split, perceiver = (
        planner_of(wcog),
        planner_of(wcog, False),
        load_perceiver(wcog, "eager"),
    )
    images, tower = [], type(wcog.load_model().backbone).tower
    monkeypatch.setattr(
        "geocog.models.backbones.SmolVlm.tower", lambda s, x: images.append(len(x)) or tower(s, x)
    )
    for frame in FRAMES[:3]:
        expected = whole.plan(frame)
        message = percept_messages(perceiver.on_host(perceiver.perceive(frame)))["tokens"]
        percept = to_percept(wire.deserialise(wire.serialise(message), wire.AGENT_TOKENS))
        plan = split.plan(dataclasses.replace(frame, cameras={}, percept=percept))
        assert plan.agents.ids == expected.agents.ids
        np.testing.assert_allclose(joint(plan), joint(expected), atol=1e-9)
    assert images == [6] * 6


@pytest.mark.parametrize("agents", [0, 3])
def test_what_an_earlier_frame_left_in_the_buffers_changes_nothing(wcog, agents):
    frame = dataclasses.replace(FRAMES[1], cameras={"front": FRAMES[1].cameras["front"]})
    percept = load_perceiver(wcog, "eager").perceive(frame)
    fewer = {name: value[:agents] for name, value in vars(percept.agents).items()}
    percept = dataclasses.replace(
        percept, tokens=percept.tokens[:agents], agents=type(percept.agents)(**fewer)
    )
    used, fresh = planner_of(wcog), planner_of(wcog)
    used.plan(FRAMES[0])
    a, b = (planner.plan(dataclasses.replace(frame, percept=percept)) for planner in (used, fresh))
    assert len(a.agents.futures) == agents
    np.testing.assert_array_equal(joint(a), joint(b))


def test_tokens_of_another_bundle_or_shape_are_refused(wcog):
    percept, planner = load_perceiver(wcog, "eager").perceive(FRAMES[0]), planner_of(wcog, False)
    for change, fault in [
        ({"bundle_id": "0123"}, BundleError),
        ({"tokens": percept.tokens[:2]}, MessageError),
        ({"cameras": ("roof", *percept.cameras[1:])}, MessageError),
    ]:
        with pytest.raises(fault, match="agent tokens"):
            planner.plan(
                dataclasses.replace(FRAMES[0], percept=dataclasses.replace(percept, **change))
            )


def test_motorway_data_gives_motorway_plans(tmp_path):
    ego = Scaling.of(np.array([coast([speed, 0], 0, WCOG_NANO.times_s) for speed in (35, 36, 37)]))
    scales = Normalisation(motion=Scaling.of(np.full((3, 16), 36.0)), ego=ego, others=ego)
    torch.manual_seed(0)
    plan = planner_of(save_bundle(create_wcog(WCOG_NANO, scales), tmp_path)).plan(FRAMES[0])
    assert plan.poses[-1, 0] == pytest.approx(4 * 36, abs=10)


@torch.no_grad()
def test_game_cot_is_plain_greedy_decoding_of_the_plans_context(wcog):
    planner, model = planner_of(wcog), wcog.load_model()
    planner.plan(FRAMES[0])
    decoder, grammar = planner._decoder, model.language.answers[0]
    embeddings = model.backbone.embed(torch.tensor([decoder.tokens]), decoder.features[None])
    written = model.backbone.model.generate(
        inputs_embeds=embeddings,
        do_sample=False,
        max_new_tokens=grammar.longest,
        eos_token_id=None,
        prefix_allowed_tokens_fn=lambda _, tokens: grammar.allowed(tokens.tolist()) or [0],
    )
    expected = model.language.codec.decode(grammar.template, written[0].tolist())
    reasoning = planner.thought()(lambda: None)
    assert reasoning.stamp_ns == FRAMES[0].stamp_ns
    assert reasoning.action == f"{expected['speed']}, {expected['course']}"
    for step in ("scene", "critical_objects", "game", "payoff", "responses"):
        assert getattr(reasoning, step) == expected[step].strip()


def test_game_cot_keeps_its_own_rate_and_planning_never_waits_for_it(wcog):
    quiet, planner = planner_of(wcog, reasoning_period_s=0), planner_of(wcog, reasoning_period_s=1)
    expected = [joint(quiet.plan(frame)) for frame in FRAMES]
    assert quiet.thought() is None
    plans, go, done = [joint(planner.plan(FRAMES[0]))], threading.Event(), []
    thought = planner.thought()
    thread = threading.Thread(target=lambda: done.append(thought(go.wait)))
    thread.start()
    for frame in FRAMES[1:3]:
        plans.append(joint(planner.plan(frame)))
        assert planner.thought() is None
    go.set()
    thread.join()
    due = []
    for frame in FRAMES[3:]:
        plans.append(joint(planner.plan(frame)))
        due.append(bool((thought := planner.thought()) and thought(lambda: None)))
    assert (done[0].stamp_ns, due) == (FRAMES[0].stamp_ns, [True, False, True])
    np.testing.assert_array_equal(plans, expected)


@pytest.mark.parametrize(("mode", "opening"), [("text", "[PT, ("), ("reasoned-text", "Scene:")])
def test_the_language_model_can_write_the_trajectory(wcog, mode, opening):
    planner = planner_of(wcog, trajectory=mode)
    plan = planner.plan(FRAMES[0])
    assert plan.answer.startswith(opening)
    assert plan.answer.endswith("({:+.2f}, {:+.2f}, {:+.2f})]".format(*plan.poses[-1]))
    assert plan.agents.futures.shape == (WCOG_NANO.agents, 8, 3)
    diffusing = planner_of(wcog)
    diffusing.plan(FRAMES[0])
    assert planner.thought()(lambda: None) == diffusing.thought()(lambda: None)
