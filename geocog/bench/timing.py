"""What the benchmarks share."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from geocog.logs.drive import Drive
from geocog.metrics.displacement import known_mean, l2_m
from geocog.planners.base import Planner
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan
from geocog.scene.synthetic import synthetic_observations

Row = dict[str, Any]


def race(
    baseline: Planner, planners: Mapping[str, Planner], observations: Sequence[Observation]
) -> tuple[list[Plan], dict[str, list[Plan]]]:
    """All take turns on each frame, so that a change in the machine's load hits them alike."""
    everyone = [baseline, *planners.values()]
    for planner in everyone:
        planner.plan(synthetic_observations(planner.cameras, 1)[0])
        planner.reset()
    frames = tqdm(observations, unit="frame", disable=None)
    theirs, *ours = map(
        list, zip(*([p.plan(frame) for p in everyone] for frame in frames), strict=True)
    )
    return theirs, dict(zip(planners, ours, strict=True))


def _mean_ms(plans: Sequence[Plan], stage: str) -> float:
    return statistics.fmean(plan.latency_ms[stage] for plan in plans)


def timing(
    name: str, backend: str, plans: Sequence[Plan], baseline: Sequence[Plan], stage: str = "total"
) -> Row:
    ms, baseline_ms = _mean_ms(plans, stage), _mean_ms(baseline, stage)
    return {
        "name": name,
        "backend": backend,
        "ms": ms,
        "baseline_ms": baseline_ms,
        "speedup": baseline_ms / ms,
    }


def details(drive: Drive | None, plans: Sequence[Plan], baseline: Sequence[Plan]) -> Row:
    """`shift_m` is the mean distance between the two sides' plans."""

    def error_m(side: Sequence[Plan]) -> float | None:
        errors = [l2_m(drive.track, p.stamp_ns, p.times_s, p.poses) for p in side] if drive else []
        return known_mean(np.array(errors))

    shifts = [a.poses[:, :2] - b.poses[:, :2] for a, b in zip(plans, baseline, strict=True)]
    return {
        "stage_ms": {stage: _mean_ms(plans, stage) for stage in plans[0].latency_ms},
        "passes": statistics.fmean(plan.passes for plan in plans),
        "baseline_passes": statistics.fmean(plan.passes for plan in baseline),
        "shift_m": float(np.linalg.norm(shifts, axis=2).mean()),
        "l2_m": error_m(plans),
        "baseline_l2_m": error_m(baseline),
    }
