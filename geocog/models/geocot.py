"""GeoCoTDrive: a language model marks regions, reads their geometry, and writes a trajectory."""

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from geocog.models.backbones import Backbone, build_backbone
from geocog.models.config import GeoCotConfig
from geocog.models.geocot_language import GeoCotLanguage
from geocog.models.geometry import Geometry, Projector, sample_boxes
from geocog.models.stages import Call, Stage, language_stage


class GeoCot(nn.Module):
    def __init__(
        self,
        config: GeoCotConfig,
        tokenizer: Tokenizer,
        backbone: Backbone | None = None,
        geometry: Geometry | None = None,
    ) -> None:
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
        self.language = GeoCotLanguage(config, tokenizer)
        self.backbone = backbone or build_backbone(config.backbone)
        self.geometry = geometry or Geometry(config.geometry)
        self.geometric_proj = Projector(self.geometry.channels, config.backbone.width)

    def see(self, images: Tensor) -> Tensor:
        """RGB bytes `[batch, h, w, 3]` to visual tokens `[batch, tokens, width]`."""
        return self.backbone.connect(self.backbone.tower(images))

    def geometry_map(self, images: Tensor) -> Tensor:
        """RGB bytes to projected geometry `[batch, rows, columns, width]`."""
        return self.geometric_proj(self.geometry(images))

    def geometry_tokens(self, geometry_map: Tensor, boxes: Tensor) -> Tensor:
        return sample_boxes(geometry_map, boxes, self.config.grid)

    def forward(
        self, tokens: Tensor, positions: Tensor, visual: Tensor, geometry: Tensor, boxes: Tensor
    ) -> Tensor:
        """Teacher-forced logits `[batch, n, choices]`, from the outputs of the frozen networks."""
        sampled = self.geometry_tokens(self.geometric_proj(geometry), boxes)
        embeddings = self.backbone.embed(tokens, torch.cat([visual, sampled], dim=1))
        hidden = self.backbone.read(embeddings, positions)
        return hidden @ self.backbone.head(torch.from_numpy(self.language.choices)).T

    def stages(self) -> dict[str, Stage]:
        config, language = self.config, self.language
        image = torch.zeros(1, config.camera.height, config.camera.width, 3, dtype=torch.uint8)
        regions = {
            "geometry": torch.zeros(1, *self.geometry.grid, config.backbone.width),
            "boxes": torch.zeros(1, config.regions, 4),
        }
        geometry = Call(self.geometry_map, self.geometry, self.geometric_proj)
        return {
            "vision": Stage(Call(self.see, self.backbone), {"image": image}),
            "geometry": Stage(geometry, {"image": image}),
            "regions": Stage(Call(self.geometry_tokens), regions, quantise=False),
            "language": language_stage(
                self.backbone, language.choices, language.positions, *language.longest()
            ),
        }
