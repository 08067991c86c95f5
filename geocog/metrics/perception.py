"""Scores of what a planner saw: regions, boxes and other agents' futures."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from geocog.scene.plan import Agents
from geocog.scene.poses import Floats

THRESHOLDS_M = (0.5, 1.0, 2.0, 4.0)
FORECAST_MATCH = THRESHOLDS_M.index(2.0)

# The first that matches counts. They cover nuScenes', NAVSIM's, CARLA's and Autoware's names.
_CATEGORIES = {
    "obstacle": "rack",
    "pedestrian": "pedestrian|walker",
    "bicycle": "cycle",
    "bus": "bus",
    "truck": r"truck|trailer|vehicle\.construction",
    "car": "car|van|vehicle",
}


def coarse(category: str) -> str:
    """A dataset's category as one of perception's standard six."""
    matches = (
        name for name, pattern in _CATEGORIES.items() if re.search(pattern, category.lower())
    )
    return next(matches, "obstacle")


def grounding_iou(found: Floats, truth: Floats) -> float:
    """Of boxes `[n, 4]`: each one's best overlap with the other side, averaged over both sides."""
    if not (len(found) and len(truth)):
        return float(len(found) == len(truth))
    low, high = (
        np.maximum(found[:, None, :2], truth[:, :2]),
        np.minimum(found[:, None, 2:], truth[:, 2:]),
    )
    shared = (high - low).clip(0).prod(axis=2)
    ours, theirs = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (found, truth))
    iou = shared / np.maximum(ours[:, None] + theirs - shared, 1e-12)
    return float(iou.max(axis=0).mean() + iou.max(axis=1).mean()) / 2


def match(found: Agents, centres_m: Floats, categories: Sequence[str]) -> Any:
    """`[found, thresholds]`: the index of the label that each detection takes, or -1.

    As in nuScenes, the surest detection goes first and takes the nearest free label of its class.
    """
    gaps_m = np.linalg.norm(found.boxes[:, None, :2] - centres_m, axis=2)
    gaps_m[np.array(found.categories, str)[:, None] != np.array(categories, str)] = np.inf
    taken = np.full((len(found.ids), len(THRESHOLDS_M)), -1)
    for column, limit_m in enumerate(THRESHOLDS_M):
        free = gaps_m.copy()
        for row in np.argsort(-found.scores, kind="stable"):
            if free[row].min(initial=np.inf) < limit_m:
                taken[row, column] = label = free[row].argmin()
                free[:, label] = np.inf
    return taken


def average_precision(scores: Floats, hits: Any, labels: int) -> float:
    """nuScenes' AP of one class at one threshold: only recall and precision above 10% count."""
    if not hits.any():
        return 0.0
    true = np.cumsum(hits[np.argsort(-scores, kind="stable")])
    precision = true / np.arange(1, len(true) + 1)
    curve = np.interp(np.linspace(0, 1, 101), true / labels, precision, right=0)
    return float((curve[11:] - 0.1).clip(0).mean() / 0.9)


def forecast_errors(found: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """ADE and FDE of futures `[n, steps, 3]`. FDE needs the last label, and ADE any."""
    errors_m = np.linalg.norm(found[..., :2] - truth[..., :2], axis=2)
    errors_m = errors_m[np.isfinite(errors_m).any(axis=1)]
    return np.nanmean(errors_m, axis=1), errors_m[:, -1]
