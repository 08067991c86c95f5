"""Planners: the logic from an `Observation` to a `Plan`, written once for all back ends."""

from pathlib import Path

from geocog.planners.base import Planner
from geocog.planners.constant_velocity import CONSTANT_VELOCITY, ConstantVelocity
from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.selection import select_backend
from geocog.runtime.backends.registry import AUTO
from geocog.runtime.bundle import Bundle

__all__ = ["Planner", "load_planner"]


def load_planner(bundle: str | Path | Bundle, backend: str = AUTO) -> Planner:
    """The planner of a bundle folder or hub id, or the `constant-velocity` baseline.

    The first call for a bundle on a machine compiles it and checks it against eager torch.
    """
    if bundle == CONSTANT_VELOCITY:
        return ConstantVelocity()
    opened = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
    return GeoCotPlanner(select_backend(opened, backend))
