"""SmolVLM2."""

from typing import Any

import torch
from torch import Tensor, nn

from geocog.models.backbones.base import Backbone, Chat
from geocog.models.layers import merge_patches


class SmolVlm(Backbone):
    upstream = "SmolVLMForConditionalGeneration"
    chat = Chat(
        user="<|im_start|>User: ",
        image_start="\n<fake_token_around_image><global-img>",
        image_end="<fake_token_around_image>",
        assistant="<end_of_utterance>\nAssistant:",
        special=("<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
    )
    mean = std = (0.5, 0.5, 0.5)

    def _patching(self) -> tuple[int, int]:
        return self.model.config.vision_config.patch_size, self.model.config.scale_factor

    @property
    def text(self) -> Any:
        return self.model.model.text_model

    @property
    def vision(self) -> nn.Module:
        return nn.ModuleList([self.model.model.vision_model, self.model.model.connector])

    def tower(self, images: Tensor) -> Tensor:
        tower = self.model.model.vision_model
        patches = tower.embeddings.patch_embedding(self.normalise(images).to(tower.dtype))
        # Upstream's position buckets in whole numbers: its bucketize has no ONNX operator.
        side = tower.embeddings.num_patches_per_side
        row, column = (torch.arange(n, device=images.device) * side // n for n in self.grid)
        places = tower.embeddings.position_embedding((row[:, None] * side + column).flatten())
        hidden = tower.encoder(patches.flatten(2).transpose(1, 2) + places).last_hidden_state
        return tower.post_layernorm(hidden).unflatten(1, self.grid)

    def connect(self, patches: Tensor) -> Tensor:
        # Upstream's pixel shuffle assumes a square image.
        return self.model.model.connector.modality_projection(merge_patches(patches, self.merge))
