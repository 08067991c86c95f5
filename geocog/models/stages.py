"""Stages: the pure pieces of a model that a back end turns into callables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from geocog.models.attention import CachedAttention
from geocog.models.backbones import Backbone
from geocog.models.tokenizer import Ints, Positions


@dataclass(frozen=True)
class Stage:
    """A module from example `inputs` to a tuple of tensors. Floats in and out are float32.

    The inputs named in `per_token` have a last axis of 1 to `max_tokens`, and so has the first
    axis of each output. A stage with a `cache_shape` takes `start` and, last, the cache, and also
    returns what to write there. `quantise` is False where int8 gains nothing.
    """

    module: nn.Module
    inputs: dict[str, Tensor]
    per_token: tuple[str, ...] = ()
    max_tokens: int = 0
    cache_shape: tuple[int, ...] = field(default=())
    quantise: bool = True


class Call(nn.Module):
    """A function of `parts`, as a module that owns them."""

    def __init__(self, function: Callable[..., Tensor | tuple[Tensor, ...]], *parts: nn.Module):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.function(*inputs)
        return tuple(out.float() for out in (outputs if isinstance(outputs, tuple) else [outputs]))


class LanguageStep(nn.Module):
    """Tokens `[n]` behind `start` cached ones, to the logits `[n, choices]` after each."""

    head: Tensor

    def __init__(self, backbone: Backbone, choices: Ints) -> None:
        super().__init__()
        self.backbone = backbone
        self.attention = CachedAttention
        head = backbone.head(torch.from_numpy(choices)).detach().float().T.contiguous()
        self.register_buffer("head", head)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        start: Tensor,
        features: Tensor,
        cache: Tensor | Sequence[Tensor],
    ) -> tuple[Tensor, ...]:
        attention = self.attention(cache, start, tokens.shape[0])
        embeddings = self.backbone.embed(tokens[None], features[None])
        hidden = self.backbone.read(embeddings, positions[:, None], attention)[0]
        return (hidden.float() @ self.head, *attention.outputs())


def language_stage(
    backbone: Backbone, choices: Ints, positions: Positions, max_tokens: int, capacity: int
) -> Stage:
    inputs = {
        "tokens": torch.zeros(5, dtype=torch.int64),
        "positions": torch.zeros(positions.axes, 5, dtype=torch.int64),
        "start": torch.zeros(1, dtype=torch.int64),
        "features": torch.zeros(positions.features, backbone.config.width),
    }
    # One row more, where a back end that pads its passes can put what overflows.
    cache_shape = backbone.cache_shape(capacity + 1)
    step = LanguageStep(backbone, choices)
    return Stage(step, inputs, ("tokens", "positions"), max_tokens, cache_shape)


def place(model: nn.Module, device: str, dtype: torch.dtype) -> None:
    """Move a model and cast its parameters. Buffers, such as rotary frequencies, stay wide."""
    for parameter in model.parameters():
        parameter.data = parameter.data.to(device, dtype)
    model.to(device)
