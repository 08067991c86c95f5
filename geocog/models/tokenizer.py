"""Templates to and from token ids."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from geocog.models.template import Part, Slot, Values, parse, render

Ints = NDArray[np.int64]

# Qwen and SmolLM never merge a digit with its neighbours, so text can be tokenised piece by piece.
_PIECES = re.compile(r"(<level\d+>)|(?<=\d)")
# A NUL would cut a ROS string short, and an escape would act on a terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def tiny_tokenizer(texts: Iterable[str], size: int = 512) -> Tokenizer:
    """A byte-level BPE tokenizer that can write any text and writes `texts` briefly."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


class Codec:
    """An id from `vocabulary` upwards stands for row `id - vocabulary` of the feature table."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: int) -> None:
        self.tokenizer = tokenizer
        self.vocabulary = vocabulary
        self._piece = functools.lru_cache(4096)(self._tokenise)

    def _tokenise(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def ids(self, item: str | Slot) -> list[int]:
        if isinstance(item, Slot):
            return [self.vocabulary + item.first + row for row in range(item.count)]
        return [token for piece in _PIECES.split(item) if piece for token in self._piece(piece)]

    def encode(self, template: Sequence[Part], values: Values) -> list[int]:
        return [token for item in render(template, values) for token in self.ids(item)]

    @functools.cached_property
    def words(self) -> dict[int, str]:
        """The text of each token that is neither a mark nor holds a control character."""
        marks = self.tokenizer.get_added_tokens_decoder()
        ids = [token for token in range(self.tokenizer.get_vocab_size()) if token not in marks]
        texts = zip(ids, self.tokenizer.decode_batch([[token] for token in ids]), strict=True)
        return {token: text for token, text in texts if not _CONTROL.search(text)}

    def text(self, tokens: Iterable[int]) -> str:
        words = [token for token in tokens if token < self.vocabulary]
        return str(self.tokenizer.decode(words, skip_special_tokens=False))

    def decode(self, template: Sequence[Part], tokens: Iterable[int]) -> dict[str, Any]:
        return parse(template, self.text(tokens))


class Positions:
    """Rotary positions of a token sequence.

    With `multimodal`, an image's tokens share one time and count its rows and columns, and the
    text after it resumes past the larger of the two.
    """

    def __init__(self, slots: Sequence[Slot], vocabulary: int, multimodal: bool) -> None:
        self.axes = 3 if multimodal else 1
        self.features = max(slot.rows.stop for slot in slots)
        self._vocabulary = vocabulary
        # The last entry serves every ordinary token.
        self._offset = np.zeros((self.axes, self.features + 1), np.int64)
        self._advance = np.ones(self.features + 1, np.int64)
        for slot in slots:
            if multimodal and slot.columns:
                self._offset[1:, slot.rows] = np.divmod(np.arange(slot.count), slot.columns)
                self._advance[slot.rows] = 0
                self._advance[slot.rows.stop - 1] = self._offset[:, slot.rows].max() + 1

    def __call__(self, tokens: Ints) -> Ints:
        """`[n, axes]` for a sequence from its start."""
        entry = np.maximum(tokens - self._vocabulary, -1)
        advance = self._advance[entry]
        return np.ascontiguousarray((np.cumsum(advance) - advance + self._offset[:, entry]).T)
