"""WCog-VLA's third stage: the trajectory VAE, then ADDT."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from geocog.models.wcog import codes
from geocog.models.wcog.denoiser import Condition
from geocog.models.wcog.schedule import noise_angles, sampling_angles, starting_noise
from geocog.scene.ego import DIRECTIONS
from geocog.scene.poses import Floats
from geocog_training.data.batches import Batch
from geocog_training.tasks.base import Metrics, Task, mean_where, pose_numbers
from geocog_training.tasks.perception import PERCEPTS, matched_labels, split_percepts
from geocog_training.tasks.vlm import STATES, prompts


def _joint(model: Any, batch: Batch, futures: Any) -> tuple[Tensor, Tensor]:
    """Normalised `[batch, 1 + agents, steps, 3]`, zero where unknown, and which steps are known."""
    scales = model.config.normalisation
    both = (
        scales.ego.normalise(pose_numbers(model, batch))[:, None],
        scales.others.normalise(futures),
    )
    joint = batch.put(np.concatenate(both, axis=1), torch.float32)
    return joint.nan_to_num(), joint.isfinite().all(dim=3)


def repeated(given: Condition, times: int) -> Condition:
    *single, memories = given
    parts = [part.repeat_interleave(times, dim=0) for part in (*single, *memories)]
    return Condition(parts[0], parts[1], parts[2], parts[3], parts[4:])


class Autoencoding(Task):
    def forward(self, batch: Batch) -> Metrics:
        model, records, few = self.model, batch.records, self.model.config.agent_slot.count
        futures = np.where(records["categories"][..., None, None] >= 0, records["futures"], np.nan)
        joint, known = _joint(model, batch, futures[:, :few])
        noise = batch.normal(1, joint.shape[1], model.config.denoiser.latent)
        error, divergence = model.vae.losses(joint, live := known.any(dim=2), noise)
        rebuilt = mean_where(error, known)
        return {
            "loss": rebuilt + self.stage.kl_weight * mean_where(divergence, live),
            "error": rebuilt,
        }


class Denoising(Task):
    needs = STATES, PERCEPTS

    def prepare(self, batch: Batch) -> tuple[Tensor, ...] | None:
        """None until perception has run."""
        if PERCEPTS.name not in batch.tensors:
            return None
        model, config = self.model, self.model.config
        live, boxes, _ = split_percepts(PERCEPTS(model, batch))
        sequences, rows = prompts(model, batch, live)
        lengths = np.array([[len(one)] for one in sequences])
        seen = np.arange(model.language.longest_prompt) < lengths
        status = [
            codes.status(r["motion"], DIRECTIONS[r["command"]], config) for r in batch.records
        ]
        live = live & config.denoiser.joint
        labels = _joint(model, batch, matched_labels(batch, live, boxes)[1])
        with_ego = torch.nn.functional.pad(live, (1, 0), value=True)
        return *map(batch.put, (seen, rows, status)), with_ego, *labels

    def inputs(self, batch: Batch) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        """The arguments of `Addt.condition`, the labels, and which of their steps are known."""
        states = STATES(self.model, batch)
        prepared: Any = batch.prepared or self.prepare(batch)
        seen, rows, status, live, joint, known = (part.to(batch.device) for part in prepared)
        others = states.gather(1, rows[..., None].expand(-1, -1, states.shape[2]))
        return (states, seen, others, live, status), joint, known

    def poses(self, batch: Batch, ego: Tensor) -> Floats:
        """From normalised `[batch, n, steps, 3]`."""
        config = self.model.config
        numbers = config.normalisation.ego.restore(ego.detach().float().cpu().numpy())
        pairs = zip(numbers, batch.records["motion"][:, -4:-2], strict=True)
        return np.array([[config.decode(one, velocity) for one in own] for own, velocity in pairs])

    def planned(self, batch: Batch, given: Condition) -> Floats:
        """`[batch, 1, steps, 3]`, as the planner samples them."""
        config = self.model.config
        noise = starting_noise(0, given.live.shape[1], len(config.times_s))
        joint = batch.put(config.denoiser.temperature * noise).expand(len(batch), -1, -1, -1)
        for angles in batch.put(sampling_angles(config.denoiser)):
            joint = self.model.denoiser.step(joint, angles, given)
        return self.poses(batch, joint[:, :1])

    def forward(self, batch: Batch) -> Metrics:
        model, stage, (inputs, joint, known) = self.model, self.stage, self.inputs(batch)
        given, live, draws = model.denoiser.condition(*inputs), known.any(dim=2), stage.draws
        latents = model.vae.encode(joint, live)[0].float()
        steps = batch.put(
            [r.integers(model.config.denoiser.train_steps, size=draws) for r in batch.randoms(1)]
        )
        noise = batch.normal(2, draws, *joint.shape[1:]).flatten(0, 1)
        clean, latents = (part.repeat_interleave(draws, dim=0) for part in (joint, latents))
        losses = model.denoiser.losses(
            clean, repeated(given, draws), latents, noise, steps.flatten()
        )
        error, apart = (part.unflatten(0, (-1, draws)) for part in losses)
        if stage.objective == "velocity":
            signal = batch.put(np.cos(noise_angles(model.config.denoiser.train_steps)))[steps]
            error = error / signal[..., None, None] ** 2
        weights = known * batch.put(stage.horizon_discount ** np.arange(known.shape[2])).float()
        weights[:, 0] *= stage.ego_weight
        metrics = {
            "noise": mean_where(error, weights[:, None]),
            "alignment": mean_where(apart, live[:, None]),
        }
        if not torch.is_grad_enabled():
            gaps_m = np.linalg.norm(
                (self.planned(batch, given)[:, 0] - batch.records["poses"])[..., :2], axis=2
            )
            metrics["l2_m"] = batch.put(np.nanmean(gaps_m, axis=1), torch.float32)
        return metrics | {"loss": metrics["noise"] + stage.alignment_weight * metrics["alignment"]}
