"""The decoder against `transformers`' own greedy `generate`, masked by the grammar."""

import random

import numpy as np
import pytest
import torch

from geocog.bench.baseline import TwoCallBaseline
from geocog.planners import drafts, load_planner
from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.selection import select_backend
from geocog.runtime.bundle import save_bundle
from geocog.runtime.decoder import Decoder
from geocog.scene.errors import InferenceError
from support import frames, random_geocot
from test_grammar import any_answer

FRAMES = frames(3, period_s=0.5)


@pytest.fixture(scope="module", params=["text", "compact"])
def case(request, bundle, tmp_path_factory):
    if request.param == "compact":
        bundle = save_bundle(random_geocot(grammar="compact"), tmp_path_factory.mktemp("compact"))
    baseline = TwoCallBaseline(bundle.load_model())
    return select_backend(bundle, "eager"), [baseline.plan(frame).answer for frame in FRAMES]


def test_the_answers_depend_on_the_frame(case):
    assert len(set(case[1])) == len(FRAMES)


@pytest.mark.parametrize("drafting", [True, False])
def test_the_tokens_are_those_of_plain_greedy_decoding(case, drafting):
    backend, expected = case
    planner = GeoCotPlanner(backend, drafting)
    assert [planner.plan(frame).answer for frame in FRAMES] == expected


@pytest.mark.parametrize("wrong", [0, 0.05, 0.3, 1])
def test_no_draft_changes_the_tokens(case, wrong, monkeypatch):
    """The draft is the true answer with a share of its decisions taken at random."""
    backend, expected = case
    generator, generate = random.Random(0), Decoder.generate
    monkeypatch.setattr(backend, "token_cost", 0)

    def with_any_draft(decoder, grammar, _, choose):
        length, cached, passes = len(decoder.tokens), decoder._cached, decoder.passes
        truth = generate(decoder, grammar)
        decoder.rewind(length)
        decoder._cached, decoder.passes = cached, passes
        hints = {step.role: truth[at] for at, step in grammar.walk(truth)}
        step, guess = grammar.start, list(grammar.start.tokens)
        while decision := step.then:
            hint = hints.get(decision.role) if generator.random() >= wrong else None
            step = decision.options.get(hint) or generator.choice([*decision.options.values()])
            guess += step.tokens
        return generate(decoder, grammar, lambda _: guess, choose)

    monkeypatch.setattr(Decoder, "generate", with_any_draft)
    planner = GeoCotPlanner(backend)
    plans = [planner.plan(frame) for frame in FRAMES]
    assert [plan.answer for plan in plans] == expected
    if not wrong:
        # A pass each for the prefix, regions and trajectory, split only where it is too long.
        longest, capacity = planner._language.longest_prompt, planner._language.capacity
        assert max(plan.passes for plan in plans) <= 3 + capacity // longest


def test_forced_tokens_cost_no_pass_and_the_prefix_is_read_once(bundle, monkeypatch):
    planner, reads = GeoCotPlanner(select_backend(bundle, "eager"), drafting=False), []
    step = planner._decoder._step
    run = step._run
    monkeypatch.setattr(step, "_run", lambda inputs: reads.append(inputs) or run(inputs))
    planner.plan(FRAMES[0])
    reads.clear()
    plan = planner.plan(FRAMES[1])
    language, tokens = planner._language, planner._decoder.tokens
    trajectory = tokens[tokens.index(language.answers[1].start.tokens[0]) :]
    decisions = [
        *language.answers[0].walk(planner._grounding),
        *language.answers[1].walk(trajectory),
    ]
    assert plan.passes == len(reads) == len(decisions)
    first_image_token = tokens.index(language.codec.vocabulary)
    assert int(reads[0][2]) == first_image_token
    assert (
        torch.cat([read[0] for read in reads]).tolist()
        == tokens[first_image_token:][: sum(len(read[0]) for read in reads)]
    )


def test_a_trajectory_draft_is_always_allowed(bundle):
    language, generator = bundle.load_model().language, random.Random(0)
    for _ in range(10):
        written = any_answer(language.answers[1], generator)[: generator.randrange(50, 150)]
        guess = drafts.TrajectoryDraft(language, np.full((8, 3), 1e4))(written)
        assert language.answers[1].allowed(guess) == []


def test_a_steady_plan_is_carried_forward_onto_itself():
    first, second = frames(2, period_s=0.5)
    times = np.arange(1, 9) / 2
    path = drafts.carried_forward(None, first.ego, times)
    previous = drafts.Plan(first.ego, times, path)
    np.testing.assert_allclose(drafts.carried_forward(previous, second.ego, times), path, atol=0.2)


def test_nan_is_an_error_and_does_not_outlive_its_frame(bundle, monkeypatch):
    planner = load_planner(bundle, "eager")
    expected, vision = planner.plan(FRAMES[0]).answer, planner._vision
    with monkeypatch.context() as patch:
        patch.setattr(planner, "_vision", lambda image: (vision(image)[0] * np.nan,))
        with pytest.raises(InferenceError, match="NaN"):
            planner.plan(FRAMES[0])
    assert planner.plan(FRAMES[0]).answer == expected
