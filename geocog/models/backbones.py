"""Vision-language models from `transformers`, behind one interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor, nn

from geocog.models.attention import IMPLEMENTATION, CachedAttention
from geocog.models.config import BackboneConfig, Colour
from geocog.scene.errors import ConfigError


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


@dataclass(frozen=True)
class Chat:
    """The marks around a user's turn and an image, and which of them are single tokens."""

    user: str
    image_start: str
    image_end: str
    assistant: str
    special: tuple[str, ...]


class Backbone(nn.Module, ABC):
    """A vision tower, its connector and a language model."""

    chat: ClassVar[Chat]
    mean: ClassVar[Colour]
    std: ClassVar[Colour]
    multimodal_positions: ClassVar[bool] = False

    def __init__(self, config: BackboneConfig, model: Any) -> None:
        super().__init__()
        self.config = config
        self.normalise = Normalise(config.mean, config.std)
        self.model = model
        self.text.set_attn_implementation(IMPLEMENTATION)

    @staticmethod
    @abstractmethod
    def token_px(architecture: Any) -> int:
        """The side of the square of pixels that becomes one visual token."""

    @property
    @abstractmethod
    def text(self) -> Any:
        """The language model without its head."""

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

    def embed(self, tokens: Tensor, features: Tensor) -> Tensor:
        """`[batch, n]` ids, of which those past the vocabulary index `[batch, rows, width]`."""
        rows = tokens - self.config.vocabulary
        words = self.text.embed_tokens(tokens.clamp(max=self.config.vocabulary - 1))
        index = rows.clamp(min=0)[..., None].expand(-1, -1, self.config.width)
        return torch.where((rows < 0)[..., None], words, features.gather(1, index).to(words.dtype))

    def read(
        self, embeddings: Tensor, positions: Tensor, cached: CachedAttention | None = None
    ) -> Tensor:
        """Causal hidden states `[batch, n, width]`, given positions `[axes, batch, n]`."""
        rotary = self.text.rotary_emb(embeddings, positions.squeeze(0))
        hidden = embeddings
        for layer in self.text.layers:
            hidden = layer(hidden, position_embeddings=rotary, cached_attention=cached)
        return self.text.norm(hidden)

    def head(self, tokens: Tensor) -> Tensor:
        """The rows `[n, width]` of the output layer that score `tokens`."""
        return self.model.get_output_embeddings().weight[tokens]

    def cache_shape(self, capacity: int) -> tuple[int, int, int, int]:
        text, head_dim = self.text.config, self.text.layers[0].self_attn.head_dim
        return 2 * text.num_hidden_layers, text.num_key_value_heads, capacity, head_dim


class SmolVlm(Backbone):
    chat = Chat(
        user="<|im_start|>User: ",
        image_start="\n<fake_token_around_image><global-img>",
        image_end="<fake_token_around_image>",
        assistant="<end_of_utterance>\nAssistant:",
        special=("<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
    )
    mean = std = (0.5, 0.5, 0.5)

    @staticmethod
    def token_px(architecture: Any) -> int:
        return int(architecture.vision_config.patch_size * architecture.scale_factor)

    @property
    def text(self) -> Any:
        return self.model.model.text_model

    @property
    def vision(self) -> nn.Module:
        return nn.ModuleList([self.model.model.vision_model, self.model.model.connector])

    def tower(self, images: Tensor) -> Tensor:
        tower = self.model.model.vision_model
        patches = tower.embeddings.patch_embedding(self.normalise(images).to(tower.dtype))
        batch, _, rows, columns = patches.shape
        # Upstream's position buckets in whole numbers: its bucketize has no ONNX operator.
        side = tower.embeddings.num_patches_per_side
        row, column = (torch.arange(n, device=images.device) * side // n for n in (rows, columns))
        places = tower.embeddings.position_embedding((row[:, None] * side + column).flatten())
        hidden = tower.encoder(patches.flatten(2).transpose(1, 2) + places).last_hidden_state
        return tower.post_layernorm(hidden).view(batch, rows, columns, -1)

    def connect(self, patches: Tensor) -> Tensor:
        # Upstream's pixel shuffle assumes a square image.
        connector = self.model.model.connector
        return connector.modality_projection(merge_patches(patches, connector.scale_factor))


def merge_patches(patches: Tensor, side: int) -> Tensor:
    """`[batch, rows, columns, c]` to `[batch, blocks, side * side * c]`, all row by row."""
    batch, rows, columns, channels = patches.shape
    blocks = patches.reshape(batch, rows // side, side, columns // side, side * channels)
    return blocks.transpose(2, 3).reshape(batch, -1, side * side * channels)


_FAMILIES: dict[str, type[Backbone]] = {"smolvlm": SmolVlm}


def family(model_type: object) -> type[Backbone]:
    if model_type not in _FAMILIES:
        raise ConfigError(f"no backbone of type {model_type!r}; choose from {', '.join(_FAMILIES)}")
    return _FAMILIES[str(model_type)]


def build_backbone(config: BackboneConfig) -> Backbone:
    """With fresh weights."""
    backbone = family(config.architecture.get("model_type"))
    architecture = transformers.AutoConfig.for_model(**config.architecture)
    model = transformers.AutoModelForImageTextToText.from_config(architecture, dtype=torch.float32)
    return backbone(config, model)
