"""The settings of each kind of training stage."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from geocog.scene.schema import Schema
from geocog.sim.seeds import FAMILIES

Part = Literal[
    "vision", "geometry", "language", "projector", "perception", "world", "vae", "denoiser"
]
# What a sample is drawn for.
Kind = Literal["trajectory", "regions", "reasoning", "vqa", "boxes", "truth", "scene"]
Weight = Annotated[float, Field(ge=0)]
_GeoCotPart = Literal["vision", "language", "projector"]
# A stage's repr names its folder. These keys join it only once set, so that stored runs resume.
_NAMED_IF_SET = {
    *("more_episodes", "families", "level_detail", "objective", "horizon_discount"),
    *("verdict_weight", "reasoning_weight", "gist_weight"),
}


class Stage(Schema):
    """It lasts `epochs` or, if given, `steps`. `batch` is that of all processes together, and each
    takes at most `micro_batch` of it at once. `train` names the parts that learn.

    With `own_episodes`, the planner so far first drives these simulator seeds. Its states, with
    the expert's advice, join the data from then on. So do `more_episodes`, which the driver of the
    first data entry drives. `families` limits both.
    """

    task: str
    train: tuple[Part, ...]
    epochs: float = Field(default=1, gt=0)
    steps: int | None = Field(default=None, gt=0)
    batch: int = Field(default=2, gt=0)
    micro_batch: int | None = Field(default=None, gt=0)
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(default=3e-4, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    warmup: float = Field(default=0.1, ge=0, lt=1)
    own_episodes: str | None = None
    more_episodes: str | None = None
    families: tuple[Literal[FAMILIES], ...] = Field(default=FAMILIES, min_length=1)  # type: ignore[valid-type]

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        unset = _NAMED_IF_SET - self.model_fields_set
        return ((key, value) for key, value in super().__repr_args__() if key not in unset)

    @model_validator(mode="after")
    def _trains_something(self) -> "Stage":
        if not self.train:
            raise ValueError("train must name at least one part")
        return self

    @property
    def kinds(self) -> dict[Kind, float]:
        """How often each kind of sample is drawn."""
        return {"trajectory": 1.0}


class Pretrain(Stage):
    """Stands in for the pretraining that networks with random weights have not had.

    With `perception` among what it trains, the vision tower learns from detection too.
    """

    task: Literal["pretrain"]
    train: tuple[Literal["vision", "geometry", "perception"], ...] = ("vision", "geometry")

    @property
    def kinds(self) -> dict[Kind, float]:
        return {"truth": 1.0}


class LanguageStage(Stage):
    """With a `lora` rank, the language model's own weights stay as they are until the end.

    In the compact grammar, a number's label is spread over `level_spread` neighbouring levels,
    and with `level_detail`, the levels' embeddings keep nothing that varies within so many.
    Each planned pose counts `discount` times as much as the one before.
    """

    lora: int = Field(default=0, ge=0, le=1024)
    level_spread: float = Field(default=1.0, gt=0)
    level_detail: float | None = Field(default=None, gt=1)
    discount: float = Field(default=1.0, gt=0, le=1)
    mixture: Mapping[Any, Weight]

    @property
    def kinds(self) -> dict[Kind, float]:
        return {kind: weight for kind, weight in self.mixture.items() if weight}


class Chain(LanguageStage):
    """The whole answer. `box_noise` moves the boxes that geometry is sampled in, in view widths."""

    task: Literal["chain"]
    train: tuple[_GeoCotPart, ...] = ("language", "projector")
    mixture: Mapping[Literal["trajectory", "regions", "vqa"], Weight] = Field(
        default={"trajectory": 1.0}
    )
    box_noise: float = Field(default=0.0, ge=0, le=1)


class Grounding(Chain):
    task: Literal["grounding"]  # type: ignore[assignment]
    train: tuple[_GeoCotPart, ...] = ("language",)
    mixture: Mapping[Literal["trajectory", "regions", "vqa"], Weight] = Field(
        default={"regions": 1.0, "vqa": 1.0}
    )


class Perception(Stage):
    task: Literal["perception"]
    train: tuple[Literal["vision", "perception"], ...] = ("perception",)

    @property
    def kinds(self) -> dict[Kind, float]:
        return {"boxes": 1.0}


class Vlm(LanguageStage):
    """The weights are those of the world head's losses on present boxes and on futures, and that
    of Game-CoT's verdict against its other words.
    """

    task: Literal["vlm"]
    train: tuple[Literal["vision", "perception", "language", "world"], ...] = ("language", "world")
    mixture: Mapping[Literal["trajectory", "reasoning", "vqa"], Weight] = Field(
        default={"trajectory": 1.0, "reasoning": 1.0}
    )
    box_weight: Weight = 0.25
    future_weight: Weight = 1.0
    verdict_weight: float = Field(default=1.0, gt=0)


class Vae(Stage):
    task: Literal["vae"]
    train: tuple[Literal["vae"], ...] = ("vae",)
    kl_weight: Weight = 1e-3


class Addt(Stage):
    """Each sample gets `draws` of noise, which share the work of conditioning.

    The `velocity` objective counts the noisiest steps, where the scene decides the plan, as much as
    the others. Each pose counts `horizon_discount` times as much as the one before.
    """

    task: Literal["addt"]
    train: tuple[Literal["denoiser"], ...] = ("denoiser",)
    ego_weight: Weight = 2.0
    alignment_weight: Weight = 0.1
    draws: int = Field(default=1, gt=0, le=64)
    objective: Literal["noise", "velocity"] = "noise"
    horizon_discount: float = Field(default=1.0, gt=0, le=1)


class Joint(Vlm, Addt):
    """Both at once, so that the language model's states come to suit ADDT.

    With `own_actions`, Game-CoT learns to choose what ADDT plans, not what the driver did. An
    action tells little of a plan, so with `gist_weight` a head that is not kept also reads the
    numbers behind it off the states that write Game-CoT. `reasoning_weight` is that of its words.
    """

    task: Literal["joint"]  # type: ignore[assignment]
    train: tuple[Literal["language", "world", "denoiser"], ...] = ("language", "world", "denoiser")  # type: ignore[assignment]
    diffusion_weight: Weight = 1.0
    own_actions: bool = False
    reasoning_weight: Weight = 1.0
    gist_weight: Weight = 0.0

    @model_validator(mode="after")
    def _has_a_plan_to_read(self) -> "Joint":
        if self.gist_weight and not self.own_actions:
            raise ValueError("gist_weight needs own_actions")
        return self


class Grpo(Stage):
    """The reward is PDMS, less `others_weight` times the other agents' L1 error in metres.

    It draws on at most `drives` of the data, whose maps and traffic it keeps in memory.
    """

    task: Literal["grpo"]
    train: tuple[Literal["denoiser"], ...] = ("denoiser",)
    group: int = Field(default=6, gt=1, le=256)
    discount: float = Field(default=0.6, gt=0, le=1)
    cloning_weight: Weight = 0.1
    others_weight: Weight = 0.05
    drives: int | None = Field(default=None, gt=0)

    @property
    def kinds(self) -> dict[Kind, float]:
        return {"scene": 1.0}


GEOCOT_STAGES = Annotated[Pretrain | Grounding | Chain, Field(discriminator="task")]
WCOG_STAGES = Annotated[
    Pretrain | Perception | Vlm | Vae | Addt | Joint | Grpo, Field(discriminator="task")
]
