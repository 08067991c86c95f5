"""Attention over a static key-value cache, plugged into `transformers`' own decoder layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

IMPLEMENTATION = "geocog"


class CachedAttention:
    """One pass of `n` new tokens behind `start` cached ones, in operators that any runtime has.

    `cache[2 * layer]` and the next are keys and values `[heads, capacity, head_dim]`. They are
    only read; `written` collects what the pass adds, because TensorRT 10 cannot write in place.
    """

    def __init__(self, cache: Tensor | Sequence[Tensor], start: Tensor, n: int) -> None:
        self.cache, self.start, self.n = cache, start, n
        self.written: list[Tensor] = []
        self._mask: Tensor | None = None

    def mask(self, like: Tensor) -> Tensor:
        """Additive, `[n, capacity + n]`."""
        if self._mask is None:
            old = torch.arange(self.cache[0].shape[1], device=like.device) < self.start
            new = torch.arange(self.n, device=like.device)
            seen = torch.cat([old.expand(self.n, -1), new[None] <= new[:, None]], dim=1)
            self._mask = torch.where(seen, 0.0, -torch.inf).to(like.dtype)
        return self._mask

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        """From `[1, heads, n, head_dim]` to `[1, n, heads, head_dim]`."""
        old_keys, old_values = self.cache[2 * layer], self.cache[2 * layer + 1]
        heads, capacity, head_dim = old_keys.shape
        self.written += [key[0], value[0]]
        # Query heads that share a key head go in as extra rows, so the cache is never copied.
        rows = (query * scale).reshape(heads, -1, head_dim)
        scores = torch.cat([rows @ old_keys.transpose(1, 2), rows @ key[0].transpose(1, 2)], dim=2)
        masked = scores.view(heads, -1, self.n, capacity + self.n) + self.mask(scores)
        weights = masked.softmax(dim=-1).view(heads, -1, capacity + self.n)
        mixed = weights[..., :capacity] @ old_values + weights[..., capacity:] @ value[0]
        return mixed.view(1, -1, self.n, head_dim).transpose(1, 2)

    def outputs(self) -> tuple[Tensor, ...]:
        """The new keys and values, `[2 * layers, heads, n, head_dim]`."""
        return (torch.stack(self.written),)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    cached_attention: CachedAttention | None = None,
    **options: Any,
) -> tuple[Tensor, Tensor | None]:
    if cached_attention is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    return cached_attention(module.layer_idx, query, key, value, options["scaling"]), None


AttentionInterface.register(IMPLEMENTATION, _attend)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)
