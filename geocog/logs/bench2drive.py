"""Bench2Drive clips. CARLA is left-handed, and its ego origin lies ahead of the rear axle."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from geocog.logs.image_files import FileDrive, calibration
from geocog.logs.source import Scene, Selection, Source
from geocog.scene.ego import Command, Direction, EgoState, EgoTrack
from geocog.scene.errors import DriveError
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, apply, relative

_PERIOD_NS = SECOND_NS // 10
_FLIP = np.diag([1.0, -1, 1, 1])
_OPTICAL = np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_ACTOR_FROM_BASE = np.eye(4) + np.outer([-1.4, 0, 0, 0], [0, 0, 0, 1])
TURNS: dict[int, Direction] = {1: "left", 2: "right"}


def _annotation(path: Path) -> Any:
    try:
        return json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DriveError(f"cannot read {path}: {error}") from None


def _world_from(thing_from_world: Any) -> Floats:
    return _FLIP @ np.linalg.inv(thing_from_world) @ _FLIP


def _world_from_base(annotation: Any) -> Floats:
    return _world_from(annotation["bounding_boxes"][0]["world2ego"]) @ _ACTOR_FROM_BASE


def _heading(matrix: Floats) -> float:
    return float(np.arctan2(matrix[1, 0], matrix[0, 0]))


class Clip(FileDrive):
    simulated = True

    def __init__(self, folder: Path) -> None:
        # Frames have no stamps. Each clip gets a time of its own, so that none passes for another.
        start_ns = (1_000 + zlib.crc32(folder.name.encode()) % 10**6) * 1_000 * SECOND_NS
        self._annotations = {
            start_ns + int(path.name.partition(".")[0]) * _PERIOD_NS: path
            for path in sorted(folder.glob("anno/[0-9]*.json.gz"))
        }
        states: list[EgoState] = []
        commands = []
        for stamp_ns, path in self._annotations.items():
            annotation = _annotation(path)
            placed = _world_from_base(annotation)
            pose = np.array([placed[0, 3], placed[1, 3], _heading(placed)])
            if states:
                gap_s = (stamp_ns - states[-1].stamp_ns) / SECOND_NS
                forward, _, yaw_rate = -relative(pose, states[-1].pose) / gap_s
            else:
                forward, yaw_rate, sensors = 0.0, 0.0, annotation["sensors"]
            speed = annotation.get("speed")
            forward = speed if speed is not None and np.isfinite(speed) else forward
            states.append(
                EgoState(stamp_ns, pose[0], pose[1], pose[2], placed[2, 3], forward, 0.0, yaw_rate)
            )
            commands.append(Command(stamp_ns, TURNS.get(annotation["command_near"], "straight")))
        self.track, self.commands = EgoTrack(states), commands
        cameras = {
            k.removeprefix("CAM_").lower(): v for k, v in sensors.items() if k.startswith("CAM_")
        }
        files = [
            (
                stamp_ns,
                name,
                folder / "camera" / f"rgb_{name}" / path.name.replace(".json.gz", ".jpg"),
            )
            for stamp_ns, path in self._annotations.items()
            for name in cameras
        ]
        super().__init__(folder.name, files)
        self.calibrations = [
            item
            for name, camera in cameras.items()
            if name in self.frames
            for item in calibration(
                start_ns,
                name,
                (camera["image_size_x"], camera["image_size_y"]),
                camera["intrinsic"],
                np.linalg.inv(_ACTOR_FROM_BASE) @ _FLIP @ np.array(camera["cam2ego"]) @ _OPTICAL,
            )
        ]

    def agents(self, stamp_ns: int) -> Agents | None:
        if (
            path := self._annotations.get((stamp_ns + _PERIOD_NS // 2) // _PERIOD_NS * _PERIOD_NS)
        ) is None:
            return None
        annotation = _annotation(path)
        base_from_world = np.linalg.inv(_world_from_base(annotation))
        rows = [
            row for row in annotation["bounding_boxes"] if row["class"] in ("vehicle", "walker")
        ]
        boxes = np.zeros((len(rows), 7))
        for box, row in zip(boxes, rows, strict=True):
            # A parked vehicle's own rotation is unreliable.
            own = _world_from(row.get("world2vehicle") or row["world2ped"])
            box[:3] = apply(base_from_world @ _FLIP, np.array(row["center"]))
            box[3:] = *(2 * np.array(row["extent"])), _heading(base_from_world @ own)
        ids = tuple(str(row["id"]) for row in rows)
        kinds = tuple(row.get("base_type") or row["class"] for row in rows)
        return Agents(ids, kinds, boxes, np.full((len(ids), 2), np.nan), np.ones(len(ids)))


def _clips(path: Path) -> list[Path]:
    return [anno.parent for anno in sorted([*path.glob("anno"), *path.glob("*/anno")])]


class Bench2Drive(Source):
    """One unpacked clip, or a folder of them."""

    kind, options = "Bench2Drive", ("scenes",)

    def __init__(self, path: Path, selection: Selection) -> None:
        super().__init__(path, selection)
        self._clips = {clip.name: clip for clip in _clips(path.resolve())}
        self.files = [clip / "anno" for clip in self._clips.values()]

    @staticmethod
    def recognises(path: Path) -> bool:
        return bool(_clips(path))

    def _all_scenes(self) -> list[Scene]:
        return [Scene(name, name, name) for name in self._clips]

    def drive(self, name: str) -> Clip:
        try:
            return Clip(self._clips[name])
        except (LookupError, TypeError, ValueError) as error:
            raise DriveError(f"the annotations of {name} are incomplete: {error!r}") from None
