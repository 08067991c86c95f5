"""Means over frames, with bootstrap intervals over groups of frames that belong together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geocog.scene.poses import Floats

_RESAMPLES = 2000


def _widened(totals: Floats, columns: int) -> Floats:
    return np.pad(totals, ((0, 0), (0, max(columns - totals.shape[1], 0))))


class Mean:
    """Of one metric. A frame gives any number of values, with None for the unknown ones."""

    def __init__(self) -> None:
        self._columns: Floats = np.zeros((2, 0))
        self.groups: dict[str, Floats] = defaultdict(lambda: np.zeros(2))

    def add(self, group: str, values: Sequence[float | None]) -> None:
        numbers = np.array(values, float)
        totals = np.array([np.nan_to_num(numbers), np.isfinite(numbers)])
        if len(values) > self._columns.shape[1]:
            self._columns = _widened(self._columns, len(values))
        self._columns[:, : len(values)] += totals
        self.groups[group] += totals.sum(axis=1)

    @property
    def value(self) -> float | None:
        total, count = self._columns.sum(axis=1)
        return float(total / count) if count else None

    @property
    def by_column(self) -> list[float | None]:
        return [float(total / count) if count else None for total, count in self._columns.T]


def wilson(successes: int, trials: int) -> list[float]:
    """The 95% interval of a rate. Unlike the bootstrap's, it has a width at 0% and 100%."""
    z, rate = 1.959964, successes / trials
    centre, spread = rate + z * z / (2 * trials), rate * (1 - rate) + z * z / (4 * trials)
    ends = (centre + sign * z * (spread / trials) ** 0.5 for sign in (-1, 1))
    return [min(max(end / (1 + z * z / trials), 0.0), 1.0) for end in ends]


def interval(*sides: Mapping[str, Floats]) -> list[float] | None:
    """The 95% interval of one mean, or of the first less the second, resampling the same groups."""
    names = sorted(set().union(*sides))
    if len(names) < 2:
        return None
    draws = np.random.default_rng(0).multinomial(
        len(names), [1 / len(names)] * len(names), _RESAMPLES
    )
    estimates: Any = 0.0
    for sign, side in zip((1, -1), sides, strict=False):
        totals, counts = (draws @ np.array([side.get(name, np.zeros(2)) for name in names])).T
        estimates += sign * totals / np.where(counts, counts, np.nan)
    known = estimates[np.isfinite(estimates)]
    return np.percentile(known, [2.5, 97.5]).tolist() if known.size else None
