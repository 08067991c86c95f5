"""Deformable attention in plain operators: each query reads a few points near its place."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def sample(planes: Tensor, points: Tensor, weights: Tensor) -> Tensor:
    """Weighted bilinear samples, zero outside the plane: `[batch, queries, channels]`.

    `planes` is `[batch, rows, columns, channels]`, `points` is `[batch, heads, queries, n, 2]` as
    x and y in -1..1, and `weights` is `[batch, heads, queries, n]`.
    """
    batch, heads, queries, _ = weights.shape
    split = planes.permute(0, 3, 1, 2).reshape(batch * heads, -1, *planes.shape[1:3])
    # In fp16, a point would be off by a good part of a cell.
    found = functional.grid_sample(split.float(), points.flatten(0, 1), align_corners=False)
    mixed = (found * weights.flatten(0, 1)[:, None]).sum(dim=3)
    return mixed.view(batch, -1, queries).mT.to(planes)


class Pattern(nn.Module):
    """Where a query looks: offsets `[batch, heads, queries, points, 2]` in cells, and weights."""

    def __init__(self, width: int, heads: int, points: int) -> None:
        super().__init__()
        self._shape = heads, points, 3
        self.linear = nn.Linear(width, heads * points * 3)
        # At first each head looks its own way, and weighs its points alike.
        angles = torch.arange(heads)[:, None] * (2 * math.pi / heads)
        reach = torch.arange(points) / max(points - 1, 1)
        start = torch.stack([reach * angles.cos(), reach * angles.sin(), 0 * reach * angles], -1)
        nn.init.zeros_(self.linear.weight)
        self.linear.bias.data.copy_(start.flatten())

    def forward(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        pattern = self.linear(queries).float().unflatten(2, self._shape).transpose(1, 2)
        return pattern[..., :2], pattern[..., 2].softmax(dim=-1)


class DeformableAttention(nn.Module):
    """Queries `[batch, n, query_width]` at `places` `[batch, n, 2]` read a square plane."""

    def __init__(self, query_width: int, width: int, heads: int, points: int) -> None:
        super().__init__()
        self.pattern = Pattern(query_width, heads, points)
        self.value, self.output = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, queries: Tensor, places: Tensor, plane: Tensor) -> Tensor:
        offsets, weights = self.pattern(queries)
        points = places[:, None, :, None] + offsets * (2 / plane.shape[1])
        return self.output(sample(self.value(plane), points, weights))
