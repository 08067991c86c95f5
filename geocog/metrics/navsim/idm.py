"""The intelligent driver model, which drives both the reference and reactive traffic."""

import math
from typing import NamedTuple

from geocog.compiled import compiled

HEADWAY_S = 1.5
_MIN_GAP_M = 1.0


class Driver(NamedTuple):
    acceleration_mps2: float
    deceleration_mps2: float
    exponent: float


@compiled
def idm_acceleration_mps2(
    driver: Driver, speed_mps: float, target_mps: float, gap_m: float, lead_mps: float
) -> float:
    most, braking, exponent = driver
    closing_m = speed_mps * (speed_mps - lead_mps) / (2 * math.sqrt(most * braking))
    wanted_m = _MIN_GAP_M + speed_mps * HEADWAY_S + closing_m
    free = 1 - (speed_mps / target_mps) ** exponent - (wanted_m / max(gap_m, _MIN_GAP_M)) ** 2
    return max(most * free, -braking)
