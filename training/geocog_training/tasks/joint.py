"""WCog-VLA's second and third stages at once, on one pass of the language model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from geocog.models.wcog.actions import action_of, gist_of
from geocog_training.data.batches import Batch
from geocog_training.labels.game import with_action
from geocog_training.tasks.base import Metrics, mean_where, only_where
from geocog_training.tasks.diffusion import Denoising
from geocog_training.tasks.language import Lesson
from geocog_training.tasks.perception import PERCEPTS
from geocog_training.tasks.vlm import Thought, Understanding

_GIST = "gist"
# Most wrong actions have the wrong change of speed.
_GIST_WEIGHTS = 1.0, 0.3, 0.3, 0.3


class Joint(Understanding, Denoising):
    def __init__(self, model: Any, stage: Any) -> None:
        super().__init__(model, stage)
        if stage.gist_weight:
            self.gist = nn.Linear(model.config.backbone.width, len(_GIST_WEIGHTS))
            for parameter in self.gist.parameters():
                nn.init.zeros_(parameter)

    def thoughts(self, batch: Batch) -> dict[int, Thought]:
        thoughts = super().thoughts(batch)
        if not (thoughts and self.stage.own_actions):
            return thoughts
        # Without its graph, and so neither in the batch nor in autocast's cache of weights.
        with torch.no_grad():
            apart = replace(
                batch, tensors=dict(batch.tensors), prepared=Denoising.prepare(self, batch)
            )
            poses = self.planned(apart, self.model.denoiser.condition(*self.inputs(apart)[0]))
        torch.clear_autocast_cache()
        times_s, speeds_mps = np.array(self.model.config.times_s), batch.records["ego"][:, 4]
        plans = [(speed, times_s, own[0]) for speed, own in zip(speeds_mps, poses, strict=True)]
        batch.tensors[_GIST] = batch.put([gist_of(*plan) for plan in plans], torch.float32)
        return {at: with_action(one, *action_of(*plans[at])) for at, one in thoughts.items()}

    def answer_loss(
        self, batch: Batch, lessons: Sequence[Lesson], tokens: Tensor, states: Tensor
    ) -> Metrics:
        metrics = super().answer_loss(batch, lessons, tokens, states)
        thinking = batch.put([item.kind == "reasoning" for item in batch.items])
        loss = metrics["loss"] * torch.where(thinking, self.stage.reasoning_weight, 1.0)
        if self.stage.gist_weight and thinking.any():
            weights = np.zeros(tokens.shape, np.float32)
            for own, lesson in zip(weights, lessons, strict=True):
                for place, weight, _ in lesson.taught:
                    own[place - 1] = weight
            gaps = (self.gist(states).float() - batch.tensors[_GIST][:, None]).abs()
            error = mean_where((gaps * gaps.new_tensor(_GIST_WEIGHTS)).sum(2), batch.put(weights))
            metrics[_GIST] = only_where(error, thinking)
            loss = loss + self.stage.gist_weight * error * thinking
        return metrics | {"loss": loss}

    def _both(self, batch: Batch) -> tuple[Any, Any]:
        return Understanding.prepare(self, batch), Denoising.prepare(self, batch)

    def prepare(self, batch: Batch) -> Any:
        """A loader has no present weights to plan with."""
        ready = PERCEPTS.name in batch.tensors and not self.stage.own_actions
        return self._both(batch) if ready else None

    def forward(self, batch: Batch) -> Metrics:
        PERCEPTS(self.model, batch)
        words, noise = batch.prepared or self._both(batch)
        # The first leaves its states in the batch's tensors, which the two share.
        metrics = Understanding.forward(self, replace(batch, prepared=words))
        found = Denoising.forward(self, replace(batch, prepared=noise))
        planning = batch.put([item.kind != "vqa" for item in batch.items])
        loss = metrics["loss"] + self.stage.diffusion_weight * found["loss"] * planning
        return metrics | {k: only_where(v, planning) for k, v in found.items()} | {"loss": loss}
