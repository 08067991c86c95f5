"""Reactive traffic: vehicles follow the lane that they are in, and brake for what is ahead.

The gaps are measured between GEOS buffers, whose approximations are part of the official numbers.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import shapely

from geocog.compiled import compiled
from geocog.metrics.navsim import ego
from geocog.metrics.navsim.geometry import Ints, box_at, box_polygons, boxes_touch
from geocog.metrics.navsim.idm import HEADWAY_S, Driver, idm_acceleration_mps2
from geocog.metrics.navsim.mapindex import MapIndex
from geocog.metrics.navsim.paths import ARC, between, path_through, pose_at, vertex_poses
from geocog.metrics.navsim.tracks import VEHICLE, Tracks, replayed
from geocog.scene.poses import Floats
from geocog.scene.roadmap import Lane

_DRIVER = Driver(acceleration_mps2=1.0, deceleration_mps2=2.0, exponent=4.0)
_DEFAULT_TARGET_MPS = 10.0
_SNAP_M, _CHORD_M, _RADIUS_M = 3.0, 0.5, 100.0
_PARKED_MPS = 0.1
_SIMPLIFY_M = 1e-5
# Most vehicles never meet the ego, so they pass through the same states for every plan.
_REMEMBERED_STATES = 4 * ego.STEPS


@dataclass(frozen=True, eq=False)
class Traffic:
    """`speeds_mps` `[n, 41]` are those of the vehicles, and NaN for the other tracks."""

    tracks: Tracks
    speeds_mps: Floats


@dataclass(frozen=True, eq=False)
class _Spot:
    """The point of a lane's baseline that is nearest to a vehicle."""

    lane: Lane
    arc_m: float
    pose: tuple[float, float, float]


class _Vehicle:
    def __init__(self, row: int, spot: _Spot, box: Floats, target_mps: float) -> None:
        self.row, self.start_m, self.target_mps = row, spot.arc_m, target_mps
        self.length_m, self.width_m = box[3:]
        self.first_shape = box_polygons(box)
        whole = path_through(vertex_poses(spot.lane.baseline))
        # Officially the last vertex is lost, and a baseline of one segment is an error.
        shortened = whole[:-1][~np.isclose(np.diff(whole[:, ARC]), 0)]
        self.path = shortened if len(shortened) > 1 else whole
        self.end_m = float(self.path[-1, ARC])
        self.corridor = functools.lru_cache(_REMEMBERED_STATES)(self._corridor)
        self.shape = functools.lru_cache(_REMEMBERED_STATES)(self._shape)

    def _strip(self, start_m: float, end_m: float) -> shapely.Polygon:
        points = between(self.path, start_m, end_m) if start_m < self.end_m else self.path[-2:, :2]
        return shapely.linestrings(points).buffer(self.width_m / 2, cap_style="flat")

    def _corridor(self, arc_m: float) -> shapely.Polygon:
        return self._strip(arc_m, self.end_m)

    def _shape(self, arc_m: float, speed_mps: float) -> shapely.Geometry:
        """Its box, and the stretch of lane that it claims ahead."""
        front_m = min(arc_m + self.length_m / 2 + speed_mps * HEADWAY_S, self.end_m)
        strip = self._strip(max(arc_m - self.length_m / 2, 0.0), front_m)
        box = box_polygons(np.array([*pose_at(self.path, arc_m), self.length_m, self.width_m]))
        return shapely.simplify(shapely.union(strip, box), _SIMPLIFY_M)


