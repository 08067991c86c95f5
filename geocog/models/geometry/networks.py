"""Feature maps of one image: `transformers`' DINOv2, and the layers that DA3 and VGGT add."""

from collections import OrderedDict
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.config import GeometryConfig
from geocog.models.layers import Bicubic, Normalise, attend, grid_angles, grid_places, rotate
from geocog.scene.errors import ConfigError
from geocog.scene.views import VirtualCamera

_ROTARY_BASE = 100.0


class RotaryBlock(nn.Module):
    """A DINOv2 block with normalised queries and keys, turned by their row and column."""

    def __init__(self, width: int, heads: int, eps: float) -> None:
        super().__init__()
        self._heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = nn.LayerNorm(width // heads), nn.LayerNorm(width // heads)
        fc1, fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(OrderedDict(fc1=fc1, act=nn.GELU(), fc2=fc2))
        self.ls1, self.ls2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, hidden: Tensor, angles: Tensor) -> Tensor:
        query, key, value = (
            self.qkv(self.norm1(hidden)).unflatten(2, (3, self._heads, -1)).unbind(2)
        )
        # The first half of a head turns with the row, the second with the column.
        query, key = (
            rotate(heads.unflatten(3, (2, -1)), angles[:, None]).flatten(3)
            for heads in (self.q_norm(query), self.k_norm(key))
        )
        hidden = hidden + self.ls1 * self.proj(attend(query, key, value))
        return hidden + self.ls2 * self.mlp(self.norm2(hidden))


class Geometry(nn.Module):
    """DINOv2: RGB bytes `[batch, h, w, 3]` to a feature map `[batch, rows, columns, channels]`."""

    block_eps: ClassVar[float] = 1e-6
    places: Tensor
    angles: Tensor

    def __init__(self, config: GeometryConfig, model: Any, camera: VirtualCamera) -> None:
        super().__init__()
        trunk, self.size = model.config, (config.height, config.width)
        if config.height % trunk.patch_size or config.width % trunk.patch_size:
            raise ConfigError(f"geometry_px must be multiples of {trunk.patch_size}")
        self.config, self.model = config, model
        self.grid = config.height // trunk.patch_size, config.width // trunk.patch_size
        self.channels = trunk.hidden_size * (2 if config.rotary_layers else 1)
        self.normalise = Normalise(config.mean, config.std)
        # DA3 and VGGT get their images through Pillow's filter.
        view = camera.height, camera.width
        self.resize = None if config.kind == "dinov2" else Bicubic(view, self.size, antialias=True)
        shape = trunk.hidden_size, trunk.num_attention_heads, self.block_eps
        self.blocks = nn.ModuleList(RotaryBlock(*shape) for _ in range(config.rotary_layers))
        self._extend(trunk)
        # Resampled once: TensorRT has no cubic resize.
        self.register_buffer("places", self._places().detach().float().clone())
        self.requires_grad_(False)

    def _extend(self, trunk: Any) -> None:
        """Add what a subclass needs."""

    def _places(self) -> Tensor:
        tokens = torch.empty(1, 1 + self.grid[0] * self.grid[1], self.model.config.hidden_size)
        return self.model.embeddings.interpolate_pos_encoding(tokens, *self.size)

    def _register_angles(self, name: str, leading: int, places: Tensor) -> None:
        """The `leading` tokens stand at zero, and patches count from one."""
        head_dim = self.model.config.hidden_size // self.model.config.num_attention_heads
        every = functional.pad(places + 1, (0, 0, leading, 0))
        self.register_buffer(name, grid_angles(every, head_dim, _ROTARY_BASE), persistent=False)

    def _embed(self, images: Tensor) -> Tensor:
        pixels, embeddings = self.normalise(images), self.model.embeddings
        if self.resize is None:
            pixels = functional.interpolate(pixels, self.size, mode="bilinear")
        else:
            pixels = self.resize(pixels)
        patches = embeddings.patch_embeddings(pixels.to(self.model.dtype))
        hidden = torch.cat([embeddings.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        return hidden + self.places.to(hidden)

    def _encode(self, hidden: Tensor) -> Tensor:
        return self.model.layernorm(self.model.encoder(hidden).last_hidden_state)

    def forward(self, images: Tensor) -> Tensor:
        hidden = self._encode(self._embed(images))
        return hidden[:, -self.grid[0] * self.grid[1] :].unflatten(1, self.grid)


class DepthAnything3(Geometry):
    """Its metric model is all DINOv2. The others alternate layers within and across views."""

    angles_across: Tensor

    def _extend(self, trunk: Any) -> None:
        self.model.layernorm.eps = 1e-5
        if self.blocks:
            self.camera_token = nn.Parameter(torch.randn(1, 2, trunk.hidden_size))
            places = grid_places(*self.grid)
            self._register_angles("angles", 1, places)
            self._register_angles("angles_across", 1, 0 * places)

    def _places(self) -> Tensor:
        """As DINOv2's first release did it, with a scale a tenth of a patch too large."""
        table = self.model.embeddings.position_embeddings.float()
        side = round((table.shape[1] - 1) ** 0.5)
        if self.grid == (side, side):
            return table
        scales = [(count + 0.1) / side for count in self.grid]
        plane = functional.interpolate(
            table[:, 1:].mT.unflatten(2, (side, side)), None, scales, "bicubic"
        )
        return torch.cat([table[:, :1], plane.flatten(2).mT], dim=1)

    def _encode(self, hidden: Tensor) -> Tensor:
        if not self.blocks:
            return super()._encode(hidden)
        hidden = self.model.encoder(hidden).last_hidden_state
        camera = self.camera_token[:, :1].expand(hidden.shape[0], -1, -1)
        hidden = within = torch.cat([camera, hidden[:, 1:]], dim=1)
        for index, block in enumerate(self.blocks, self.model.config.num_hidden_layers):
            hidden = block(hidden, self.angles_across if index % 2 else self.angles)
            within = within if index % 2 else hidden
        return torch.cat([within, self.model.layernorm(hidden)], dim=2)


class Vggt(Geometry):
    """With one view, its frame and global layers do the same; the map joins the last of each."""

    block_eps = 1e-5

    def _extend(self, trunk: Any) -> None:
        registers = trunk.num_register_tokens
        self.camera_token = nn.Parameter(torch.randn(1, 2, 1, trunk.hidden_size))
        self.register_token = nn.Parameter(torch.randn(1, 2, registers, trunk.hidden_size))
        self._register_angles("angles", 1 + registers, grid_places(*self.grid))

    def _encode(self, hidden: Tensor) -> Tensor:
        batch, registers = hidden.shape[0], self.model.embeddings.register_tokens
        hidden = torch.cat([hidden[:, :1], registers.expand(batch, -1, -1), hidden[:, 1:]], dim=1)
        leading = torch.cat([self.camera_token, self.register_token], dim=2)[:, 0]
        patches = super()._encode(hidden)[:, leading.shape[1] :]
        hidden = before = torch.cat([leading.expand(batch, -1, -1), patches], dim=1)
        for block in self.blocks:
            before, hidden = hidden, block(hidden, self.angles)
        return torch.cat([before, hidden], dim=2)


KINDS: dict[str, type[Geometry]] = {"dinov2": Geometry, "da3": DepthAnything3, "vggt": Vggt}
