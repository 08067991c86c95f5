"""Greedy decoding under a grammar, with a static cache and verified drafts."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from geocog.models.grammar import Decision, Grammar, Role
from geocog.models.tokenizer import Codec, Ints, Positions
from geocog.runtime.backends.base import Backend
from geocog.scene.errors import InferenceError
from geocog.scene.poses import Floats

# From the tokens written so far to a guess at the whole answer, which the grammar must allow.
Draft = Callable[[Sequence[int]], Sequence[int]]
# From the logits of a decision's options to the index of the one taken.
Chooser = Callable[[Floats], int]

_FIRST_HIT_RATE = 0.7
_HIT_RATE_GAIN = 0.2


def greedy(logits: Floats) -> int:
    return int(logits.argmax())


class Decoder:
    """One context of the language stage.

    A pass reads all tokens that the cache lacks, plus guesses at the next ones. Its logits settle
    each guessed decision up to the first wrong guess, and that one too. So a draft changes the
    number of passes, never the tokens.
    """

    def __init__(self, backend: Backend, codec: Codec, positions: Positions, choices: Ints) -> None:
        self._backend, self._codec = backend, codec
        self._positions, self._choices = positions, choices
        self._step = backend.stage("language")
        self.features = backend.zeros(self._step.spec.inputs["features"].shape)
        self.tokens: list[int] = []
        self.passes = 0
        self._cached = 0
        self._hit_rates: dict[tuple[Grammar, Role], float] = defaultdict(lambda: _FIRST_HIT_RATE)

    def reset(self) -> None:
        """Forget which guesses tend to hold."""
        self._hit_rates.clear()

    def start(self, prompt: Sequence[int]) -> None:
        """Begin a new context. The words that it opens with stay cached, if they are the same."""
        kept, limit = 0, min(self._cached, len(prompt) - 1)
        while kept < limit and prompt[kept] == self.tokens[kept] < self._codec.vocabulary:
            kept += 1
        self.tokens, self._cached, self.passes = list(prompt), kept, 0

    def generate(
        self, grammar: Grammar, draft: Draft | None = None, choose: Chooser = greedy
    ) -> list[int]:
        """Continue the context with one answer of `grammar`, and return it."""
        first = len(self.tokens)
        self.tokens += grammar.start.tokens
        decision = grammar.start.then
        while decision is not None:
            hints: dict[Role, int] = {}
            if draft is not None:
                guess = draft(self.tokens[first:])
                hints = {step.role: guess[at] for at, step in grammar.walk(guess)}
            guesses = self._guess(grammar, decision, hints)
            logits = self._read(guesses)
            verified = 0
            while decision is not None:
                scores = logits[verified, np.searchsorted(self._choices, decision.tokens)]
                token = int(decision.tokens[choose(scores)])
                key, hit = (grammar, decision.role), hints.get(decision.role) == token
                self._hit_rates[key] += _HIT_RATE_GAIN * (hit - self._hit_rates[key])
                self._cached = len(self.tokens)
                step = decision.options[token]
                self.tokens += step.tokens
                decision = step.then
                if verified == len(guesses) or guesses[verified] != token:
                    break
                verified += len(step.tokens)
        return self.tokens[first:]

    def _guess(self, grammar: Grammar, decision: Decision, hints: dict[Role, int]) -> list[int]:
        """Follow the hints for as long as the chance of saving a pass outweighs a longer one."""
        guesses: list[int] = []
        chance = 1.0
        while step := decision.options.get(hints.get(decision.role, -1)):
            chance *= self._hit_rates[grammar, decision.role]
            if step.then is None or chance < self._backend.token_cost * len(step.tokens):
                break
            guesses += step.tokens
            decision = step.then
        return guesses

    def _read(self, guesses: list[int]) -> Floats:
        """The logits after the context and after each of the guesses."""
        tokens = np.array(self.tokens + guesses, np.int64)
        positions = self._positions(tokens)
        blocks = []
        for start in range(self._cached, len(tokens), self._step.spec.max_tokens):
            new = slice(start, start + self._step.spec.max_tokens)
            inputs = tokens[new], positions[:, new].copy(), np.array([start], np.int64)
            block = self._step(*inputs, self.features)[0]
            blocks.append(self._backend.host(block[max(len(self.tokens) - 1 - start, 0) :]))
            self.passes += 1
        logits = np.concatenate(blocks)
        if not np.isfinite(logits).all():
            # NaN in the cache would outlive this frame, even where it is masked.
            self._step.clear()
            self._cached = 0
            raise InferenceError(f"the model gave NaN or infinity on {self._backend.name}")
        return logits
