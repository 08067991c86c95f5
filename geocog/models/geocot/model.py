"""GeoCoTDrive's networks and stages."""

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from geocog.models.backbones import Backbone
from geocog.models.geocot.config import GeoCotConfig
from geocog.models.geocot.sampling import Projector, sample_boxes
from geocog.models.geometry.networks import Geometry
from geocog.models.stages import Call, Stage, language_stages


class GeoCot(nn.Module):
    def __init__(
        self, config: GeoCotConfig, tokenizer: Tokenizer, backbone: Backbone, geometry: Geometry
    ) -> None:
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
        self.language = config.language(tokenizer)
        self.backbone, self.geometry = backbone, geometry
        self.geometric_proj = Projector(geometry.channels, config.backbone.width)

    def see(self, images: Tensor) -> Tensor:
        """RGB bytes `[batch, h, w, 3]` to visual tokens `[batch, tokens, width]`."""
        return self.backbone.connect(self.backbone.tower(images))

    def geometry_map(self, images: Tensor) -> Tensor:
        """RGB bytes to projected geometry `[batch, rows, columns, width]`."""
        return self.geometric_proj(self.geometry(images))

    def geometry_tokens(self, geometry_map: Tensor, boxes: Tensor) -> Tensor:
        if self.config.sampling == "global":
            edges = torch.arange(self.config.regions + 1, device=boxes.device) / self.config.regions
            left, right = edges[:-1], edges[1:]
            boxes = 0 * boxes + torch.stack([left, 0 * left, right, 0 * left + 1], dim=1)
        tokens = sample_boxes(geometry_map, boxes, self.config.grid)
        return 0 * tokens if self.config.sampling == "none" else tokens

    def stages(self) -> dict[str, Stage]:
        config = self.config
        image = torch.zeros(1, config.camera.height, config.camera.width, 3, dtype=torch.uint8)
        regions = {
            "geometry": torch.zeros(1, *self.geometry.grid, config.backbone.width),
            "boxes": torch.zeros(1, config.regions, 4),
        }
        geometry = Call(self.geometry_map, self.geometry, self.geometric_proj)
        return {
            "vision": Stage(Call(self.see, self.backbone), {"image": image}),
            "geometry": Stage(geometry, {"image": image}),
            "regions": Stage(Call(self.geometry_tokens), regions),
            **language_stages(self.backbone, self.language),
        }
