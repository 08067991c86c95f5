"""Ego progress, the human-penalty filter and the weighted totals."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from geocog.scene.poses import Floats

PARTS = {
    1: ("nc", "dac", "ttc", "comfort", "ddc", "ep"),
    2: ("nc", "dac", "ddc", "tlc", "ep", "ttc", "lk", "hc"),
}
_GATES = {1: ("nc", "dac"), 2: ("nc", "dac", "ddc", "tlc")}
_WEIGHTS = {1: {"ep": 5, "ttc": 5, "comfort": 2}, 2: {"ep": 5, "ttc": 5, "lk": 2, "hc": 2}}
_EC_WEIGHT = 2
_FILTERED = ("nc", "dac", "ddc", "tlc", "ttc", "lk")
_MIN_PROGRESS_M = 5.0


def _gate(parts: Mapping[str, Any], version: int) -> Any:
    return math.prod(parts[name] for name in _GATES[version])


def gated_progress_m(columns: Mapping[str, Floats], version: int) -> Floats:
    return columns["progress_m"] * _gate(columns, version)


def ego_progress(columns: Mapping[str, Floats], rival_m: Floats | float, version: int) -> Floats:
    """Progress as a share of the better of its own gated value and the rival's."""
    gated_m = gated_progress_m(columns, version)
    best_m = np.maximum(gated_m, rival_m)
    share = (gated_m if version == 1 else columns["progress_m"]) / best_m.clip(_MIN_PROGRESS_M)
    standing = _gate(columns, version) > 0 if version == 1 else 1.0
    return np.where(best_m > _MIN_PROGRESS_M, np.minimum(share, 1.0), standing)


def human_filtered(parts: Mapping[str, Floats], human: Mapping[str, Floats]) -> dict[str, Floats]:
    """What the human driver fails outright is not held against the plan."""
    return {**parts, **{name: np.where(human[name] == 0, 1.0, parts[name]) for name in _FILTERED}}


def total(parts: Mapping[str, Any], version: int, ec: float | None = None) -> Any:
    """Of numbers or of arrays."""
    terms = [(weight, parts[name]) for name, weight in _WEIGHTS[version].items()]
    if ec is not None:
        terms.append((_EC_WEIGHT, ec))
    mean = sum(weight * value for weight, value in terms) / sum(weight for weight, _ in terms)
    return _gate(parts, version) * mean


def epdms(parts: Mapping[str, float], ec: float | None) -> float:
    """Without extended comfort its term is left out of the mean."""
    return float(total(parts, 2, ec))
