"""WCog-VLA's second and third stages at once, on one pass of the language model."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from geocog.models.wcog.actions import action_of
from geocog_training.data.batches import Batch
from geocog_training.labels.game import with_action
from geocog_training.tasks.base import Metrics, only_where
from geocog_training.tasks.diffusion import Denoising
from geocog_training.tasks.perception import PERCEPTS
from geocog_training.tasks.vlm import Thought, Understanding


class Joint(Understanding, Denoising):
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
        return {
            at: with_action(thought, *action_of(speeds_mps[at], times_s, poses[at, 0]))
            for at, thought in thoughts.items()
        }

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
