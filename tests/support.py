"""Small models and drawn streets that many tests share."""

from pathlib import Path

import torch

from geocog.models.designs import GEOCOT_SIZES, WCOG_SIZES
from geocog.models.factory import create_geocot, create_wcog
from geocog.scene.synthetic import synthetic_events, synthetic_observations

ROOT = Path(__file__).parent.parent
NANO, WCOG_NANO = GEOCOT_SIZES["nano"], WCOG_SIZES["nano"]


@torch.no_grad()
def liven(model):
    """Fresh weights are so small that an answer would hardly depend on its context.

    Layers that start at zero would hide whatever lies behind them.
    """
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2 and not parameter.any():
            parameter.normal_(std=0.5 * parameter.shape[1] ** -0.5)
        elif (
            parameter.ndim == 2 and name.startswith(("backbone", "geometr")) and "embed" not in name
        ):
            parameter *= 3
    return model


def random_geocot(seed=0, **changes):
    torch.manual_seed(seed)
    return liven(create_geocot(NANO.model_copy(update=changes)))


def random_wcog(seed=0, **changes):
    torch.manual_seed(seed)
    return liven(create_wcog(WCOG_NANO.model_copy(update=changes)))


def street(frames, cameras=(NANO.camera,), **options):
    return synthetic_events(cameras, frames, **options)


def frames(count, cameras=(NANO.camera,), **options):
    return synthetic_observations(cameras, count, **options)
