"""The parameters of the planner and perception nodes. Imports no ROS."""

from typing import Literal

from pydantic import Field

from geocog.planners import WCogOptions
from geocog.safety.checks import Rules
from geocog.safety.fitness import Use
from geocog.scene.schema import Schema

_DAY_S = 86_400.0
_OPTIONS = WCogOptions()


class JobSettings(Schema):
    bundle: str = Field(default="", description="Bundle folder or hub id.")
    backend: str = Field(
        default="auto", description="auto is the fastest that has passed its parity check here."
    )
    use: Use = Field(default="shadow", description="shadow, control or offline; set by the launch.")
    image_geometry: Literal["auto", "rectified", "distorted"] = Field(
        default="auto", description="rectified, distorted, or auto: by 'rect' in the topic's name."
    )
    autostart: bool = Field(default=True, description="Configure and activate at start-up.")
    input_timeout_s: float = Field(
        default=2.0, gt=0, le=_DAY_S, description="Diagnostics report an input this long silent."
    )
    vet_images: bool = Field(default=True, description="Refuse frozen and blank images.")
    require_command: bool = Field(
        default=False, description="Plan only under a fresh, known command. Control implies it."
    )
    command_timeout_s: float = Field(
        default=2.0, gt=0, le=_DAY_S, description="A required command expires after this long."
    )
    hang_timeout_s: float = Field(
        default=10.0, ge=2, le=_DAY_S, description="A frame that takes longer ends the node."
    )
    lockstep: bool = Field(
        default=False, description="Take every input reliably and send a receipt for it."
    )
    rules: Rules = Rules()


class WCogSettings(JobSettings):
    composed: bool = Field(
        default=False, description="Run perception in this process, and subscribe to the cameras."
    )
    trajectory: str = Field(
        default=_OPTIONS.trajectory, description="diffusion, text or reasoned-text."
    )
    seed: int = Field(
        default=_OPTIONS.seed, ge=0, le=2**63 - 1, description="Of the noise of diffusion."
    )
    reasoning_period_s: float = Field(
        default=_OPTIONS.reasoning_period_s, ge=0, le=_DAY_S, description="Of Game-CoT; 0 is never."
    )
