"""The frozen geometry model, its projector, and the sampling of boxes from its map."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.backbones import Normalise
from geocog.models.config import GeometryConfig


class Geometry(nn.Module):
    """DINOv2: RGB bytes `[batch, h, w, 3]` to a feature map `[batch, rows, columns, channels]`."""

    places: Tensor

    def __init__(self, config: GeometryConfig, model: Any = None) -> None:
        super().__init__()
        self.size = (config.height, config.width)
        self.normalise = Normalise(config.mean, config.std)
        self.model = model or transformers.Dinov2Model(
            transformers.Dinov2Config.from_dict(config.architecture)
        )
        self.requires_grad_(False)
        self.channels = self.model.config.hidden_size
        self.grid = tuple(side // self.model.config.patch_size for side in self.size)
        # Resampled once: TensorRT has no cubic resize.
        tokens = torch.empty(1, 1 + self.grid[0] * self.grid[1], self.channels)
        places = self.model.embeddings.interpolate_pos_encoding(tokens, *self.size)
        self.register_buffer("places", places.clone())

    def forward(self, images: Tensor) -> Tensor:
        pixels = functional.interpolate(self.normalise(images), self.size, mode="bilinear")
        embeddings = self.model.embeddings
        patches = embeddings.patch_embeddings(pixels)
        hidden = torch.cat([embeddings.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        hidden = self.model.encoder(hidden + self.places.to(hidden.dtype)).last_hidden_state
        return self.model.layernorm(hidden)[:, 1:].unflatten(1, self.grid)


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
