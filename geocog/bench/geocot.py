"""Times GeoCoTDrive on each back end beside the two-call baseline, frame by frame in one run."""

import itertools
import logging
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from geocog.bench.baseline import TwoCallBaseline
from geocog.logs.drive import Drive
from geocog.metrics.displacement import known_mean, l2_m
from geocog.models.config import GeoCotConfig
from geocog.models.designs import GeoCotDesign
from geocog.models.factory import create_geocot
from geocog.models.template import parse
from geocog.planners.base import Planner
from geocog.planners.geocot import GeoCotPlanner
from geocog.planners.selection import choose_backend, select_backend
from geocog.runtime.backends import registry
from geocog.runtime.bundle import Bundle, save_bundle
from geocog.scene.errors import BackendError, DriveError
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan
from geocog.scene.synthetic import synthetic_observations

_log = logging.getLogger(__name__)
_BASELINE = "baseline"


def _observations(config: GeoCotConfig, drive: Drive | None, frames: int) -> list[Observation]:
    if drive is None:
        return synthetic_observations(config.cameras, frames, seed=1)
    usable = (o for o in drive.observations([config.camera.name]) if isinstance(o, Observation))
    if not (found := list(itertools.islice(usable, frames))):
        raise DriveError(f"{drive.name} has no usable frame; `geocog replay` tells why")
    return found


def _planners(bundle: Bundle, backends: Sequence[str]) -> dict[str, Planner]:
    gpu = registry.gpu_name() is not None
    # The released code runs in bf16 on a GPU.
    placement = ("cuda", torch.bfloat16) if gpu else ("cpu", torch.float32)
    planners: dict[str, Planner] = {_BASELINE: TwoCallBaseline(bundle.load_model(), *placement)}
    here = [name for name in (registry.GPU if gpu else registry.CPU) if not registry.obstacle(name)]
    default = choose_backend(bundle, backends[0] if backends else registry.AUTO)
    for name in dict.fromkeys([default, *(backends or here)]):
        try:
            backend = select_backend(bundle, name)
        except BackendError as error:
            if backends:
                raise
            _log.warning("%s", error)
            continue
        label = "geocot" if name == default else f"geocot/{name}"
        planners[label] = GeoCotPlanner(backend)
        planners[f"{label}/no-draft"] = GeoCotPlanner(backend, drafting=False)
    return planners


def _changed(config: GeoCotConfig, plans: Sequence[Plan]) -> float | None:
    """The share of an answer's values that differ from the previous answer's."""
    answers = [parse(config.grounding + config.trajectory, plan.answer) for plan in plans]
    pairs = itertools.pairwise(answers)
    changes = [before[name] != after[name] for before, after in pairs for name in before]
    return statistics.fmean(changes) if changes else None


def _mean_l2_m(drive: Drive | None, plans: Sequence[Plan]) -> float | None:
    errors = [l2_m(drive.track, p.stamp_ns, p.times_s, p.poses) for p in plans] if drive else []
    return known_mean(np.array(errors))


def bench_geocot(
    bundle: Bundle, drive: Drive | None, frames: int, backends: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The row named `geocot` is the default back end, or the first of `backends`."""
    config = bundle.manifest.model
    observations = _observations(config, drive, frames)
    planners = _planners(bundle, backends)
    for planner in planners.values():
        planner.plan(synthetic_observations(config.cameras, 1)[0])
        planner.reset()
    plans: dict[str, list[Plan]] = {name: [] for name in planners}
    for observation in tqdm(observations, unit="frame", disable=None):
        for name, planner in planners.items():
            plans[name].append(planner.plan(observation))
    baseline = plans.pop(_BASELINE)

    def mean_ms(results: Sequence[Plan], stage: str = "total") -> float:
        return statistics.fmean(plan.latency_ms[stage] for plan in results)

    return [
        {
            "name": name,
            "backend": planners[name].backend,
            "ms": mean_ms(results),
            "baseline_ms": mean_ms(baseline),
            "speedup": mean_ms(baseline) / mean_ms(results),
            "stage_ms": {stage: mean_ms(results, stage) for stage in results[0].latency_ms},
            "passes": statistics.fmean(plan.passes for plan in results),
            "baseline_passes": statistics.fmean(plan.passes for plan in baseline),
            "frames": len(results),
            "identical": sum(a.answer == b.answer for a, b in zip(results, baseline, strict=True)),
            "values_changed": _changed(config, results),
            "l2_m": _mean_l2_m(drive, results),
            "baseline_l2_m": _mean_l2_m(drive, baseline),
            "trained": bundle.manifest.training is not None,
        }
        for name, results in plans.items()
    ]


def bench_random(
    design: GeoCotDesign, drive: Drive | None, frames: int, backends: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The same on seeded random weights of a design's shape, with no download."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        untrained = design.model_copy(update={"pretrained": False})
        bundle = save_bundle(create_geocot(untrained), Path(scratch, "bundle"))
        return bench_geocot(bundle, drive, frames, backends)
