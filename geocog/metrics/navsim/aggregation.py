"""From the scores of scenes to the EPDMS of a split."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from geocog.metrics.navsim.comfort import MAX_GAP_S, extended_comfort
from geocog.metrics.navsim.totals import epdms
from geocog.scene.errors import DriveError
from geocog.scene.poses import Floats

_VARIANCE_M2 = 0.1
_MIN_WEIGHT = 1e-8


@dataclass(frozen=True, eq=False)
class ScoredScene:
    """One plan's v2 `parts` and `states` `[41, 11]`, with its place in a log."""

    log: str
    stamp_us: int
    parts: Mapping[str, float]
    states: Floats


@dataclass(frozen=True, eq=False)
class Branch:
    """A first-stage `score` and the world `endpoint` of its plan, not of the simulation.

    `starts` `[n, 2]` and `scores` `[n]` are those of its second-stage scenes.
    """

    score: float
    endpoint: Floats
    starts: Floats
    scores: Floats


def neighbour_comfort(scenes: Sequence[ScoredScene]) -> list[float | None]:
    """Each scene's extended comfort against the one before it in its log, if that is adjacent."""
    ecs: list[float | None] = [None] * len(scenes)
    order = sorted(range(len(scenes)), key=lambda i: (scenes[i].log, scenes[i].stamp_us))
    for earlier, later in itertools.pairwise(order):
        previous, now = scenes[earlier], scenes[later]
        gap_s = (now.stamp_us - previous.stamp_us) / 1e6
        if previous.log == now.log and gap_s < MAX_GAP_S:
            ecs[later] = extended_comfort(now.states, previous.states, gap_s)
    return ecs


def one_stage(scenes: Sequence[ScoredScene]) -> dict[str, float | None]:
    """The mean `epdms`, and the mean `ec` of the scenes that have one."""
    if not scenes:
        raise DriveError("there is no scene to average")
    ecs = neighbour_comfort(scenes)
    known = [ec for ec in ecs if ec is not None]
    scores = [epdms(scene.parts, ec) for scene, ec in zip(scenes, ecs, strict=True)]
    return {"epdms": statistics.fmean(scores), "ec": statistics.fmean(known) if known else None}


def stage_two_weights(endpoint_xy: Floats, starts_xy: Floats) -> Floats:
    """Gaussian in the distance, or equal where no start is near the endpoint."""
    if not len(starts_xy):
        raise DriveError("a first-stage scene has no second-stage scene")
    offsets_m = np.asarray(starts_xy, float)[:, :2] - np.asarray(endpoint_xy, float)[:2]
    weights = np.exp(-(offsets_m**2).sum(axis=1) / (2 * _VARIANCE_M2))
    if not weights.sum() > _MIN_WEIGHT:
        weights = np.ones(len(weights))
    return weights / weights.sum()


def two_stage(groups: Sequence[tuple[Branch, Branch]]) -> dict[str, float]:
    """Means over the (now, previous) groups of each stage's score, and of their product."""
    if not (branches := [branch for group in groups for branch in group]):
        raise DriveError("there is no group of scenes to average")
    first = np.array([branch.score for branch in branches])
    second = np.array([stage_two_weights(b.endpoint, b.starts) @ b.scores for b in branches])
    return {
        "stage_one": statistics.fmean(first),
        "stage_two": statistics.fmean(second),
        "combined": statistics.fmean(first * second),
    }
