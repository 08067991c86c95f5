"""The task of each stage."""

from typing import Any

import torch

from geocog_training.stages import Stage
from geocog_training.tasks import diffusion, geocot, joint, perception, pretrain, vlm
from geocog_training.tasks.base import Task


def create_task(model: Any, stage: Stage, seed: int) -> Task:
    """Heads and adapters of its own start from `seed`."""
    kinds: dict[str, type[Task]] = {
        "pretrain": pretrain.Pretraining,
        "grounding": geocot.Chain if "trajectory" in stage.kinds else geocot.Grounding,
        "chain": geocot.Chain,
        "perception": perception.Perceiving,
        "vlm": vlm.Understanding,
        "vae": diffusion.Autoencoding,
        "addt": diffusion.Denoising,
        "joint": joint.Joint,
    }
    if stage.task == "grpo":
        from geocog_training.tasks.grpo import Reinforcing  # It compiles the scorer.

        kinds["grpo"] = Reinforcing
    torch.manual_seed(seed)
    return kinds[stage.task](model, stage)
