"""How far plans are from the path that was driven."""

import numpy as np

from geocog.scene.ego import EgoTrack
from geocog.scene.poses import Floats


def l2_m(track: EgoTrack, stamp_ns: int, times_s: Floats, poses: Floats) -> Floats:
    """The distance at each of a plan's times, NaN where the recording has ended."""
    driven, known = track.future(stamp_ns, times_s)
    return np.where(known, np.linalg.norm(poses[:, :2] - driven[:, :2], axis=1), np.nan)


def known_mean(errors: Floats) -> float | None:
    known = errors[np.isfinite(errors)]
    return float(known.mean()) if known.size else None
