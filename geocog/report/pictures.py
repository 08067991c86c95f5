"""One frame of a report: the camera views and a bird's-eye view, as data for SVG."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import simplejpeg

from geocog.logs.drive import Drive
from geocog.planners.constant_velocity import straight_on
from geocog.scene.errors import GeocogError
from geocog.scene.observation import CameraFrame, Observation
from geocog.scene.plan import Agents, Plan
from geocog.scene.poses import Floats, interpolate, rotate, wrap
from geocog.scene.roadmap import RoadMap
from geocog.scene.views import Warp

# One stroke through all twelve edges of `Agents.corners`, and one around its floor.
_EDGES, _FLOOR = [0, 2, 6, 4, 0, 1, 3, 2, 3, 7, 6, 7, 5, 4, 5, 1], [0, 2, 6, 4]
_NEAREST_M = 1.0


def points(xy: Floats, decimals: int = 1) -> str:
    return " ".join(f"{x:.{decimals}f},{y:.{decimals}f}" for x, y in xy.tolist())


def _from_above(xy: Floats) -> str:
    """Ahead is up, and left is left, in decimetres."""
    return points(-10 * xy[:, 1::-1], 0)


def _view(
    warp: Warp, frame: CameraFrame | None, paths: Mapping[str, Floats], agents: Agents | None
) -> dict[str, Any]:
    camera, size = warp.camera, (warp.camera.width, warp.camera.height)
    view: dict[str, Any] = {"name": camera.name, "size": size, "jpeg": "", "paths": {}, "boxes": []}
    if frame is None:
        return view
    try:
        view["jpeg"] = base64.b64encode(simplejpeg.encode_jpeg(warp(frame), 80)).decode()
    except GeocogError:  # A planner that ignores images can plan on a corrupt one.
        return view
    for name, path in paths.items():
        steps = np.arange(len(path), dtype=float)
        dense = interpolate(np.linspace(0, steps[-1], 80), steps, path)
        places, depth = camera.project(frame.calibration, dense * (1, 1, 0))
        view["paths"][name] = points(places[depth > _NEAREST_M] * size)
    if agents:
        places, depth = camera.project(frame.calibration, agents.corners())
        shown = (depth.min(axis=1) > _NEAREST_M) & (np.abs(places - 0.5) < 0.5).all(2).any(1)
        view["boxes"] = [points(corners[_EDGES] * size) for corners in places[shown]]
    return view


def _layout(warp: Warp) -> tuple[bool, float]:
    """Forward cameras, then rearward ones, each from the vehicle's left to its right."""
    yaw = np.radians(warp.camera.yaw_deg)
    return bool(abs(wrap(yaw)) > np.pi / 2), -float(np.sin(yaw))


def _road(drive: Drive, pose: Floats, within_m: float) -> Iterator[str]:
    road = drive.road() or RoadMap()
    for lane in (*road.lane_connectors, *road.lanes):
        if (np.abs(lane.baseline - pose[:2]).max(axis=1) < within_m).any():
            yield _from_above(rotate(lane.area.ring - pose[:2], -pose[2]))


def picture(
    warps: Sequence[Warp], drive: Drive, observation: Observation, plan: Plan, rival: Floats | None
) -> dict[str, Any]:
    driven, known = drive.track.future(plan.stamp_ns, plan.times_s)
    ahead = {
        "baseline": straight_on(observation.ego, plan.times_s),
        "driven": driven[known],
        "plan": plan.poses,
    }
    ahead |= {} if rival is None else {"rival": rival}
    paths = {name: np.vstack([np.zeros(3), poses]) for name, poses in ahead.items()}
    frames = {name: observation.cameras.get(name) for name in plan.cameras}
    # A rig that is down to one camera is drawn as one.
    shown = [w for w in warps if len(frames) > 1 or w.camera.name in frames]
    labels, found = drive.agents(plan.stamp_ns), plan.agents
    farthest_m = max(45.0 if found else 25.0, *(np.abs(path).max() for path in paths.values()))
    return {
        "views": [
            _view(w, frames.get(w.camera.name), paths, found) for w in sorted(shown, key=_layout)
        ],
        "road": list(_road(drive, observation.ego.pose, 1.6 * farthest_m))
        if drive.simulated
        else [],
        "from_above": {name: _from_above(path) for name, path in paths.items()},
        "reach_m": 10 * int(np.ceil(farthest_m / 10)),
        "around": found is not None,
        "labels": [_from_above(c[_FLOOR]) for c in labels.corners()] if labels else [],
        "agents": [_from_above(c[_FLOOR]) for c in found.corners()] if found else [],
        "futures": [
            _from_above(np.vstack([box[:3], future]))
            for box, future in (zip(found.boxes, found.futures, strict=False) if found else ())
        ],
    }
