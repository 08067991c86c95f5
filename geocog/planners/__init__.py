"""Planners: the logic from an `Observation` to a `Plan`, written once for all back ends."""

from pathlib import Path

from geocog import CONSTANT_VELOCITY
from geocog.planners.base import Planner
from geocog.planners.constant_velocity import ConstantVelocity
from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.perception import Perceiver
from geocog.planners.selection import select_backend
from geocog.planners.wcog import WCogOptions, WCogPlanner
from geocog.runtime.backends.registry import AUTO
from geocog.runtime.bundle import Bundle
from geocog.scene.errors import BundleError

__all__ = ["Perceiver", "Planner", "WCogOptions", "load_perceiver", "load_planner", "open_bundle"]


def open_bundle(bundle: str | Path | Bundle, planner: str | None = None) -> Bundle:
    """Refuses a bundle of another `planner` before anything is compiled."""
    if bundle == CONSTANT_VELOCITY:
        raise BundleError(
            f"a {planner or 'trained'} bundle is needed here, not {CONSTANT_VELOCITY}"
        )
    opened = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
    if planner not in (None, found := opened.manifest.model.planner):
        raise BundleError(f"{opened.path} is a {found} bundle, and a {planner} one is needed here")
    return opened


def load_planner(
    bundle: str | Path | Bundle,
    backend: str = AUTO,
    options: WCogOptions | None = None,
    perception: bool = True,
) -> Planner:
    """The planner of a bundle folder or hub id, or the `constant-velocity` baseline.

    The first call for a bundle on a machine compiles it and checks it against eager torch.
    Without `perception`, WCog-VLA takes its percepts from a `Perceiver` elsewhere.
    """
    if bundle == CONSTANT_VELOCITY and not options:
        return ConstantVelocity()
    opened = open_bundle(bundle, "wcog" if options else None)
    selected = select_backend(opened, backend)
    if opened.manifest.model.planner == "geocot":
        return GeoCotPlanner(selected)
    perceiver = Perceiver(selected) if perception else None
    return WCogPlanner(selected, perceiver, options or WCogOptions())


def load_perceiver(bundle: str | Path | Bundle, backend: str = AUTO) -> Perceiver:
    """The perception of a WCog-VLA bundle alone."""
    return Perceiver(select_backend(open_bundle(bundle, "wcog"), backend))
