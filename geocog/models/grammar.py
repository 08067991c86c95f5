"""A template compiled to a token automaton, so that only well-formed answers can be written."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from geocog.models.template import Choice, Level, Number, Part, Slot, Text
from geocog.models.tokenizer import Codec, Ints
from geocog.scene.errors import BundleError

Role = tuple[object, ...]


@dataclass(frozen=True, eq=False)
class Step:
    """Tokens that follow of necessity, and the next decision, or None at the end."""

    tokens: tuple[int, ...] = ()
    then: "Decision | None" = None

    def behind(self, *tokens: int) -> "Step":
        return Step((*tokens, *self.tokens), self.then)


@dataclass(frozen=True, eq=False)
class Decision:
    """A point where the model chooses. Each option's step starts with the chosen token.

    `role` is the same for, say, the first decimal of one number whatever digits precede it.
    """

    role: Role
    options: dict[int, Step] = field(repr=False)

    @functools.cached_property
    def tokens(self) -> Ints:
        return np.array(sorted(self.options), np.int64)


def _branch(role: Role, options: dict[int, Step]) -> Step:
    return next(iter(options.values())) if len(options) == 1 else Step((), Decision(role, options))


class Grammar:
    """`choices` are the tokens that any decision offers; `longest` bounds an answer's length."""

    def __init__(self, template: Sequence[Part], codec: Codec) -> None:
        self.template, self._codec = template, codec
        step, words = Step(), [""]
        # Backwards, so that each piece knows its continuation. All the words between two numbers
        # are tokenised together, as the tokenizer would do it.
        for index, part in reversed(list(enumerate(template))):
            if isinstance(part, Text | Choice):
                options = part.options if isinstance(part, Choice) else [part.text]
                words = [option + rest for option in options for rest in words]
                continue
            step, words = self._words((index, "after"), words, step), [""]
            if isinstance(part, Slot):
                step = step.behind(*codec.ids(part))
            elif isinstance(part, Level):
                tokens = [self._token(Level.token(level)) for level in range(part.count)]
                step = _branch((index,), {token: step.behind(token) for token in tokens})
            else:
                step, words = self._number(index, part, step), ["+", "-"] if part.signed else [""]
        self.start = self._words(("start",), words, step)
        self.choices, self.longest = self._survey()

    def _token(self, text: str) -> int:
        if len(tokens := self._codec.ids(text)) != 1:
            raise BundleError(f"the tokenizer has no single token for {text!r}")
        return tokens[0]

    def _words(self, role: Role, words: list[str], then: Step) -> Step:
        def trie(sequences: list[list[int]], prefix: tuple[int, ...]) -> Step:
            firsts = {sequence[0] for sequence in sequences if sequence}
            if not firsts:
                return then
            if not all(sequences):
                raise BundleError(f"the grammar is ambiguous: one of {words} starts another")
            tails = {first: [s[1:] for s in sequences if s[0] == first] for first in firsts}
            options = {f: trie(tail, (*prefix, f)).behind(f) for f, tail in tails.items()}
            return _branch((*role, *prefix), options)

        return trie([self._codec.ids(word) for word in words], ())

    def _number(self, index: int, number: Number, then: Step) -> Step:
        digits, point = [self._token(str(digit)) for digit in range(10)], self._token(".")
        top, top_fraction = f"{number.maximum:.{number.decimals}f}".split(".")

        @functools.cache
        def fraction(place: int, at_limit: bool) -> Step:
            if place == number.decimals:
                return then
            limit = int(top_fraction[place]) if at_limit else 9
            options = {
                digits[d]: fraction(place + 1, at_limit and d == limit).behind(digits[d])
                for d in range(limit + 1)
            }
            return _branch((index, "fraction", place), options)

        @functools.cache
        def whole(place: int, order: int, closed: bool) -> Step:
            """`order` compares the digits so far with the maximum's; `closed` follows a lone 0."""
            full = place == len(top)
            options = {point: fraction(0, full and order == 0).behind(point)} if place else {}
            for d in range(0 if full or closed else 10):
                now = order or int(np.sign(d - int(top[place])))
                if now <= 0 or place + 1 < len(top):
                    options[digits[d]] = whole(place + 1, now, place + d == 0).behind(digits[d])
            return _branch((index, "whole", place), options)

        return whole(0, 0, False)

    def _survey(self) -> tuple[set[int], int]:
        lengths: dict[Decision | None, int] = {None: 0}
        stack, choices = [self.start.then], set[int]()
        while stack:
            if (decision := stack[-1]) is None or decision in lengths:
                stack.pop()
                continue
            steps = decision.options.values()
            if unknown := {step.then for step in steps} - lengths.keys():
                stack += unknown
            else:
                lengths[decision] = max(len(step.tokens) + lengths[step.then] for step in steps)
                choices.update(decision.options)
        return choices, len(self.start.tokens) + lengths[self.start.then]

    def walk(self, tokens: Sequence[int]) -> Iterator[tuple[int, Decision]]:
        """The decisions along an answer, each with the index of the token that it chose."""
        at, decision = len(self.start.tokens), self.start.then
        while decision is not None and at < len(tokens):
            yield at, decision
            step = decision.options[tokens[at]]
            at, decision = at + len(step.tokens), step.then

    def allowed(self, tokens: Sequence[int]) -> list[int]:
        """What may follow the start of an answer: nothing once it is complete."""
        at, step = 0, self.start
        for at, decision in self.walk(tokens):
            step = decision.options[tokens[at]]
        if len(tokens) - at < len(step.tokens):
            return [step.tokens[len(tokens) - at]]
        return list(step.then.tokens.tolist()) if step.then else []
