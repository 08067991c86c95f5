"""A template compiled to a token automaton, so that only well-formed answers can be written."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from geocog.models.template import Choice, Level, Number, Part, Slot, Text, Words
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

    def take(self, token: int) -> Step:
        return self.options[token]

    def offers(self, token: int) -> bool:
        return token in self.options


@dataclass(frozen=True, eq=False)
class OpenDecision(Decision):
    """Within free text: `options` end it, and any other of `offered` is followed by `onward`."""

    offered: Ints = field(repr=False)
    onward: Step = field(repr=False)

    @functools.cached_property
    def tokens(self) -> Ints:
        return self.offered

    def take(self, token: int) -> Step:
        return self.options.get(token) or self.onward.behind(token)

    def offers(self, token: int) -> bool:
        return token in self.offered


def _branch(role: Role, options: dict[int, Step]) -> Step:
    return next(iter(options.values())) if len(options) == 1 else Step((), Decision(role, options))


def _or_else(options: dict[int, Step], then: Step) -> dict[int, Step]:
    """`options`, or going straight on with `then`."""
    others = {then.tokens[0]: then} if then.tokens else then.then.options if then.then else {}
    if not others or others.keys() & options.keys():
        raise BundleError("the grammar is ambiguous: one of its answers starts another")
    return options | others


class Grammar:
    """`longest` bounds an answer's length. `choices` are the tokens that decisions offer outside
    free text, and `open` tells whether there is any of that.
    """

    def __init__(self, template: Sequence[Part], codec: Codec) -> None:
        self.template, self._codec = template, codec
        self.open = any(isinstance(part, Words) for part in template)
        step, words = Step(), [""]
        # Backwards, so that each piece knows its continuation. All the words between two numbers
        # are tokenised together, as the tokenizer would do it.
        for index, part in reversed(list(enumerate(template))):
            if isinstance(part, Text | Choice):
                options = part.texts if isinstance(part, Choice) else [part.text]
                words = [option + rest for option in options for rest in words]
                continue
            step, words = self._words((index, "after"), words, step), [""]
            if isinstance(part, Slot):
                step = step.behind(*codec.ids(part))
            elif isinstance(part, Level):
                tokens = [self._token(Level.token(level)) for level in range(part.count)]
                step = _branch((index,), {token: step.behind(token) for token in tokens})
            elif isinstance(part, Words):
                step = self._free_text(index, part, step)
            else:
                step = self._number(index, part, step)
                words = ["+", "-"] * part.signed + [""] * (part.loose or not part.signed)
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
            tails = {first: [s[1:] for s in sequences if s[:1] == [first]] for first in firsts}
            options = {f: trie(tail, (*prefix, f)).behind(f) for f, tail in tails.items()}
            return _branch((*role, *prefix), options if all(sequences) else _or_else(options, then))

        return trie([self._codec.ids(word) for word in words], ())

    def _free_text(self, index: int, part: Words, then: Step) -> Step:
        until, inside, endings = self._token(part.until), [], []
        for token, text in self._codec.words.items():
            if part.until not in text:
                inside.append(token)
            elif text.index(part.until) == len(text) - len(part.until):
                endings.append(token)
        options = {token: then.behind(token) for token in (until, *endings)}
        offered, step = np.array(sorted({*inside, *options}), np.int64), options[until]
        for place in reversed(range(part.most)):
            step = Step((), OpenDecision((index, "word", place), options, offered, step))
        return step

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
            if number.loose and 0 < place == number.decimals - 1:
                options = _or_else(options, then)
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
            steps = list(decision.options.values())
            if isinstance(decision, OpenDecision):
                steps = [steps[0], decision.take(-1)]
            if unknown := {step.then for step in steps} - lengths.keys():
                stack += unknown
            else:
                lengths[decision] = max(len(step.tokens) + lengths[step.then] for step in steps)
                choices.update(() if isinstance(decision, OpenDecision) else decision.options)
        return choices, len(self.start.tokens) + lengths[self.start.then]

    def walk(self, tokens: Sequence[int]) -> Iterator[tuple[int, Decision]]:
        """The decisions along an answer, each with the index of the token that it chose."""
        at, decision = len(self.start.tokens), self.start.then
        while decision is not None and at < len(tokens):
            yield at, decision
            step = decision.take(tokens[at])
            at, decision = at + len(step.tokens), step.then

    def allowed(self, tokens: Sequence[int]) -> list[int]:
        """What may follow the start of an answer: nothing once it is complete."""
        at, step = 0, self.start
        for at, decision in self.walk(tokens):
            step = decision.take(tokens[at])
        if len(tokens) - at < len(step.tokens):
            return [step.tokens[len(tokens) - at]]
        return list(step.then.tokens.tolist()) if step.then else []
