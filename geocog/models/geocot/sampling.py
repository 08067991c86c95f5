"""The projector of the geometry map, and the sampling of boxes from it."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Projector(nn.Module):
    """To the language model's width. The names are those of the released checkpoint."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.input_norm = nn.LayerNorm(channels)
        self.fc1 = nn.Linear(channels, width)
        self.fc2 = nn.Linear(width, width)
        self.output_norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.output_norm(self.fc2(functional.gelu(self.fc1(self.input_norm(features)))))


def sample_boxes(features: Tensor, boxes: Tensor, grid: int) -> Tensor:
    """A `grid` by `grid` lattice in each box, edges included, sampled bilinearly.

    From `[batch, rows, columns, width]` and `[batch, boxes, 4]` in 0..1 to
    `[batch, boxes * grid * grid, width]`, box by box and row by row.
    """
    steps = torch.arange(grid, device=boxes.device) / (grid - 1)
    lattice = torch.stack([steps.repeat(grid), steps[:, None].expand(-1, grid).flatten()], dim=1)
    low, high = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    points = 2 * (low + (high - low) * lattice) - 1
    sampled = functional.grid_sample(
        features.permute(0, 3, 1, 2).float(), points, align_corners=True
    )
    return sampled.flatten(2).transpose(1, 2)
