"""The choices that define a model before it is trained, and the standard sizes."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from geocog.models import shapes
from geocog.models.geocot.config import Sampling
from geocog.models.motion import PoseCode
from geocog.models.status import GrammarName
from geocog.models.wcog.config import DenoiserConfig, PerceptionConfig
from geocog.scene.observation import FRONT
from geocog.scene.schema import Schema
from geocog.scene.views import VirtualCamera

_YAWS_DEG = {FRONT: 0, "front_left": 55, "front_right": -55, "back_left": 110, "back_right": -110}


def surround(width: int, height: int) -> tuple[VirtualCamera, ...]:
    """Six cameras as nuScenes has them: 63 degrees wide, or 87 behind. The front is required."""
    return tuple(
        VirtualCamera(
            name=name,
            width=width,
            height=height,
            focal_px=width * (17 / 32 if name == "back" else 13 / 16),
            yaw_deg=yaw_deg,
            required=name == FRONT,
        )
        for name, yaw_deg in (_YAWS_DEG | {"back": 180}).items()
    )


class Design(Schema):
    """The defaults are the `small` size.

    Networks are named by hub id or folder. Without `pretrained`, a name is one of the built-in
    shapes, which gets random weights and a tiny tokenizer. `dtype` is how they are stored.
    `instruction` replaces the one that opens the prompt. An empty one takes all fixed words out of
    the prompt, which tell a network with random weights nothing.
    """

    backbone: str = shapes.SMOLVLM
    pretrained: bool = True
    dtype: Literal["float32", "bfloat16"] = "float32"
    grammar: GrammarName = "text"
    history_s: tuple[float, ...] = (-1.5, -1.0, -0.5)
    step_s: float = Field(default=0.5, gt=0)
    steps: int = Field(default=8, ge=2, le=100)
    pose_code: PoseCode = "poses"
    instruction: str | None = None

    @property
    def times_s(self) -> tuple[float, ...]:
        return tuple(self.step_s * (step + 1) for step in range(self.steps))


class GeoCotDesign(Design):
    geometry: str = shapes.DINOV2_SMALL
    camera: VirtualCamera = VirtualCamera(name=FRONT, width=512, height=256, focal_px=416)
    geometry_px: tuple[int, int] = (336, 168)
    regions: int = Field(default=3, gt=0, le=16)
    grid: int = Field(default=4, gt=1, le=16)
    sampling: Sampling = "boxes"

    @property
    def cameras(self) -> tuple[VirtualCamera, ...]:
        return (self.camera,)


class WCogDesign(Design):
    """The nearest `agents` of the tracked objects go to the language model and get futures."""

    history_s: tuple[float, ...] = (-2.0, -1.5, -1.0, -0.5)
    cameras: tuple[VirtualCamera, ...] = Field(default=surround(384, 192), min_length=1)
    agents: int = Field(default=16, gt=0, le=256)
    perception: PerceptionConfig = PerceptionConfig()
    denoiser: DenoiserConfig = DenoiserConfig()


# nuPlan's front camera, whose raw images the released GeoCoTDrive saw at 2,584 tokens.
_X, _Y = 1904 / 1920, 1064 / 1080
NUPLAN_FRONT = VirtualCamera(
    name=FRONT,
    width=1904,
    height=1064,
    focal_px=1545 * (_X + _Y) / 2,
    centre_px=(960.5 * _X - 0.5, 560.5 * _Y - 0.5),
    distortion=(-0.356123, 0.172545, -0.00213, 0.000464, -0.05231),
)

GEOCOT_SIZES = {
    "nano": GeoCotDesign(
        backbone="nano",
        geometry="nano",
        pretrained=False,
        camera=VirtualCamera(name=FRONT, width=128, height=64, focal_px=104),
        geometry_px=(128, 64),
    ),
    "small": GeoCotDesign(),
    "paper": GeoCotDesign(
        backbone=shapes.QWEN,
        geometry=shapes.DA3_METRIC,
        dtype="bfloat16",
        camera=NUPLAN_FRONT,
        geometry_px=(504, 504),
        grid=8,
    ),
}
WCOG_SIZES = {
    "nano": WCogDesign(
        backbone="nano",
        pretrained=False,
        cameras=surround(128, 64),
        agents=8,
        perception=PerceptionConfig(
            width=64, heads=2, cells=32, encoder_layers=1, decoder_layers=2, queries=48, tracks=24
        ),
        denoiser=DenoiserConfig(
            width=96, heads=3, encoder_blocks=2, decoder_blocks=2, aligned_block=2, latent=16
        ),
    ),
    "small": WCogDesign(),
    # The paper gives no sizes for perception. A view has the area of InternVL's 448-pixel tile.
    "paper": WCogDesign(
        backbone=shapes.INTERNVL,
        dtype="bfloat16",
        cameras=surround(588, 336),
        agents=32,
        perception=PerceptionConfig(
            width=256,
            heads=8,
            cells=100,
            range_m=51.2,
            encoder_layers=3,
            decoder_layers=6,
            queries=300,
            tracks=128,
        ),
    ),
}
SIZES: dict[str, Mapping[str, Design]] = {"geocot": GEOCOT_SIZES, "wcog": WCOG_SIZES}
