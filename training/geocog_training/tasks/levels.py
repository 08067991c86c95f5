"""Keeps the embeddings of the compact grammar's levels a smooth function of the level.

Each level is seen rarely. Left to itself its row drifts, until it is no nearer to the next level's
than to a far one's, and the model reads its own speed through that noise.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from geocog.models.status import LEVELS


class _LowPass(nn.Module):
    waves: Tensor

    def __init__(self, first: int, detail: float) -> None:
        super().__init__()
        self._rows = first, first + LEVELS
        orders = torch.arange(1 + int((LEVELS - 1) / detail))
        waves = torch.cos((torch.arange(LEVELS)[:, None] + 0.5) * orders * torch.pi / LEVELS)
        self.register_buffer("waves", waves / waves.norm(dim=0), persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        with torch.autocast(table.device.type, enabled=False):
            smooth = self.waves @ (self.waves.T @ table[slice(*self._rows)].float())
        return table.slice_scatter(smooth.to(table), 0, *self._rows)


def smooth_levels(backbone: Any, first: int, detail: float) -> list[nn.Module]:
    """From row `first` on, without what varies within `detail` levels. Returns what to `settle`."""
    words, head = backbone.text.embed_tokens, backbone.output
    tables = [words, head] if head.weight is words.weight else [words]
    for table in tables:
        low_pass = _LowPass(first, detail).to(table.weight.device)
        parametrize.register_parametrization(table, "weight", low_pass)
    return tables


def settle(table: nn.Module) -> None:
    """Its smooth rows become its own."""
    parametrize.remove_parametrizations(table, "weight")
