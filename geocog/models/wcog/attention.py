"""Multi-head attention whose keys and values can be computed once and used many times."""

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)

    def remember(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Keys `[batch, heads, head_dim, n]` and values `[batch, heads, n, head_dim]`, laid out as
        the products need them, so that using them copies nothing.
        """
        keys, values = self.key_value(tokens).unflatten(2, (2, self._heads, -1)).unbind(2)
        return keys.permute(0, 2, 3, 1) * keys.shape[3] ** -0.5, values.transpose(1, 2)

    def forward(self, tokens: Tensor, keys: Tensor, values: Tensor, seen: Tensor) -> Tensor:
        """`seen` `[batch, n]` masks what is remembered, and is true at least once."""
        queries = self.query(tokens).unflatten(2, (self._heads, -1)).transpose(1, 2)
        mask = torch.where(seen, 0.0, -torch.inf)[:, None, None].to(queries)
        weights = (queries @ keys.to(queries) + mask).softmax(dim=3)
        return self.output((weights @ values.to(queries)).transpose(1, 2).flatten(2))

    def among(self, tokens: Tensor, seen: Tensor) -> Tensor:
        return self(tokens, *self.remember(tokens), seen)
