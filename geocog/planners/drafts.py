"""Guesses at the next trajectory. A bad guess costs time, never correctness."""

from collections.abc import Sequence

import numpy as np

from geocog.models.language import Language
from geocog.models.status import pose_values, poses_of
from geocog.models.template import names
from geocog.scene.ego import EgoState
from geocog.scene.plan import Plan
from geocog.scene.poses import SECOND_NS, Floats, coast, compose, interpolate, relative

_MAX_AGE_S = 2.0


def carried_forward(previous: Plan | None, ego: EgoState, times_s: Floats) -> Floats:
    """The rest of the previous plan, seen from where the vehicle is now; or else coasting."""
    age_s = (ego.stamp_ns - previous.stamp_ns) / SECOND_NS if previous else -1.0
    if previous is None or not 0 <= age_s <= _MAX_AGE_S:
        return coast(ego.velocity_mps, ego.yaw_rate_rps, times_s)
    times, path = previous.path()
    last_step = relative(path[-2], path[-1]) * _MAX_AGE_S / (times[-1] - times[-2])
    times = np.append(times, times[-1] + _MAX_AGE_S)
    path = np.vstack([path, compose(path[-1], last_step)])
    return relative(ego.pose, interpolate(times_s + age_s, times, path))


class TrajectoryDraft:
    """Expected poses `[n, 3]`, corrected by how the poses written so far departed from them."""

    def __init__(self, language: Language, expected: Floats) -> None:
        self._codec, self._template = language.codec, language.answers[-1].template
        self._expected = expected
        self._known = -1
        self._guess: list[int] = []

    def __call__(self, written: Sequence[int]) -> Sequence[int]:
        values = self._codec.decode(self._template, written)
        if len(values) != self._known:
            self._known = len(values)
            poses = poses_of(values, len(self._expected))
            for axis, expected in zip(poses.T, self._expected.T, strict=True):
                done = int(np.isfinite(axis).sum())
                errors = np.append([0.0, 0.0], (axis - expected)[:done])
                ahead = np.arange(1, len(axis) - done + 1)
                axis[done:] = expected[done:] + errors[-1] + ahead * (errors[-1] - errors[-2])
            words = dict.fromkeys(names(self._template), "") | values
            self._guess = self._codec.encode(self._template, words | pose_values(poses))
        return self._guess
