"""WCog-VLA's fourth stage: DiffGRPO, with denoising as a policy of a few Gaussian steps."""

import copy
import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from geocog.logs.drive import Drive
from geocog.logs.navsim.submission import TIMES_S
from geocog.metrics.navsim import Scorer
from geocog.models.wcog.denoiser import Addt, Condition
from geocog.models.wcog.schedule import sampling_angles
from geocog.scene.errors import DriveError
from geocog.scene.poses import Floats, interpolate
from geocog_training.data.batches import Batch
from geocog_training.data.shards import Shard
from geocog_training.tasks.base import Metrics, mean_where
from geocog_training.tasks.diffusion import Denoising, repeated

# The least deviation of a step: when it is sampled, and when its probability is taken.
_SAMPLING_FLOOR, _SCORING_FLOOR = 0.04, 0.1


def _transition(
    policy: Addt, noisy: Tensor, angles: Tensor, given: Condition
) -> tuple[Tensor, Tensor]:
    """The mean and deviation of DDIM's step with an eta of one."""
    before, after = angles[:1], angles[1:]
    noise, _ = policy(noisy, before, given)
    deviation = after.sin() / before.sin() * (1 - (before.cos() / after.cos()) ** 2).sqrt()
    kept = (after.sin() ** 2 - deviation**2).clamp(min=0).sqrt()
    return after.cos() * (noisy - before.sin() * noise) / before.cos() + kept * noise, deviation


class Reinforcing(Denoising):
    def __init__(self, model: Any, stage: Any) -> None:
        super().__init__(model, stage)
        self.start = copy.deepcopy(model.denoiser).requires_grad_(False)
        self._drive = functools.lru_cache(4096)(self._open)

    @staticmethod
    def _open(shard: Shard) -> Drive:
        return shard.recipe.origin.drive(shard.recipe.scene.drive)

    def _pdms(self, batch: Batch, poses: Floats) -> Tensor:
        """Of `[batch, n, steps, 3]`. It is zero for all plans in a scene that cannot be scored."""
        times_s, scores = np.append(0.0, self.model.config.times_s), np.zeros(poses.shape[:2])
        for index, (item, record) in enumerate(zip(batch.items, batch.records, strict=True)):
            plans = [
                interpolate(TIMES_S, times_s, np.vstack([np.zeros(3), one])) for one in poses[index]
            ]
            try:
                if scene := self._drive(item.shard).traffic(int(record["stamp_ns"])):
                    scores[index] = Scorer(scene, 1).score(np.array(plans)).total
            except DriveError:
                continue
        return batch.put(scores, torch.float32)

    @torch.no_grad()
    def _chain(self, policy: Addt, batch: Batch, given: Condition, noise: Tensor) -> list[Tensor]:
        chain = [noise[:, 0]]
        for step, angles in enumerate(batch.put(sampling_angles(self.model.config.denoiser)), 1):
            mean, deviation = _transition(policy, chain[-1], angles, given)
            chain.append(mean + deviation.clamp(min=_SAMPLING_FLOOR) * noise[:, step])
        return chain

    def _log_chances(self, batch: Batch, chain: list[Tensor], given: Condition) -> Tensor:
        """`[chains, steps]`: a mean over the agents' numbers, up to a constant."""
        found = []
        for step, angles in enumerate(batch.put(sampling_angles(self.model.config.denoiser))):
            mean, deviation = _transition(self.model.denoiser, chain[step], angles, given)
            errors = (chain[step + 1] - mean) / deviation.clamp(min=_SCORING_FLOOR)
            found.append(-mean_where(errors.clamp(-4, 4) ** 2 / 2, given.live[..., None, None]))
        return torch.stack(found, dim=1)

    def forward(self, batch: Batch) -> Metrics:
        model, stage, (inputs, joint, known) = self.model, self.stage, self.inputs(batch)
        given, steps = model.denoiser.condition(*inputs), len(model.config.denoiser.timesteps)
        noise, grouped = (
            batch.normal(1, stage.group + 1, steps + 1, *joint.shape[1:]),
            repeated(given, stage.group),
        )
        # A group starts from one noise, so that its rewards differ by the policy's steps alone.
        noise[:, :, 0] = noise[:, :1, 0].clone()
        chain = self._chain(model.denoiser, batch, grouped, noise[:, 1:].flatten(0, 1))
        sampled = chain[-1].unflatten(0, (-1, stage.group))
        pdms = self._pdms(batch, self.poses(batch, sampled[:, :, 0]))
        sizes_m = batch.put(model.config.normalisation.others.std, torch.float32).view(-1, 3)[:, :2]
        gaps_m = ((sampled - joint[:, None])[:, :, 1:, :, :2].abs() * sizes_m).flatten(0, 1)
        others_m = mean_where(gaps_m, known[:, 1:, :, None].repeat_interleave(stage.group, dim=0))
        reward = pdms - stage.others_weight * others_m.view_as(pdms)
        advantage = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-3)
        # The noisiest step counts least.
        discounts = stage.discount ** torch.arange(steps - 1, -1, -1, device=batch.device)
        chances = self._log_chances(batch, chain, grouped).unflatten(0, (-1, stage.group))
        gain = (advantage[..., None] * discounts * chances).mean(dim=(1, 2))
        taught = self._chain(self.start, batch, self.start.condition(*inputs), noise[:, 0])
        cloning = -self._log_chances(batch, taught, given).mean(dim=1)
        metrics = {"loss": stage.cloning_weight * cloning - gain, "reward": reward.mean(dim=1)}
        if not torch.is_grad_enabled():
            metrics["pdms"] = self._pdms(batch, self.planned(batch, given))[:, 0]
        return metrics
