"""Teacher forcing: token sequences, and the loss on the tokens that the model chooses."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import peft
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.grammar import Grammar, OpenDecision
from geocog.models.language import Language
from geocog.models.status import pose_values
from geocog.models.template import Level, Slot, Values, Words
from geocog.models.tokenizer import Ints
from geocog.scene.ego import DIRECTIONS
from geocog.scene.poses import Floats
from geocog_training.data.batches import Batch, Item
from geocog_training.tasks.base import Metrics, Task
from geocog_training.tasks.levels import settle, smooth_levels

_MOST_VQA_TOKENS = 512
# In bf16 a CPU compiles its products for each new shape, so lengths are rounded up to these.
_ROUND_TOKENS, _ROUND_PICKS = 16, 64


@dataclass
class Lesson:
    """`taught` has the index of each supervised token, its weight, and the tokens that it is chosen
    from, or None for all.
    """

    tokens: list[int]
    taught: list[tuple[int, float, Ints | None]] = field(default_factory=list)


def prompt_of(language: Language, record: Any) -> list[int]:
    return language.prompt_of(record["motion"], DIRECTIONS[record["command"]])


def read(
    model: Any, batch: Batch, sequences: Sequence[Sequence[int]], features: Tensor
) -> tuple[Tensor, Tensor]:
    """The tokens, padded at the end, and the language model's states."""
    longest = max(map(len, sequences))
    tokens = np.zeros((len(sequences), longest + -longest % _ROUND_TOKENS), np.int64)
    for row, sequence in zip(tokens, sequences, strict=True):
        row[: len(sequence)] = sequence
    positions, ids = batch.put([model.language.positions(row) for row in tokens]), batch.put(tokens)
    return ids, model.backbone.read(model.backbone.embed(ids, features), positions)


