"""The baseline that every planner must beat."""

import numpy as np

from geocog import CONSTANT_VELOCITY
from geocog.models.designs import GEOCOT_SIZES
from geocog.planners.base import Planner, Stopwatch
from geocog.scene.ego import EgoState
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan
from geocog.scene.poses import Floats, coast


def straight_on(ego: EgoState, times_s: Floats) -> Floats:
    return coast(ego.velocity_mps, 0.0, times_s)


class ConstantVelocity(Planner):
    """Plans at each front image, without looking at it."""

    cameras = (GEOCOT_SIZES["small"].camera,)
    times_s = tuple(step / 2 for step in range(1, 9))
    backend = "numpy"
    bundle_id = CONSTANT_VELOCITY

    def plan(self, observation: Observation) -> Plan:
        stopwatch, times_s = Stopwatch(), np.array(self.times_s)
        poses = straight_on(observation.ego, times_s)
        return Plan(
            observation.ego,
            times_s,
            poses,
            cameras=tuple(observation.cameras),
            latency_ms=stopwatch.latency_ms(),
        )
