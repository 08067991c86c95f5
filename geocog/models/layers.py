"""Small layers that several networks use."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.config import Colour


class Normalise(nn.Module):
    """RGB bytes `[batch, h, w, 3]` to normalised `[batch, 3, h, w]`."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Colour, std: Colour) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images.float().permute(0, 3, 1, 2) - self.mean) / self.std


class Bicubic(nn.Module):
    """Resizes the last two axes by matrix products, since TensorRT has no cubic resize.

    With `antialias` it equals Pillow's filter, and without it torch's.
    """

    down: Tensor
    across: Tensor

    def __init__(self, source: tuple[int, int], target: tuple[int, int], antialias: bool) -> None:
        super().__init__()
        for name, old, new in zip(("down", "across"), source, target, strict=True):
            identity = torch.eye(old)[None, None]
            matrix = functional.interpolate(
                identity, (new, old), None, "bicubic", antialias=antialias
            )
            self.register_buffer(name, matrix[0, 0], persistent=False)

    def forward(self, planes: Tensor) -> Tensor:
        return (self.across @ (self.down @ planes.float()).mT).mT


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def attend(query: Tensor, key: Tensor, value: Tensor, seen: Tensor | None = None) -> Tensor:
    """From `[batch, tokens, heads, head_dim]` to `[batch, tokens, width]`.

    `seen` is `[batch, keys]`, and true for at least one key.
    """
    mask = None if seen is None else torch.where(seen, 0.0, -torch.inf)[:, None, None].to(query)
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    mixed = functional.scaled_dot_product_attention(query, key, value, mask)
    return mixed.transpose(1, 2).flatten(2)


def rotate(features: Tensor, angles: Tensor) -> Tensor:
    """Rotary embedding: turns channel `i` with channel `i + n` by `angles[..., i]`."""
    first, second = features.float().chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(features)


def grid_angles(places: Tensor, head_dim: int, base: float) -> Tensor:
    """Rows and columns `[n, 2]` to rotary angles `[n, 2, head_dim / 4]`."""
    return places[..., None] * base ** (-torch.arange(head_dim // 4) / (head_dim // 4))


def grid_places(rows: int, columns: int) -> Tensor:
    """`[rows * columns, 2]`, row by row."""
    return torch.cartesian_prod(torch.arange(rows), torch.arange(columns))


def merge_patches(patches: Tensor, side: int) -> Tensor:
    """`[batch, rows, columns, c]` to `[batch, blocks, side * side * c]`, all row by row."""
    _, rows, columns, channels = patches.shape
    blocks = patches.reshape(-1, rows // side, side, columns // side, side * channels)
    return blocks.transpose(2, 3).reshape(-1, rows * columns // side**2, side * side * channels)


def masked_mean(tokens: Tensor, live: Tensor) -> Tensor:
    """`[batch, 1, width]`, over the tokens that `live` `[batch, n]` marks."""
    total = torch.where(live[..., None], tokens.float(), 0).sum(dim=1, keepdim=True)
    return (total / live.float().sum(dim=1)[:, None, None]).to(tokens)
