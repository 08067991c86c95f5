"""One frame of a report: the camera view and a bird's-eye view, as data for SVG."""

import base64
from typing import Any

import numpy as np
import simplejpeg

from geocog.logs.drive import Drive
from geocog.planners.constant_velocity import straight_on
from geocog.scene.errors import GeocogError
from geocog.scene.observation import Observation
from geocog.scene.plan import Plan
from geocog.scene.poses import Floats, interpolate
from geocog.scene.views import Warp


def points(xy: Floats) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in xy)


def _from_above(xy: Floats) -> str:
    """Ahead is up, and left is left."""
    return points(-xy[:, 1::-1])


def picture(warp: Warp, drive: Drive, observation: Observation, plan: Plan) -> dict[str, Any]:
    camera, frame = warp.camera, observation.cameras[warp.camera.name]
    driven, known = drive.track.future(plan.stamp_ns, plan.times_s)
    paths = {
        "baseline": straight_on(observation.ego, plan.times_s),
        "driven": driven[known],
        "plan": plan.poses,
    }
    in_view, from_above = {}, {}
    for name, poses in paths.items():
        path = np.vstack([np.zeros(3), poses])
        dense = interpolate(np.linspace(0, len(poses), 80), np.arange(len(path), dtype=float), path)
        places, depth = camera.project(frame.calibration, dense * (1, 1, 0))
        in_view[name] = points(places[depth > 1] * (camera.width, camera.height))
        from_above[name] = _from_above(path)
    try:
        jpeg = base64.b64encode(simplejpeg.encode_jpeg(warp(frame), 80)).decode()
    except GeocogError:  # A planner that ignores images can plan on a corrupt one.
        jpeg = ""
    agents = drive.agents(plan.stamp_ns)
    return {
        "jpeg": jpeg,
        "size": (camera.width, camera.height),
        "in_view": in_view,
        "from_above": from_above,
        "reach_m": 10
        * np.ceil(max(25.0, *(np.abs(p).max(initial=0) for p in paths.values())) / 10),
        "agents": [_from_above(c[[0, 2, 6, 4]]) for c in agents.corners()] if agents else [],
    }
