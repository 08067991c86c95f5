"""What GeoCoTDrive's weights assume, readable without torch."""

from typing import Literal

from pydantic import Field, model_validator
from tokenizers import Tokenizer

from geocog.models.config import GeometryConfig, PlannerConfig
from geocog.models.language import Language
from geocog.models.template import Slot, Template, slots
from geocog.scene.views import VirtualCamera

# Where geometry tokens come from: the regions, upright strips of the whole view, or nowhere.
Sampling = Literal["boxes", "global", "none"]


class GeoCotConfig(PlannerConfig):
    """The answer is `grounding`, then `trajectory`, which opens with the geometry tokens."""

    planner: Literal["geocot"] = "geocot"
    geometry: GeometryConfig
    camera: VirtualCamera
    regions: int = Field(gt=0)
    grid: int = Field(gt=1)
    grounding: Template
    sampling: Sampling = "boxes"

    @model_validator(mode="after")
    def _slots_agree(self) -> "GeoCotConfig":
        if len(slots(self.prompt)) != 1 or not self.camera.required:
            raise ValueError("the prompt must hold one image, of a required camera")
        if [slot.count for slot in slots(self.trajectory)] != [self.regions * self.grid**2]:
            raise ValueError("the number of geometry tokens must be regions * grid * grid")
        return self

    @property
    def cameras(self) -> tuple[VirtualCamera, ...]:
        return (self.camera,)

    @property
    def image_slot(self) -> Slot:
        return slots(self.prompt)[0]

    @property
    def geometry_slot(self) -> Slot:
        return slots(self.trajectory)[0]

    def language(self, tokenizer: Tokenizer) -> Language:
        """Its answers are the grounding and the trajectory."""
        answers = self.grounding, self.trajectory
        return Language(self.backbone, tokenizer, self.history_s, self.prompt, *answers)
