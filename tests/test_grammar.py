import itertools
import random
import re

import numpy as np
import pytest

from geocog.models.geocot.text import CATEGORIES
from geocog.models.grammar import Grammar
from geocog.models.status import pose_values, poses_of
from geocog.models.template import Choice, Number, Slot, Text, Words
from geocog.models.tokenizer import Codec, Positions, tiny_tokenizer
from geocog.scene.errors import BundleError
from support import random_geocot

FRACTION, SIGNED = r"(0\.\d\d|1\.00)", r"[+-](0|[1-9]\d*)\.\d\d"
REGION = rf"({'|'.join(CATEGORIES)}|none) <{FRACTION}(, {FRACTION}){{3}}>"
POSE = rf"\({SIGNED}, {SIGNED}, {SIGNED}\)"
PAPER = rf" {REGION}(, {REGION}){{2}}<GEO_COT>\[PT, {POSE}(, {POSE}){{7}}\]"


@pytest.fixture(scope="module")
def codec():
    tokenizer = tiny_tokenizer(["go left go right"])
    return Codec(tokenizer, tokenizer.get_vocab_size())


def answers(step, before=()):
    if step.then is None:
        yield (*before, *step.tokens)
    for option in step.then.options.values() if step.then else ():
        yield from answers(option, (*before, *step.tokens))


def any_answer(grammar, generator):
    tokens = []
    while allowed := grammar.allowed(tokens):
        tokens.append(generator.choice(allowed))
    return tokens


@pytest.mark.parametrize("maximum", [0.5, 1.0, 3.1, 10.0, 12.3, 200.0])
def test_a_number_allows_exactly_its_range(codec, maximum):
    grammar = Grammar([Number(name="x", maximum=maximum, decimals=1), Text(text=";")], codec)
    tenths = range(round(10 * maximum) + 1)
    expected = [f"{sign}{n / 10:.1f};" for sign, n in itertools.product("+-", tenths)]
    found = list(answers(grammar.start))
    assert sorted(map(codec.text, found)) == sorted(expected)
    assert grammar.longest == max(map(len, found))


def test_every_path_is_the_papers_text_in_the_tokenizers_own_tokens():
    language, generator = random_geocot().language, random.Random(0)
    codec = language.codec
    for _ in range(20):
        parts = [any_answer(g, generator) for g in (language.answers[0], language.answers[1])]
        assert re.fullmatch(PAPER, codec.text(parts[0] + parts[1]))
        for part in parts:
            words = [token for token in part if token < codec.vocabulary]
            assert codec.tokenizer.encode(codec.text(part)).ids == words


@pytest.mark.parametrize(("grammar", "error_m"), [("text", 0.005), ("compact", 0.016)])
def test_a_motorway_trajectory_survives_being_written(grammar, error_m):
    language, generator = random_geocot(grammar=grammar).language, np.random.default_rng(0)
    for _ in range(20):
        poses = np.cumsum(generator.uniform((-1, -2, -0.3), (22, 2, 0.3), (8, 3)), axis=0)
        tokens = language.codec.encode(language.answers[1].template, pose_values(poses))
        assert language.answers[1].allowed(tokens) == []
        read = poses_of(language.codec.decode(language.answers[1].template, tokens), 8)
        np.testing.assert_allclose(read, poses, atol=error_m)
    if grammar == "compact":
        assert len(list(language.answers[1].walk(tokens))) == poses.size


def test_an_ambiguous_grammar_is_refused(codec):
    with pytest.raises(BundleError, match="ambiguous"):
        Grammar([Choice(name="way", options=("go", "go left"))], codec)


def test_multimodal_positions_count_rows_and_columns():
    positions = Positions([Slot(first=0, count=6, columns=3), Slot(first=6, count=1)], 100, True)
    assert positions(np.array([7, 8, *range(100, 106), 9, 106, 9])).T.tolist() == [
        [0, 1, 2, 2, 2, 2, 2, 2, 5, 6, 7],
        [0, 1, 2, 2, 2, 3, 3, 3, 5, 6, 7],
        [0, 1, 2, 3, 4, 2, 3, 4, 5, 6, 7],
    ]


def test_a_loose_number_may_drop_its_sign_and_last_decimal(codec):
    number = Number(name="x", maximum=0.1, loose=True)
    grammar = Grammar([Text(text="("), number, Text(text=")")], codec)
    digits = ["0", "1", "10", *(f"0{n}" for n in range(10))]
    expected = {f"({sign}0.{fraction})" for sign in ("+", "-", "") for fraction in digits}
    assert set(map(codec.text, answers(grammar.start))) == expected
    assert [number.write({"x": x}) for x in (0.014, -0.01, 0.016)] == ["0.0", "0.0", "+0.02"]


def test_free_text_is_bounded_and_cannot_forge_the_next_heading(codec):
    template = [
        Words(name="a", until="\n", most=200),
        Text(text="B:"),
        Words(name="b", until="\n", most=3),
    ]
    grammar, generator = Grammar(template, codec), random.Random(0)
    assert grammar.longest == 200 + 1 + 2 + 3 + 1
    for _ in range(20):
        tokens = any_answer(grammar, generator)
        values = codec.decode(template, tokens)
        assert codec.text(tokens) == f"{values['a']}\nB:{values['b']}\n"
        assert len(tokens) <= grammar.longest
        assert "\0" not in codec.text(tokens)
