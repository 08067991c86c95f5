"""One nuScenes scene."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from geocog.logs.image_files import FileDrive, calibration
from geocog.logs.nuscenes.index import Record, read_json
from geocog.scene.ego import EgoState, EgoTrack
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, apply, heading_of, relative, transform
from geocog.scene.synchroniser import MAX_CAMERA_SKEW_NS

_LIDAR = "LIDAR_TOP"


def _planar(place: list[float]) -> list[float]:
    return [place[0], place[1], heading_of(*place[3:])]


def _flat_state(stamp_ns: int, pose: Iterable[float], twist: Iterable[float]) -> EgoState:
    """nuScenes localises in the plane."""
    (x, y, heading), (forward, left, yaw_rate) = pose, twist
    return EgoState(stamp_ns, x, y, heading, 0.0, forward, left, yaw_rate)


class NuScenesDrive(FileDrive):
    """`keyframe_poses` `[n, 3]` are those at the lidar's times, to which labels and published
    scores refer; `lidar_m` is where the lidar sits on the vehicle.
    """

    def __init__(self, root: Path, record: Record) -> None:
        self._samples, self._can = (
            record["samples"],
            root / "can_bus" / f"{record['name']}_pose.json",
        )
        self._views = [
            (channel.removeprefix("CAM_").lower(), view)
            for sample in self._samples
            for channel, view in sample["sensors"].items()
            if view["matrix"]
        ]
        files = [(view["stamp_us"] * 1000, name, root / view["file"]) for name, view in self._views]
        super().__init__(record["name"], files)
        lidars = [sample["sensors"][_LIDAR] for sample in self._samples]
        self._stamps_ns = np.array([lidar["stamp_us"] * 1000 for lidar in lidars])
        self.keyframe_poses = np.array([_planar(lidar["ego"]) for lidar in lidars])
        self.lidar_m = np.array(lidars[0]["mount"][:2])
        self.expansion_file = root / "maps" / "expansion" / f"{record['location']}.json"
        self.mask_file = root / (record["mask"] or "maps/none")
        first_ns = min(files)[0]
        self.calibrations = [
            item
            for name, view in dict(reversed(self._views)).items()
            if name in self.frames
            for item in calibration(
                first_ns,
                name,
                view["size_px"],
                view["matrix"],
                transform(view["mount"][:3], view["mount"][3:]),
            )
        ]
        self.track = EgoTrack(self._states())

    def _states(self) -> list[EgoState]:
        """CAN poses, and the tables' poses for the images before and after CAN's span."""
        views = sorted((view for _, view in self._views), key=lambda view: view["stamp_us"])
        stamps_ns = np.array([view["stamp_us"] * 1000 for view in views])
        poses = np.array([_planar(view["ego"]) for view in views])
        can = [
            _flat_state(
                row["utime"] * 1000,
                _planar([*row["pos"], *row["orientation"][1:], row["orientation"][0]]),
                (*row["vel"][:2], row["rotation_rate"][2]),
            )
            for row in (read_json(self._can) if self._can.exists() else [])
        ]
        first = "The first keyframe has no past, so its speed is the first one known after it."
        missing = "There is no CAN data: speed comes from the poses of the keyframes."
        self.notes = [first] * (not can or can[0].stamp_ns > int(stamps_ns[0])) + [missing] * (
            not can
        )
        states = list(can)
        for stamp_ns, pose in zip(stamps_ns.tolist(), poses, strict=True):
            if not can:
                earlier = np.searchsorted(stamps_ns, stamp_ns - SECOND_NS // 4) - 1
                later = np.searchsorted(stamps_ns, stamp_ns + SECOND_NS // 4)
                other = earlier if earlier >= 0 else min(later, len(poses) - 1)
                span_s = (stamps_ns[other] - stamp_ns) / SECOND_NS
                twist = tuple(relative(pose, poses[other]) / (span_s or np.inf))
            elif can[0].stamp_ns <= stamp_ns <= can[-1].stamp_ns:
                continue
            else:
                twist = can[0 if stamp_ns < can[0].stamp_ns else -1].row[4:]
            states.append(_flat_state(stamp_ns, pose, twist))
        return states

    def keyframe(self, stamp_ns: int) -> int | None:
        nearest = int(np.abs(self._stamps_ns - stamp_ns).argmin())
        return (
            nearest if abs(self._stamps_ns[nearest] - stamp_ns) <= 2 * MAX_CAMERA_SKEW_NS else None
        )

    def lidar_path(self, keyframe: int, steps: int) -> Floats:
        """The lidar's displacement `[n, 2]` at up to `steps` later keyframes, in own axes."""
        lidars = [sample["sensors"][_LIDAR] for sample in self._samples[keyframe:][: 1 + steps]]
        egos = [transform(lidar["ego"][:3], lidar["ego"][3:]) for lidar in lidars]
        origins = np.array([apply(ego, np.array(lidars[0]["mount"][:3])) for ego in egos])
        return ((origins[1:] - origins[0]) @ egos[0][:3, :3])[:, :2]

    def labels(self, keyframe: int, seen_from: int) -> Agents:
        """The boxes of one keyframe in the vehicle's frame at another."""
        ego, rows = (
            self._samples[seen_from]["sensors"][_LIDAR]["ego"],
            self._samples[keyframe]["boxes"],
        )
        centres: Floats = np.reshape([place[:3] for _, _, place, _ in rows], (-1, 3))
        rest = [
            (length, width, height, heading_of(*p[3:])) for _, _, p, (width, length, height) in rows
        ]
        centres = apply(np.linalg.inv(transform(ego[:3], ego[3:])), centres)
        boxes = np.hstack([centres, np.reshape(rest, (-1, 4)) - (0, 0, 0, heading_of(*ego[3:]))])
        ids, categories = (tuple(row[column] for row in rows) for column in (0, 1))
        return Agents(ids, categories, boxes, np.full((len(ids), 2), np.nan), np.ones(len(ids)))

    @property
    def labelled(self) -> bool:
        return any(sample["boxes"] for sample in self._samples)

    def agents(self, stamp_ns: int) -> Agents | None:
        keyframe = self.keyframe(stamp_ns)
        return self.labels(keyframe, keyframe) if keyframe is not None and self.labelled else None