class ReactiveTraffic:
    def __init__(self, index: MapIndex, log: Tracks, ego_box: Floats) -> None:
        log = log[(log.kinds != VEHICLE) | log.seen_now()]
        boxes = replayed(log).boxes
        boxes[:, 0] = log.boxes[:, 0]
        boxes[log.kinds == VEHICLE, 1:, :3] = np.nan
        self._tracks = log.with_boxes(boxes)
        self._vehicles: list[_Vehicle] = []
        parked, placed, target_mps = [], [box_polygons(ego_box)], _DEFAULT_TARGET_MPS
        for row in np.flatnonzero(log.kinds == VEHICLE).tolist():
            box = boxes[row, 0]
            lanes = _lanes_under(index, shapely.Point(box[:2]))
            if lanes is None and log.speeds_mps[row] < _PARKED_MPS:
                parked.append(row)
            if not lanes:
                continue
            spots = [_spot_on(index.lane[lane], box) for lane in lanes]
            # Officially the difference is not wrapped.
            spot = spots[np.argmin([abs(spot.pose[2] - box[2]) for spot in spots])]
            moved = np.array([*spot.pose, *box[3:]])
            if math.dist(moved[:2], box[:2]) > _SNAP_M:
                parked.append(row)
            elif not shapely.intersects(placed, box_polygons(moved)).any():
                target_mps = spot.lane.speed_limit_mps or target_mps
                self._vehicles.append(_Vehicle(row, spot, moved, target_mps))
                placed.append(self._vehicles[-1].first_shape)
        self._parked = np.array(parked, int)

    def around(self, states: Floats) -> Traffic:
        """The traffic that results when the ego drives through `states` `[41, 11]`."""
        boxes = self._tracks.boxes.copy()
        first_mps = np.where(self._tracks.kinds == VEHICLE, self._tracks.speeds_mps, np.nan)
        speeds_mps = np.repeat(first_mps[:, None], ego.STEPS + 1, axis=1)
        rows = np.array([vehicle.row for vehicle in self._vehicles], int)
        motion = self._drive(states, np.nan_to_num(first_mps[rows]))
        boxes[rows, 1:, :3], speeds_mps[rows, 1:] = motion[..., :3], motion[..., 3]
        _park(boxes, self._parked, np.append(rows, self._parked))
        speeds_mps[np.isnan(boxes[..., 0])] = np.nan
        return Traffic(self._tracks.with_boxes(boxes), speeds_mps)

    def _drive(self, states: Floats, first_mps: Floats) -> Floats:
        """Pose and speed `[vehicles, 40, 4]` after each step, and NaN once out of range."""
        vehicles = dict(enumerate(self._vehicles))
        motion = np.full((len(vehicles), ego.STEPS, 4), np.nan)
        ego_boxes = ego.ego_boxes(states)
        # Officially the box that the traffic sees is centred on the rear axle.
        ego_boxes[:, :2] = states[:, :2]
        ego_shapes = box_polygons(ego_boxes)
        # In these three the ego comes last.
        shapes = np.array([*(v.first_shape for v in self._vehicles), None], object)
        poses = [*(pose_at(v.path, v.start_m) for v in self._vehicles), (0.0, 0.0, 0.0)]
        speeds_mps = [*first_mps.tolist(), 0.0]
        arcs_m = [vehicle.start_m for vehicle in self._vehicles]
        for k, state in enumerate(states[:-1].tolist()):
            shapes[-1], poses[-1] = ego_shapes[k], tuple(state[: ego.VX])
            speeds_mps[-1] = math.hypot(state[ego.VX], state[ego.VY])
            for i in [i for i in vehicles if math.dist(poses[i][:2], state[:2]) > _RADIUS_M]:
                del vehicles[i]
                shapes[i] = None
            for i, vehicle in vehicles.items():
                own, shapes[i] = shapes[i], None
                corridor = vehicle.corridor(min(arcs_m[i], vehicle.end_m))
                if len(ahead := shapely.intersects(corridor, shapes).nonzero()[0]):
                    gaps_m = shapely.distance(own, shapes[ahead])
                    lead, gap_m = ahead[gaps_m.argmin()], gaps_m.min()
                    lead_mps = speeds_mps[lead] * math.cos(poses[lead][2] - poses[i][2])
                else:
                    gap_m, lead_mps = vehicle.end_m - arcs_m[i] - vehicle.length_m / 2, 0.0
                acceleration_mps2 = idm_acceleration_mps2(
                    _DRIVER, speeds_mps[i], float(vehicle.target_mps), gap_m, lead_mps
                )
                arcs_m[i] += ego.DT_S * speeds_mps[i]
                speeds_mps[i] = max(speeds_mps[i] + ego.DT_S * acceleration_mps2, 0.0)
                poses[i] = pose_at(vehicle.path, arcs_m[i])
                shapes[i] = vehicle.shape(arcs_m[i], speeds_mps[i])
                motion[i, k] = *poses[i], speeds_mps[i]
        return motion


def _lanes_under(index: MapIndex, centre: shapely.Point) -> list[str] | None:
    """None outside all lanes and intersections."""
    if lanes := index.lanes.containing(centre):
        return lanes
    inside = index.intersections.containing(centre)
    return index.lane_connectors.containing(centre) if inside else None


def _spot_on(lane: Lane, box: Floats) -> _Spot:
    line = shapely.LineString(lane.baseline)
    arc_m = line.project(shapely.Point(box[:2]))
    chord = line.interpolate([arc_m - _CHORD_M, arc_m, arc_m + _CHORD_M])
    behind, here, ahead = shapely.get_coordinates(chord)
    dx, dy = ahead - here if (ahead != here).any() else here - behind
    return _Spot(lane, arc_m, (here[0], here[1], math.atan2(dy, dx)))


@compiled
def _park(boxes: Floats, parked: Ints, vehicles: Ints) -> None:
    """Each parked vehicle in turn keeps its pose at the steps at which no other is there."""
    for k in range(1, boxes.shape[1]):
        for row in parked:
            box, free = box_at(boxes, row, 0), True
            for other in vehicles:
                free = free and not boxes_touch(box, box_at(boxes, other, k))
            if free:
                boxes[row, k, 0], boxes[row, k, 1], boxes[row, k, 2] = box[0], box[1], box[2]
