"""Multi-head attention whose keys and values can be computed once and used many times."""

from torch import Tensor, nn

from geocog.models.layers import attend


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)

    def forward(self, tokens: Tensor, memory: Tensor, seen: Tensor) -> Tensor:
        """`memory` is `key_value` of what is attended to, and `seen` `[batch, keys]` masks it."""
        query = self.query(tokens).unflatten(2, (self._heads, -1))
        key, value = memory.to(query).unflatten(2, (2, self._heads, -1)).unbind(2)
        return self.output(attend(query, key, value, seen))

    def among(self, tokens: Tensor, seen: Tensor) -> Tensor:
        return self(tokens, self.key_value(tokens), seen)
