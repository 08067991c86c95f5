"""Small models and drawn streets that many tests share."""

from pathlib import Path

import torch

from geocog.models.designs import SIZES
from geocog.models.factory import create_geocot
from geocog.scene.synthetic import synthetic_events, synthetic_observations

ROOT = Path(__file__).parent.parent
NANO = SIZES["nano"]


@torch.no_grad()
def liven(model):
    """Fresh weights are so small that an answer would hardly depend on its context."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2 and "embed" not in name:
            parameter *= 3
    return model


def random_geocot(seed=0, **changes):
    torch.manual_seed(seed)
    return liven(create_geocot(NANO.model_copy(update=changes)))


def street(frames, cameras=(NANO.camera,), **options):
    return synthetic_events(cameras, frames, **options)


def frames(count, cameras=(NANO.camera,), **options):
    return synthetic_observations(cameras, count, **options)