class LanguageTask(Task):
    """The loss is over the tokens that the grammar allows at each decision, which is the
    distribution that the decoder picks from. Forced tokens carry none.
    """

    levels: Tensor

    def __init__(self, model: Any, stage: Any) -> None:
        super().__init__(model, stage)
        self._language: Language = model.language
        # Users' text must stay text, even where it spells one of the model's marks.
        self._plain = Tokenizer.from_str(model.tokenizer.to_str())
        self._plain.encode_special_tokens = True
        choices, first = self._language.choices, model.tokenizer.token_to_id(Level.token(0))
        levels = np.where(choices >= first, choices - first, np.nan) if first else choices * np.nan
        self.register_buffer("levels", torch.tensor(levels).float(), persistent=False)
        self._allowed = functools.lru_cache(None)(
            lambda one: np.isin(choices, np.frombuffer(one, np.int64))
        )
        self._adapters = []
        if stage.lora and "language" in stage.train:
            text = model.backbone.text
            linears = [n for n, module in text.named_modules() if isinstance(module, nn.Linear)]
            config = peft.LoraConfig(
                r=stage.lora, lora_alpha=2 * stage.lora, target_modules=linears
            )
            self._adapters.append(peft.LoraModel(text, config, "default"))
            # Levels are new tokens, which have everything to learn.
            for table in (text.embed_tokens, model.backbone.output):
                table.requires_grad_(first is not None)
        self._smooth = []
        if first and stage.level_detail and "language" in stage.train:
            self._smooth = smooth_levels(model.backbone, first, stage.level_detail)

    def finish(self) -> Any:
        for table in self._smooth:
            settle(table)
        for adapter in self._adapters:
            adapter.merge_and_unload()
        return self.model

    def _words(self, text: str) -> list[int]:
        return list(self._plain.encode(text, add_special_tokens=False).ids)

    def teach(
        self, lesson: Lesson, grammar: Grammar, values: Values, weights: Sequence[float] = (1.0,)
    ) -> list[int]:
        """Add an answer, with each free text cut to what the grammar has room for.

        `weights` has one for each of its poses, or only one if it holds none.
        """
        codec, fitted = self._language.codec, dict(values)
        for part in grammar.template:
            if isinstance(part, Words):
                spaced = " " * bool(text := " ".join(values.get(part.name, "").split())) + text
                words = [t for t in codec.ids(spaced) if t in codec.words][: part.most - 1]
                fitted[part.name] = codec.text(words).replace("\ufffd", "")
        answer, start = codec.encode(grammar.template, fitted), len(lesson.tokens)
        for at, decision in grammar.walk(answer):
            if weight := weights[_pose_of(grammar, decision.role[0])]:
                options = None if isinstance(decision, OpenDecision) else decision.tokens
                lesson.taught.append((start + at, weight, options))
        lesson.tokens += answer
        return answer

    def teach_plan(self, lesson: Lesson, numbers: Floats) -> None:
        """Poses past the end of the drive are not known, and get no loss."""
        weights = self.stage.discount ** np.arange(len(numbers)) * np.isfinite(numbers[:, 0])
        values = pose_values(np.nan_to_num(numbers))
        self.teach(lesson, self._language.answers[-1], values, weights.tolist())

    def conversation(
        self, item: Item, images: Sequence[Slot], random: np.random.Generator
    ) -> Lesson:
        """One of the frame's questions, about the views that it has."""
        chat, codec, turns = self.model.backbone.chat, self._language.codec, item.note["turns"]
        question, answer = turns[random.integers(len(turns))]
        views = (part for slot in images for part in (chat.image_start, slot, chat.image_end))
        tokens = [token for part in (chat.user, *views) for token in codec.ids(part)]
        tokens += self._words(question)[:_MOST_VQA_TOKENS] + codec.ids(chat.assistant)
        # A turn ends with the mark that the assistant's opens with.
        said = self._words(" " + answer)[:_MOST_VQA_TOKENS] + codec.ids(chat.assistant)[:1]
        return Lesson(tokens + said, [(len(tokens) + at, 1.0, None) for at in range(len(said))])

    def answer_loss(
        self, batch: Batch, lessons: Sequence[Lesson], tokens: Tensor, states: Tensor
    ) -> Metrics:
        head, totals = self.model.backbone.output.weight, states.new_zeros(3, len(batch)).float()
        picks = [(row, *one) for row, lesson in enumerate(lessons) for one in lesson.taught]
        for closed in (True, False):
            if not (own := [pick for pick in picks if (pick[3] is not None) == closed]):
                continue
            own += [(*own[0][:2], 0.0, own[0][3])] * (-len(own) % _ROUND_PICKS)
            rows, places, weights, options = zip(*own, strict=True)
            row, place, weight = (
                batch.put(rows),
                batch.put(places),
                batch.put(weights, torch.float32),
            )
            before, target = states[row, place - 1], tokens[row, place]
            if closed:
                choices, allowed = (
                    batch.put(self._language.choices),
                    batch.put([self._allowed(one.tobytes()) for one in options]),
                )
                target, scores = (
                    torch.searchsorted(choices, target),
                    (before @ head[choices].T).float(),
                )
                scores = scores.masked_fill(~allowed, -1e4)
                loss = functional.cross_entropy(
                    scores, self._spread(target, allowed), reduction="none"
                )
            else:
                scores = (before @ head.T).float()
                loss = functional.cross_entropy(scores, target, reduction="none")
            right = scores.argmax(dim=1) == target
            totals = totals.index_add(1, row, torch.stack([loss * weight, right * weight, weight]))
        loss, accuracy = totals[:2] / totals[2].clamp(min=1e-6)
        return {"loss": loss, "answer": loss, "accuracy": accuracy}

    def _spread(self, target: Tensor, allowed: Tensor) -> Tensor:
        gaps = (self.levels - self.levels[target][:, None]) / self.stage.level_spread
        # Bounded, because the exponential of a large negative number takes a slow path.
        shares = torch.exp(-(gaps.nan_to_num(9).abs().clamp(max=9) ** 2) / 2) * allowed
        shares = shares.scatter(1, target[:, None], 1.0)
        return shares / shares.sum(dim=1, keepdim=True)


@functools.cache
def _pose_of(grammar: Grammar, part: object) -> int:
    """Which pose the decisions at or just after a part of the template belong to."""
    names = (
        getattr(p, "name", "") for p in grammar.template[part if isinstance(part, int) else 0 :]
    )
    return next((int(name[4:].partition(".")[0]) for name in names if name.startswith("pose")), 0)
