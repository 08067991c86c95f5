"""What the guard hands to a controller."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from geocog.scene.poses import Floats

STEP_NS = 100_000_000
STEP_S = STEP_NS / 1e9

Mode = Literal["driving", "holding", "stopping", "emergency"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True)
class Objection:
    """Why a plan is not followed."""

    code: str
    message: str


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Rows `[n, 6]`, `STEP_S` apart from `stamp_ns` on, of the rear axle in the world `frame`.

    A row is x, y, heading, speed, and the acceleration and curvature that lead to the next. There
    are none before the first odometry. `plan_ns` stamps the plan that it follows, or is zero.
    `verdicts` are those on the plans that came since the last: `ok`, or an objection's code.
    """

    stamp_ns: int
    frame: str
    z_m: float
    rows: Floats
    mode: Mode = "driving"
    objection: Objection | None = None
    plan_ns: int = 0
    verdicts: tuple[str, ...] = ()

    @property
    def times_s(self) -> Floats:
        return np.arange(len(self.rows)) * STEP_S

    @property
    def poses(self) -> Floats:
        return self.rows[:, :3]
