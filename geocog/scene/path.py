"""A planar curve by its length, and boxes on the ground."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geocog.scene.poses import Floats


def _complex(xy: Floats) -> NDArray[np.complex128]:
    return xy[..., 0] + 1j * xy[..., 1]


class Path:
    """A polyline that goes straight on beyond both ends. `stations_m` are its vertices' places.

    Of `xy` `[n, 2]`, two points at least must differ.
    """

    def __init__(self, xy: Floats) -> None:
        points = _complex(xy)
        points = points[np.append(True, np.abs(np.diff(points)) > 1e-6)]
        steps = np.diff(points)
        self._points, self._lengths = points, np.abs(steps)
        self._directions = steps / self._lengths
        self.xy = np.column_stack([points.real, points.imag])
        self.stations_m = np.append(0.0, np.cumsum(self._lengths))
        self.length_m = float(self.stations_m[-1])
        self._middles_m = self.stations_m[:-1] + self._lengths / 2
        self._headings = np.unwrap(np.angle(steps))

    def at(self, stations_m: ArrayLike, left_m: ArrayLike = 0.0) -> Floats:
        """Poses `[..., 3]`, beside the path by `left_m`."""
        stations = np.asarray(stations_m, float)
        index = np.searchsorted(self.stations_m[1:-1], stations)
        heading = np.interp(stations, self._middles_m, self._headings)
        place = self._points[index] + (stations - self.stations_m[index]) * self._directions[index]
        place = place + 1j * np.asarray(left_m) * np.exp(1j * heading)
        return np.stack([place.real, place.imag, heading], axis=-1)

    def curvature(self, stations_m: Floats, over_m: float) -> Floats:
        """The mean over a stretch around each station, positive to the left."""
        ends = stations_m + np.array([[-0.5], [0.5]]) * over_m
        before, after = np.interp(ends, self._middles_m, self._headings)
        return (after - before) / over_m

    def project(
        self, xy: Floats, within_m: tuple[float, float] = (-np.inf, np.inf)
    ) -> tuple[Floats, Floats]:
        """The stations nearest to points `[..., 2]`, and how far to the left the points lie.

        Only the stretch `within_m` is searched.
        """
        first, last = np.searchsorted(self.stations_m[1:-1], within_m)
        span, points = slice(first, last + 1), _complex(xy).ravel()
        local = (points[:, None] - self._points[:-1][span]) * self._directions[span].conj()
        beyond = np.maximum(np.maximum(-local.real, local.real - self._lengths[span]), 0)
        index = (beyond * beyond + local.imag * local.imag).argmin(axis=1)
        nearest = local[np.arange(len(points)), index]
        stations = self.stations_m[first + index] + nearest.real
        return stations.reshape(xy.shape[:-1]), nearest.imag.reshape(xy.shape[:-1])


def overlap(a: Floats, b: Floats) -> NDArray[np.bool_]:
    """Whether boxes `[..., 5]` touch: centre x and y, heading, length and width. They broadcast."""
    turn, offset = b[..., 2] - a[..., 2], _complex(b) - _complex(a)
    cos, sin, apart = np.abs(np.cos(turn)), np.abs(np.sin(turn)), np.zeros(turn.shape, bool)
    for one, other in (a, b), (b, a):
        local = 2 * offset * np.exp(-1j * one[..., 2])
        apart = apart | (
            np.abs(local.real) > one[..., 3] + other[..., 3] * cos + other[..., 4] * sin
        )
        apart = apart | (
            np.abs(local.imag) > one[..., 4] + other[..., 3] * sin + other[..., 4] * cos
        )
    return np.asarray(~apart)
