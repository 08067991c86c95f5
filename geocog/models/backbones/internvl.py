"""InternVL3, in the `transformers` format of its `-hf` repositories."""

from typing import Any

import torch
from torch import Tensor, nn

from geocog.models.backbones.base import Backbone, Chat
from geocog.models.config import IMAGENET_MEAN, IMAGENET_STD, BackboneConfig
from geocog.models.layers import Bicubic, merge_patches
from geocog.scene.views import VirtualCamera


class InternVl(Backbone):
    upstream = "InternVLForConditionalGeneration"
    chat = Chat(
        user="<|im_start|>user\n",
        image_start="<img>",
        image_end="</img>\n",
        assistant="<|im_end|>\n<|im_start|>assistant\n",
        special=("<|im_start|>", "<|im_end|>", "<img>", "</img>"),
    )
    mean, std = IMAGENET_MEAN, IMAGENET_STD

    def __init__(self, config: BackboneConfig, model: Any, camera: VirtualCamera) -> None:
        super().__init__(config, model, camera)
        self._square = model.model.vision_tower.embeddings.patch_embeddings.patch_shape
        self.resize = Bicubic(self._square, self.grid, antialias=False)

    def _patching(self) -> tuple[int, int]:
        config = self.model.config
        return config.vision_config.patch_size[0], round(1 / config.downsample_ratio)

    @property
    def vision(self) -> nn.Module:
        parts = self.model.model
        return nn.ModuleList([parts.vision_tower, parts.multi_modal_projector])

    def tower(self, images: Tensor) -> Tensor:
        tower = self.model.model.vision_tower
        embeddings, places = tower.embeddings, tower.embeddings.position_embeddings
        resized = self.resize(places[:, 1:].mT.unflatten(2, self._square)).flatten(2).mT
        patches = embeddings.patch_embeddings.projection(self.normalise(images).to(places))
        first = (embeddings.cls_token + places[:, :1]).expand(images.shape[0], -1, -1)
        hidden = torch.cat([first, patches.flatten(2).mT + resized.to(places)], dim=1)
        return tower.layernorm(tower.encoder(hidden)[0])[:, 1:].unflatten(1, self.grid)

    def connect(self, patches: Tensor) -> Tensor:
        return self.model.model.multi_modal_projector(merge_patches(patches, self.merge))
