"""The interface of a vision-language model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from geocog.models.attention import IMPLEMENTATION, CachedAttention
from geocog.models.config import BackboneConfig, Colour
from geocog.models.layers import Normalise
from geocog.models.template import Slot
from geocog.scene.errors import ConfigError
from geocog.scene.views import VirtualCamera


@dataclass(frozen=True)
class Chat:
    """The marks around a user's turn and an image, and which of them are single tokens."""

    user: str
    image_start: str
    image_end: str
    assistant: str
    special: tuple[str, ...]


class Backbone(nn.Module, ABC):
    """A vision tower for images the size of `camera`'s, its connector and a language model.

    The tower gives a `grid` of patches of `channels`; `merge` by `merge` of them make one token.
    """

    upstream: ClassVar[str]
    chat: ClassVar[Chat]
    mean: ClassVar[Colour]
    std: ClassVar[Colour]
    multimodal_positions: ClassVar[bool] = False

    def __init__(self, config: BackboneConfig, model: Any, camera: VirtualCamera) -> None:
        super().__init__()
        self.config = config
        self.normalise = Normalise(config.mean, config.std)
        self.model = model
        self.text.set_attn_implementation(IMPLEMENTATION)
        # Dynamic scaling starts far beyond any context here, and its test cannot be compiled.
        if self.text.rotary_emb.rope_type == "dynamic":
            self.text.rotary_emb.rope_type = "default"
        patch_px, self.merge = self._patching()
        if camera.width % (side := patch_px * self.merge) or camera.height % side:
            raise ConfigError(f"this backbone needs a camera whose sides are multiples of {side}")
        self.grid = camera.height // patch_px, camera.width // patch_px
        self.channels: int = model.config.vision_config.hidden_size

    @abstractmethod
    def _patching(self) -> tuple[int, int]:
        """The side of a patch in pixels, and of a token in patches."""

    @property
    def text(self) -> Any:
        """The language model without its head."""
        return self.model.model.language_model

    @property
    def output(self) -> Any:
        """The layer that scores the vocabulary."""
        return self.model.get_output_embeddings()

    @property
    @abstractmethod
    def vision(self) -> nn.Module:
        """All that `tower` and `connect` use."""

    @abstractmethod
    def tower(self, images: Tensor) -> Tensor:
        """RGB bytes `[batch, h, w, 3]` to patch features `[batch, rows, columns, channels]`."""

    @abstractmethod
    def connect(self, patches: Tensor) -> Tensor:
        """Patch features to visual tokens `[batch, tokens, width]`, row by row."""

    def image_slot(self, index: int = 0) -> Slot:
        rows, columns = (side // self.merge for side in self.grid)
        return Slot(first=index * rows * columns, count=rows * columns, columns=columns)

    def embed(self, tokens: Tensor, features: Tensor) -> Tensor:
        """`[batch, n]` ids, of which those past the vocabulary index `[batch, rows, width]`."""
        rows = tokens - self.config.vocabulary
        words = self.text.embed_tokens(tokens.clamp(max=self.config.vocabulary - 1))
        index = rows.clamp(min=0)[..., None].expand(-1, -1, self.config.width)
        return torch.where((rows < 0)[..., None], words, features.gather(1, index).to(words.dtype))

    def read(
        self, embeddings: Tensor, positions: Tensor, cached: CachedAttention | None = None
    ) -> Tensor:
        """Causal states `[batch, n, width]`, given positions `[batch, n, axes]`."""
        axes = positions.permute(2, 0, 1)
        rotary = self.text.rotary_emb(embeddings, axes if self.multimodal_positions else axes[0])
        hidden = embeddings
        for layer in self.text.layers:
            hidden = layer(hidden, position_embeddings=rotary, cached_attention=cached)
        return self.text.norm(hidden)

    def cache_shape(self, capacity: int) -> tuple[int, int, int, int]:
        text, head_dim = self.text.config, self.text.layers[0].self_attn.head_dim
        return 2 * text.num_hidden_layers, text.num_key_value_heads, capacity, head_dim
