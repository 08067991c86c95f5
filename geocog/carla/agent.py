"""A bundle as an agent of Bench2Drive's leaderboard, which must be installed beside geocog."""

import math
from typing import Any

import carla
import numpy as np
from leaderboard.autoagents.autonomous_agent import AutonomousAgent, Track

from geocog.carla.pedals import Car, Pedals
from geocog.logs.bench2drive import TURNS
from geocog.logs.image_files import calibration
from geocog.planners import load_planner, open_bundle
from geocog.planners.selection import EXACT
from geocog.safety.guard import Guard
from geocog.safety.trajectory import STEP_NS
from geocog.scene.ego import Command, Direction, EgoState
from geocog.scene.images import CameraImage
from geocog.scene.poses import SECOND_NS, Floats, coast, compose, wrap
from geocog.scene.route import Route
from geocog.scene.synchroniser import Input
from geocog.scene.views import VirtualCamera
from geocog.sim.stack import LocalStack

# As the clips were recorded: x, y and yaw in CARLA's axes, and the field of view.
_CAMERAS = {
    "front": (0.8, 0.0, 0.0, 70.0),
    "front_left": (0.27, -0.55, -55.0, 70.0),
    "front_right": (0.27, 0.55, 55.0, 70.0),
    "back_left": (-0.32, -0.55, -110.0, 70.0),
    "back_right": (-0.32, 0.55, 110.0, 70.0),
    "back": (-2.0, 0.0, 180.0, 110.0),
}
_WIDTH, _HEIGHT, _CAMERA_Z_M = 1600, 900, 1.6
_EARTH_M, _NOTICE_M = 6_378_137.0, 20.0
_CAR = Car()


def get_entry_point() -> str:
    return "GeocogAgent"


def _metres(latitude: float, longitude: float) -> Floats:
    """East and north on Mercator's map, which is too large by one over the latitude's cosine."""
    phi = math.radians(latitude)
    return _EARTH_M * np.array([math.radians(longitude), math.log(math.tan(math.pi / 4 + phi / 2))])


class GeocogAgent(AutonomousAgent):
    """Its configuration is the bundle. It dead-reckons, since the GNSS is too noisy to plan by."""

    def setup(self, config: str) -> None:
        self.track, bundle = Track.SENSORS, open_bundle(config.split("+")[0])
        guard = Guard(speeds=bundle.manifest.speed_range_mps)
        self._stack, self._pedals = LocalStack(load_planner(bundle, EXACT), guard), Pedals(_CAR)
        self._cameras = [name for name in self._stack.cameras if name in _CAMERAS]
        self._ego: EgoState | None = None
        self._due_ns = 0
        points = np.array([_metres(gps["lat"], gps["lon"]) for gps, _ in self._global_plan])
        self._scale = math.cos(math.radians(self._global_plan[0][0]["lat"]))
        self._route = Route(self._scale * points)
        self._stations_m = np.cumsum(
            np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1)
        )
        self._stations_m *= self._scale
        self._options = [option.value for _, option in self._global_plan]
        for name in self._cameras:
            x, y, yaw, fov = _CAMERAS[name]
            focal_px = _WIDTH / (2 * math.tan(math.radians(fov) / 2))
            view = VirtualCamera(
                name=name, width=_WIDTH, height=_HEIGHT, focal_px=focal_px, yaw_deg=-yaw
            )
            place = view.base_from_view(np.array([x + _CAR.rear_axle_m, -y, _CAMERA_Z_M]))
            for part in calibration(0, name, (_WIDTH, _HEIGHT), view.matrix, place):
                self._stack.send(part)

    def sensors(self) -> list[dict[str, Any]]:
        level = {"x": -_CAR.rear_axle_m, "y": 0.0, "z": 0.0, "roll": 0.0, "pitch": 0.0, "yaw": 0.0}
        camera = {"type": "sensor.camera.rgb", "z": _CAMERA_Z_M, "width": _WIDTH, "height": _HEIGHT}
        return [
            *(
                level
                | camera
                | dict(zip(("id", "x", "y", "yaw", "fov"), (n, *_CAMERAS[n]), strict=True))
                for n in self._cameras
            ),
            level | {"type": "sensor.other.imu", "id": "imu"},
            level | {"type": "sensor.other.gnss", "id": "gnss"},
            {"type": "sensor.speedometer", "id": "speed", "reading_frequency": 20},
        ]

    def _reckon(self, stamp_ns: int, speed_mps: float, imu: Floats) -> EgoState:
        last, yaw_rate = self._ego, -float(np.nan_to_num(imu[5]))
        pose: Floats = np.zeros(3)
        if last:
            velocity = np.array([(last.forward_mps + speed_mps) / 2, 0])
            pose = compose(
                last.pose, coast(velocity, yaw_rate, (stamp_ns - last.stamp_ns) / SECOND_NS)
            )
        heading = float(wrap(np.pi / 2 - imu[6])) if math.isfinite(imu[6]) else pose[2]
        return EgoState(stamp_ns, pose[0], pose[1], heading, 0.0, speed_mps, 0.0, yaw_rate, "odom")

    def _direction(self, gnss: Floats) -> Direction:
        if (station_m := self._route.follow(self._scale * _metres(*gnss[:2]))) is None:
            return "unknown"
        first, last = np.searchsorted(self._stations_m, [station_m, station_m + _NOTICE_M], "right")
        return next((TURNS[o] for o in self._options[first - 1 : last] if o in TURNS), "straight")

    def run_step(self, input_data: Any, timestamp: float) -> Any:
        now_ns, data = round(timestamp * 1000) * 1_000_000, {k: v[1] for k, v in input_data.items()}
        self._ego = self._reckon(now_ns, float(data["speed"]["speed"]), data["imu"])
        events: list[Input] = [self._ego]
        if due := now_ns >= self._due_ns:
            self._due_ns = now_ns + STEP_NS
            events.append(Command(now_ns, self._direction(data["gnss"])))
            layout = "bgra8", _WIDTH, _HEIGHT, 4 * _WIDTH
            events += [CameraImage(now_ns, n, data[n].ravel(), *layout) for n in self._cameras]
        for event in events:
            self._stack.send(event)
        if due and (trajectory := self._stack.tick(now_ns)):
            self._pedals.follow(trajectory)
        return carla.VehicleControl(**self._pedals.control(self._ego)._asdict())
