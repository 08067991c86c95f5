"""Other road users at every step: replayed from the log, or forecast from the present frame."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from geocog.metrics.navsim.ego import DT_S, LONG_STEPS, STEPS_A_FRAME
from geocog.metrics.navsim.geometry import Bools, Ints, blend, box_polygons
from geocog.scene.errors import DriveError
from geocog.scene.plan import Agents
from geocog.scene.poses import Floats, wrap

STOPPED_MPS = 0.05
FORECAST_STRIDE = 2
STATIC, VEHICLE, PEDESTRIAN, BICYCLE = range(4)
_KINDS = {"vehicle": VEHICLE, "pedestrian": PEDESTRIAN, "bicycle": BICYCLE} | dict.fromkeys(
    ("traffic_cone", "barrier", "czone_sign", "generic_object"), STATIC
)
_FORECAST_CAPS = {STATIC: 50, VEHICLE: 50, PEDESTRIAN: 25, BICYCLE: 10}
_FORECAST_RADIUS_M = 100.0


@dataclass(frozen=True, eq=False)
class Tracks:
    """`boxes` is `[n, steps, 5]`, NaN where a track is absent. The rest is as first annotated."""

    ids: NDArray[np.str_]
    kinds: Ints
    velocities_mps: Floats
    boxes: Floats

    @property
    def speeds_mps(self) -> Floats:
        return np.hypot(self.velocities_mps[:, 0], self.velocities_mps[:, 1])

    def __getitem__(self, rows: Bools | Ints) -> "Tracks":
        return Tracks(self.ids[rows], self.kinds[rows], self.velocities_mps[rows], self.boxes[rows])

    def with_boxes(self, boxes: Floats) -> "Tracks":
        return dataclasses.replace(self, boxes=np.ascontiguousarray(boxes))

    def seen_now(self) -> Bools:
        return ~np.isnan(self.boxes[:, 0, 0])

    def touching(self, box: Floats) -> Bools:
        """At step 0."""
        touch = self.seen_now()
        touch[touch] = shapely.intersects(box_polygons(self.boxes[touch, 0]), box_polygons(box))
        return touch


def annotated(frames: Sequence[Agents]) -> Tracks:
    """One step a frame. The tracks of the first frame come first, in its order."""
    ids = [name for frame in frames for name in frame.ids]
    categories = [category for frame in frames for category in frame.categories]
    if unknown := set(categories) - set(_KINDS):
        raise DriveError(
            f"NAVSIM has no category {', '.join(sorted(unknown))}; it has {', '.join(_KINDS)}"
        )
    samples = np.vstack([np.reshape(f.boxes, (-1, 7)) for f in frames])[:, [0, 1, 6, 3, 4]]
    if not np.isfinite(samples).all():
        raise DriveError("an agent's box holds NaN or infinity")
    row_of = {name: row for row, name in enumerate(dict.fromkeys(ids))}
    rows = np.array([row_of[name] for name in ids], int)
    first = np.unique(rows, return_index=True)[1]
    boxes = np.full((len(row_of), len(frames), 5), np.nan)
    boxes[rows, np.repeat(np.arange(len(frames)), [len(f.ids) for f in frames])] = samples
    boxes[..., 2] = wrap(boxes[..., 2])
    boxes[..., 3:] = samples[first, None, 3:]
    kinds = np.array([_KINDS[categories[sample]] for sample in first], int)
    velocities = np.vstack([np.reshape(f.velocities_mps, (-1, 2)) for f in frames])[first]
    velocities_mps = np.where(kinds[:, None] == STATIC, 0.0, velocities.astype(float))
    return Tracks(np.array(list(row_of), str), kinds, velocities_mps, boxes)


def replayed(log: Tracks) -> Tracks:
    """Interpolated from the first annotation to the last; a single one holds at all steps."""
    seen = ~np.isnan(log.boxes[..., 0])
    frames = np.arange(seen.shape[1])
    latest = np.maximum.accumulate(np.where(seen, frames, 0), axis=1)
    soonest = np.minimum.accumulate(np.where(seen, frames, frames[-1])[:, ::-1], axis=1)[:, ::-1]
    position = np.arange(frames[-1] * STEPS_A_FRAME + 1) / STEPS_A_FRAME
    # Outside a track's span one of the two is a frame without it, whose NaN marks the step.
    before, after = latest[:, position.astype(int)], soonest[:, np.ceil(position).astype(int)]
    once = seen.sum(axis=1) == 1
    before[once] = after[once] = seen[once].argmax(axis=1)[:, None]
    rows = np.arange(len(seen))[:, None]
    fraction = (position - before) / np.maximum(after - before, 1)
    return log.with_boxes(blend(log.boxes[rows, before], log.boxes[rows, after], fraction))


def forecast(log: Tracks, ego_box: Floats) -> Tracks:
    """The nearest objects of each kind keep their speed along their heading."""
    distances_m = np.linalg.norm(log.boxes[:, 0, :2] - ego_box[:2], axis=1)
    order = np.argsort(distances_m, kind="stable")
    order = order[distances_m[order] <= _FORECAST_RADIUS_M]
    near = log[np.hstack([order[log.kinds[order] == k][:n] for k, n in _FORECAST_CAPS.items()])]
    ahead = np.column_stack([np.cos(near.boxes[:, 0, 2]), np.sin(near.boxes[:, 0, 2])])
    sign = np.where((ahead * near.velocities_mps).sum(axis=1) > 0, 1, -1)
    velocities_mps = (sign * np.nan_to_num(near.speeds_mps))[:, None] * ahead
    times_s = np.arange(LONG_STEPS + 1) // FORECAST_STRIDE * FORECAST_STRIDE * DT_S
    boxes = np.repeat(near.boxes[:, :1], len(times_s), axis=1)
    boxes[..., :2] += times_s[:, None] * velocities_mps[:, None]
    return near.with_boxes(boxes)
