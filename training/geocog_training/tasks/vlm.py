"""WCog-VLA's second stage: the language model and the world head."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geocog.models.tokenizer import Ints
from geocog.models.wcog.config import BOX_CODE
from geocog_training.data.batches import Batch
from geocog_training.tasks.base import (
    VISUAL,
    Feature,
    Metrics,
    mean_where,
    only_where,
    pose_numbers,
)
from geocog_training.tasks.language import LanguageTask, Lesson, prompt_of, read
from geocog_training.tasks.perception import PERCEPTS, Detection, matched_labels, split_percepts

Thought = dict[str, Any]


def prompts(model: Any, batch: Batch, live: Tensor) -> tuple[list[list[int]], Ints]:
    """Without what is absent, and where each one's agent tokens stand: `[batch, agents]`."""
    config, codec, found = model.config, model.language.codec, []
    rows, first = np.zeros(live.shape, np.int64), codec.ids(config.agent_slot)[0]
    for row, record, count in zip(rows, batch.records, live.sum(dim=1).tolist(), strict=True):
        present = [
            c.name for c, seen in zip(config.cameras, record["present"], strict=True) if seen
        ]
        absent = config.absent(codec, present, count)
        found.append([token for token in prompt_of(model.language, record) if token not in absent])
        row[:count] = np.flatnonzero(np.array(found[-1]) >= first)
    return found, rows


def _features(model: Any, batch: Batch) -> Tensor:
    _, codes, queries = split_percepts(PERCEPTS(model, batch))
    return torch.cat([VISUAL(model, batch), model.agent_tokens(queries, codes).float()], dim=1)


def _to_prompt(model: Any, states: Tensor) -> Tensor:
    """Padded or cut to the longest prompt."""
    return functional.pad(states, (0, 0, 0, model.language.longest_prompt - states.shape[1]))


def _states(model: Any, batch: Batch) -> Tensor:
    sequences, _ = prompts(model, batch, split_percepts(PERCEPTS(model, batch))[0])
    return _to_prompt(model, read(model, batch, sequences, _features(model, batch))[1])


STATES = Feature(
    "states", ("vision", "perception", "world", "language"), (VISUAL, PERCEPTS), _states
)


class Understanding(LanguageTask):
    """Where perception learns too, its own loss is added."""

    needs = VISUAL, PERCEPTS

    def __init__(self, model: Any, stage: Any) -> None:
        super().__init__(model, stage)
        self.detection = Detection(model) if "perception" in stage.train else None

    def thoughts(self, batch: Batch) -> dict[int, Thought]:
        """The Game-CoT of the samples that were drawn for it."""
        drawn = enumerate(batch.items)
        return {at: item.note["reasoning"] for at, item in drawn if item.kind == "reasoning"}

    def _teach_thought(self, lesson: Lesson, thought: Thought) -> None:
        """Its verdict runs from the payoff's last clause, which gives the action away, to that."""
        action = dict(zip(("speed", "course"), thought["action"].split(", "), strict=True))
        language = self.model.language
        self.teach(lesson, language.answers[0], thought | action)
        closed = [at for at, (*_, options) in enumerate(lesson.taught) if options is not None]
        clause = language.codec.ids(thought["payoff"].rpartition(";")[2])
        for at in range(max(closed[0] - len(clause) - 1, 0), closed[-1] + 1):
            place, weight, options = lesson.taught[at]
            lesson.taught[at] = place, weight * self.stage.verdict_weight, options

    def prepare(self, batch: Batch) -> Any:
        """With which agents are there, and where. None until perception has run."""
        if PERCEPTS.name not in batch.tensors:
            return None
        model, config = self.model, self.model.config
        live = split_percepts(PERCEPTS(model, batch))[0]
        live = live & batch.put([item.kind != "vqa" for item in batch.items])[:, None]
        (opened, rows), numbers, lessons = (
            prompts(model, batch, live),
            pose_numbers(model, batch),
            [],
        )
        thoughts = self.thoughts(batch)
        for index, (item, random) in enumerate(zip(batch.items, batch.randoms(1), strict=True)):
            if item.kind == "vqa":
                seen = zip(config.image_slots, batch.records[index]["present"], strict=True)
                lessons.append(
                    self.conversation(item, [slot for slot, there in seen if there], random)
                )
                continue
            lessons.append(lesson := Lesson(opened[index]))
            if index in thoughts:
                self._teach_thought(lesson, thoughts[index])
            self.teach_plan(lesson, numbers[index])
        return lessons, live, rows

    def lessons(self, batch: Batch) -> tuple[list[Lesson], Tensor, Tensor, Tensor]:
        """And the features that their slots stand for, which agents are there, and where."""
        features = _features(self.model, batch)
        prepared: Any = batch.prepared or self.prepare(batch)
        lessons, live, rows = prepared
        return lessons, features, live.to(batch.device), batch.put(rows)

    def forward(self, batch: Batch) -> Metrics:
        model, config, stage = self.model, self.model.config, self.stage
        lessons, features, live, rows = self.lessons(batch)
        codes = split_percepts(PERCEPTS(model, batch))[1]
        tokens, states = read(model, batch, [one.tokens for one in lessons], features)
        metrics = self.answer_loss(batch, lessons, tokens, states)
        batch.tensors[STATES.name] = _to_prompt(model, states)

        world = model.world(
            states.gather(1, rows[..., None].expand(-1, -1, states.shape[2]))
        ).float()
        boxes, futures = matched_labels(batch, live, codes)
        targets = {
            "boxes": (codes + world[..., :BOX_CODE], boxes, stage.box_weight),
            "futures": (
                world[..., BOX_CODE:],
                config.normalisation.others.normalise(futures),
                stage.future_weight,
            ),
        }
        for name, (found, labels, weight) in targets.items():
            truth = batch.put(labels, torch.float32).view_as(found)
            error = mean_where((found - truth.nan_to_num()).abs(), truth.isfinite())
            metrics[name] = only_where(error, truth.isfinite().flatten(1).any(dim=1))
            metrics["loss"] = metrics["loss"] + weight * error
        if self.detection:
            metrics["loss"] = metrics["loss"] + self.detection(model, batch)["loss"]
        return metrics
