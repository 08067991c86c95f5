"""Side-by-side timing: each planner on each back end beside its baseline, frame by frame."""

import itertools
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from geocog.bench.geocot import bench_geocot
from geocog.bench.timing import Row
from geocog.bench.wcog import bench_wcog
from geocog.logs.drive import Drive
from geocog.models.designs import Design
from geocog.models.factory import create_model
from geocog.planners.selection import choose_backend, select_backend
from geocog.runtime.backends import registry
from geocog.runtime.backends.base import Backend
from geocog.runtime.bundle import Bundle, save_bundle
from geocog.scene.errors import BackendError, DriveError
from geocog.scene.observation import Observation
from geocog.scene.synthetic import synthetic_observations

_log = logging.getLogger(__name__)


def _observations(bundle: Bundle, drive: Drive | None, frames: int) -> list[Observation]:
    cameras = bundle.manifest.model.cameras
    if drive is None:
        return synthetic_observations(cameras, frames, seed=1)
    usable = (frame for frame in drive.observations(cameras) if isinstance(frame, Observation))
    if not (found := list(itertools.islice(usable, frames))):
        raise DriveError(f"{drive.name} has no usable frame; `geocog replay` tells why")
    return found


def _backends(bundle: Bundle, names: Sequence[str]) -> Iterator[tuple[str, Backend]]:
    planner = bundle.manifest.model.planner
    here = [
        n
        for n in (registry.GPU if registry.gpu_name() else registry.CPU)
        if not registry.obstacle(n)
    ]
    default = choose_backend(bundle, names[0] if names else registry.AUTO)
    for name in dict.fromkeys([default, *(names or here)]):
        try:
            yield planner if name == default else f"{planner}/{name}", select_backend(bundle, name)
        except BackendError as error:
            if names:
                raise
            _log.warning("%s", error)


def bench(
    bundle: Bundle, drive: Drive | None, frames: int, backends: Sequence[str] = ()
) -> list[Row]:
    """The row named after the planner is the default back end, or the first of `backends`."""
    observations = _observations(bundle, drive, frames)
    timer = bench_geocot if bundle.manifest.model.planner == "geocot" else bench_wcog
    rows = timer(bundle, dict(_backends(bundle, backends)), drive, observations)
    return [row | {"frames": len(observations), "trained": bundle.manifest.trained} for row in rows]


def bench_random(
    design: Design, drive: Drive | None, frames: int, backends: Sequence[str] = ()
) -> list[Row]:
    """The same on seeded random weights of a design's shape, with no download."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        untrained = design.model_copy(update={"pretrained": False})
        bundle = save_bundle(create_model(untrained), Path(scratch, "bundle"))
        return bench(bundle, drive, frames, backends)
