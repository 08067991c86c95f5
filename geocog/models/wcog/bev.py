"""The BEVFormer encoder. A map is `[batch, y, x, width]`, centred on the rear axle."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.layers import grid_places, mlp
from geocog.models.wcog.config import PerceptionConfig
from geocog.models.wcog.deformable import DeformableAttention, Pattern, sample

_NEAR_PLANE_M = 0.3


class Sight(NamedTuple):
    """For each cell, the cameras that see most of its pillar.

    `cameras` is `[batch, cells, overlap]`. `places` adds `[heights, 2]`, in fractions of the
    view, and `shares` adds `[heights]`: zero if unseen, or one over the number of seeing cameras.
    """

    cameras: Tensor
    places: Tensor
    shares: Tensor


class Grid(nn.Module):
    """The geometry of the map. `centres` is `[cells, 2]`, as x and y in -1..1."""

    centres: Tensor
    pillars: Tensor

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__()
        self._config = config
        centres = (2 * grid_places(config.cells, config.cells).flip(1) + 1) / config.cells - 1
        pillars = torch.ones(len(centres), len(config.heights_m), 4)
        pillars[..., :2] = config.range_m * centres[:, None]
        pillars[..., 2] = torch.tensor(config.heights_m)
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("pillars", pillars.flatten(0, 1).T.contiguous(), persistent=False)

    def sight(self, projections: Tensor) -> Sight:
        """From `[batch, cameras, 3, 4]`. A missing camera's is zero, so that it sees nothing."""
        cameras, heights = projections.shape[1], len(self._config.heights_m)
        points = (projections @ self.pillars).unflatten(3, (-1, heights)).permute(0, 3, 1, 4, 2)
        places = points[..., :2] / points[..., 2:].clamp(min=_NEAR_PLANE_M)
        inside = (places - 0.5).abs().amax(dim=-1) < 0.5
        seen = (inside & (points[..., 2] > _NEAR_PLANE_M)).float()
        # The earlier camera wins a tie, on every back end.
        rank = seen.sum(dim=3) - torch.arange(cameras, device=seen.device) / cameras
        best = rank.topk(min(self._config.overlap, cameras), dim=2).indices
        seen = seen.gather(2, best[..., None].expand(-1, -1, -1, heights))
        places = places.gather(2, best[..., None, None].expand(-1, -1, -1, heights, 2))
        watchers = seen.amax(dim=3, keepdim=True).sum(dim=2, keepdim=True)
        return Sight(best, places, seen / watchers.clamp(min=1))

    def align(self, previous: Tensor, pose: Tensor) -> Tensor:
        """The `previous` map as seen from `pose` `[batch, 3]`, given in that map's frame."""
        (x, y), (cos, sin) = self.centres.T, (pose[:, 2:].cos(), pose[:, 2:].sin())
        turned = torch.stack([x * cos - y * sin, x * sin + y * cos], dim=2)
        points = (turned + pose[:, None, :2] / self._config.range_m)[:, None, :, None]
        return sample(previous, points, torch.ones_like(points[..., 0])).view(previous.shape)


def lift(features: Tensor, sight: Sight, offsets: Tensor, weights: Tensor) -> Tensor:
    """Camera features `[batch, cameras, rows, columns, width]` to cells `[batch, cells, width]`.

    `offsets` and `weights` are a `Pattern` with one point a height. The views are stacked into one
    plane, with empty rows between them, so that a cell costs only the cameras that see it.
    """
    _, cameras, rows, columns, _ = features.shape
    plane = functional.pad(features, (0, 0, 0, 0, 1, 1)).flatten(1, 2)
    places, offsets = sight.places[:, None], offsets[:, :, :, None]
    x = places[..., 0] + offsets[..., 0] / columns
    row = (places[..., 1] * rows + offsets[..., 1] + 1).clamp(0.5, rows + 1.5)
    y = (row / (rows + 2) + sight.cameras[:, None, :, :, None]) / cameras
    points = 2 * torch.stack([x.clamp(-1, 2), y], dim=-1).flatten(3, 4) - 1
    return sample(plane, points, (weights[:, :, :, None] * sight.shares[:, None]).flatten(3))


class _Layer(nn.Module):
    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__()
        width, heads = config.width, config.heads
        self.past = DeformableAttention(2 * width, width, heads, config.points)
        self.present = DeformableAttention(2 * width, width, heads, config.points)
        self.pattern = Pattern(width, heads, len(config.heights_m))
        self.value, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.mlp = mlp(width, 2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(
        self,
        cells: Tensor,
        where: Tensor,
        centres: Tensor,
        past: Tensor,
        views: Tensor,
        sight: Sight,
    ) -> Tensor:
        both = torch.cat([past.flatten(1, 2), cells + where], dim=2)
        temporal = self.past(both, centres, past) + self.present(
            both, centres, cells.view(past.shape)
        )
        cells = self.norms[0](cells + temporal / 2)
        spatial = lift(self.value(views), sight, *self.pattern(cells + where))
        cells = self.norms[1](cells + self.output(spatial))
        return self.norms[2](cells + self.mlp(cells))


class BevEncoder(nn.Module):
    def __init__(self, config: PerceptionConfig, cameras: int) -> None:
        super().__init__()
        width, self.grid = config.width, Grid(config)
        self.queries = nn.Parameter(torch.randn(config.cells**2, width))
        self.rows = nn.Parameter(torch.randn(config.cells, 1, width))
        self.columns = nn.Parameter(torch.randn(config.cells, width))
        self.cameras = nn.Parameter(0.02 * torch.randn(cameras, 1, 1, width))
        self.motion = mlp(4, width, width)
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.encoder_layers))

    def forward(
        self, views: Tensor, projections: Tensor, previous: Tensor, motion: Tensor
    ) -> Tensor:
        """`motion` is `[batch, 4]`: the pose in the `previous` map, and that map's age in seconds.

        An age of zero means that there is no previous map.
        """
        present = projections.abs().sum(dim=(2, 3))[..., None, None, None] > 0
        views = torch.where(present, views.to(self.cameras) + self.cameras, 0)
        cells = self.queries + self.motion(motion[:, None].to(self.queries))
        aligned = self.grid.align(previous, motion[:, :3]).to(cells)
        past = torch.where(motion[:, 3, None, None, None] > 0, aligned, cells.view(previous.shape))
        where, sight = (self.rows + self.columns).flatten(0, 1), self.grid.sight(projections)
        for layer in self.layers:
            cells = layer(cells, where, self.grid.centres[None], past, views, sight)
        return cells.view(previous.shape)
