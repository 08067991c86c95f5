"""Labels that follow by rule from what a drive holds."""

import dataclasses

import numpy as np

from geocog.logs.drive import Drive
from geocog.scene.errors import DriveError
from geocog.scene.observation import Observation
from geocog.scene.plan import Agents, Region
from geocog.scene.poses import SECOND_NS, Floats, compose, rotate
from geocog.scene.regions import planning_regions
from geocog.scene.roadmap import RoadMap
from geocog.scene.views import VirtualCamera


def road_of(drive: Drive) -> RoadMap | None:
    """None also for a dataset whose maps were not downloaded."""
    try:
        return drive.road()
    except DriveError:
        return None


def moving_agents(drive: Drive, stamp_ns: int) -> Agents | None:
    """`drive.agents`, with missing velocities taken from the boxes half a second away."""
    if (agents := drive.agents(stamp_ns)) is None or np.isfinite(agents.velocities_mps).all():
        return agents
    pose, velocities = drive.track.poses_at(stamp_ns, [0.0])[0], agents.velocities_mps.copy()
    now = compose(pose, agents.boxes[:, [0, 1, 6]])[:, :2]
    for offset_s in (-0.5, 0.5):
        if (unknown := ~np.isfinite(velocities).all(axis=1)).any():
            then = drive.labels_in_world(stamp_ns + round(offset_s * SECOND_NS))
            places = np.array([then[i][:2] if i in then else (np.nan,) * 2 for i in agents.ids])
            velocities[unknown] = rotate((places - now) / offset_s, -pose[2])[unknown]
    return dataclasses.replace(agents, velocities_mps=velocities)


def regions_of(
    drive: Drive, observation: Observation, poses: Floats, camera: VirtualCamera, count: int
) -> list[Region] | None:
    """None without boxes. `poses` are the known part of what the ego should do."""
    if (agents := moving_agents(drive, observation.stamp_ns)) is None:
        return None
    view = camera, observation.cameras[camera.name].calibration, count
    return planning_regions(
        agents, poses, observation.command, *view, road_of(drive), observation.ego.pose
    )
