"""What WCog-VLA's weights assume, readable without torch."""

import math
from collections.abc import Collection
from typing import Literal

import numpy as np
from pydantic import Field, model_validator
from tokenizers import Tokenizer

from geocog.models.config import PlannerConfig
from geocog.models.language import Language
from geocog.models.template import Slot, Template, slots
from geocog.models.tokenizer import Codec
from geocog.scene.ego import DIRECTIONS
from geocog.scene.poses import Floats
from geocog.scene.schema import Schema
from geocog.scene.views import VirtualCamera

# A box as networks see it: centre x, y, z; log length, width, height; sine and cosine of the
# heading; velocity x, y.
BOX_CODE = 10


class PerceptionConfig(Schema):
    """The BEV map has `cells` by `cells` cells, and reaches `range_m` from the rear axle.

    A cell looks at `heights_m` above the ground in at most `overlap` cameras. `queries` find new
    objects, and at most `tracks` are carried on, every `period_s`. A track starts at
    `birth_score`, and ends after more than `patience` steps below `keep_score`.
    """

    width: int = Field(default=128, gt=0)
    heads: int = Field(default=4, gt=0)
    cells: int = Field(default=48, gt=1, le=512)
    range_m: float = Field(default=48.0, gt=0)
    heights_m: tuple[float, ...] = Field(default=(0.0, 0.7, 1.4, 2.4), min_length=1)
    overlap: int = Field(default=2, gt=0)
    points: int = Field(default=4, gt=0)
    encoder_layers: int = Field(default=2, gt=0)
    decoder_layers: int = Field(default=3, gt=0)
    queries: int = Field(default=100, gt=0, le=4096)
    tracks: int = Field(default=64, gt=0, le=1024)
    categories: tuple[str, ...] = ("car", "truck", "bus", "bicycle", "pedestrian", "obstacle")
    period_s: float = Field(default=0.5, gt=0)
    birth_score: float = Field(default=0.4, ge=0, le=1)
    keep_score: float = Field(default=0.35, ge=0, le=1)
    patience: int = Field(default=3, ge=0)


class DenoiserConfig(Schema):
    """ADDT. `aligned_block` counts from one; `timesteps` are those that sampling visits.

    Unless `decoupled`, all blocks form one plain DiT. Unless `joint`, it generates the ego alone.
    `temperature` scales the noise that planning starts from: less gives a more typical plan.
    """

    width: int = Field(default=384, gt=0)
    heads: int = Field(default=8, gt=0)
    encoder_blocks: int = Field(default=8, gt=0)
    decoder_blocks: int = Field(default=8, gt=0)
    aligned_block: int = Field(default=6, gt=0)
    latent: int = Field(default=32, gt=0)
    train_steps: int = Field(default=100, gt=1)
    timesteps: tuple[int, ...] = Field(default=(80, 60, 40, 20, 0), min_length=1)
    decoupled: bool = True
    joint: bool = True
    temperature: float = Field(default=1.0, ge=0, le=2)

    @model_validator(mode="after")
    def _in_range(self) -> "DenoiserConfig":
        steps = list(self.timesteps)
        if steps != sorted(set(steps) & set(range(self.train_steps)), reverse=True):
            raise ValueError("timesteps must fall, from below train_steps")
        if self.aligned_block > self.encoder_blocks:
            raise ValueError("aligned_block must be one of the encoder_blocks")
        return self


class Scaling(Schema):
    """The mean and deviation of each number in the training data. Nothing is ever clipped."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of(cls, samples: Floats, least_std: float = 0.05) -> "Scaling":
        """From `[samples, ...]`, with NaN for what is not known."""
        flat = np.ma.masked_invalid(samples.reshape(len(samples), math.prod(samples.shape[1:])))
        mean, std = flat.mean(axis=0).filled(0), flat.std(axis=0).filled(1).clip(least_std)
        return cls(mean=tuple(mean), std=tuple(std))

    def normalise(self, values: Floats) -> Floats:
        """The last axes of `values` hold one sample."""
        return ((values.reshape(-1, len(self.mean)) - self.mean) / self.std).reshape(values.shape)

    def restore(self, values: Floats) -> Floats:
        return (values.reshape(-1, len(self.mean)) * self.std + self.mean).reshape(values.shape)


class Normalisation(Schema):
    """Of the ego's motion so far, and of futures `[steps, 3]`, each in its own agent's frame."""

    motion: Scaling
    ego: Scaling
    others: Scaling


class WCogConfig(PlannerConfig):
    """The prompt holds an image for each camera, then the status, then `agents` tokens."""

    planner: Literal["wcog"] = "wcog"
    cameras: tuple[VirtualCamera, ...] = Field(min_length=1, max_length=16)
    perception: PerceptionConfig
    denoiser: DenoiserConfig
    normalisation: Normalisation
    reasoning: Template

    @model_validator(mode="after")
    def _parts_agree(self) -> "WCogConfig":
        cameras, scales = self.cameras, self.normalisation
        if len({(camera.width, camera.height, camera.distortion) for camera in cameras}) != 1:
            raise ValueError("all cameras must have one size, and no distortion")
        if len({camera.name for camera in cameras}) != len(cameras) or not cameras[0].required:
            raise ValueError("cameras need different names, and the first must be required")
        if len(slots(self.prompt)) != len(cameras) + 1:
            raise ValueError("the prompt must hold an image for each camera, and then the agents")
        sizes = [(len(s.mean), len(s.std)) for s in (scales.motion, scales.ego, scales.others)]
        if sizes != [(self.motion_size,) * 2, *[(3 * len(self.times_s),) * 2] * 2]:
            raise ValueError("the normalisation does not fit history_s and times_s")
        return self

    @property
    def image_slots(self) -> list[Slot]:
        return slots(self.prompt)[:-1]

    @property
    def agent_slot(self) -> Slot:
        return slots(self.prompt)[-1]

    @property
    def motion_size(self) -> int:
        """Past poses, velocity and acceleration."""
        return 3 * len(self.history_s) + 4

    @property
    def status_size(self) -> int:
        return self.motion_size + len(DIRECTIONS)

    def absent(self, codec: Codec, cameras: Collection[str], agents: int) -> set[int]:
        """The prompt's tokens that are left out with only these cameras and so many agents."""
        unseen = (
            s for c, s in zip(self.cameras, self.image_slots, strict=True) if c.name not in cameras
        )
        return {*codec.ids(self.agent_slot)[agents:], *(t for s in unseen for t in codec.ids(s))}

    def language(self, tokenizer: Tokenizer) -> Language:
        """Its answers are Game-CoT and the trajectory as text."""
        answers = self.reasoning, self.trajectory
        return Language(self.backbone, tokenizer, self.history_s, self.prompt, *answers)
