"""nuScenes scenes, read from the tables without the devkit."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from geocog.logs.drive import Drive
from geocog.scene.ego import BASE_FRAME, EgoState, EgoTrack
from geocog.scene.errors import DriveError, Failure, ImageError
from geocog.scene.images import CameraImage
from geocog.scene.observation import FRONT
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, apply, heading_of, relative, transform
from geocog.scene.rig import Lens, Mount
from geocog.scene.synchroniser import MAX_CAMERA_SKEW_NS

Record = dict[str, Any]

_VERSIONS = ("v1.0-trainval", "v1.0-mini", "v1.0-test")


def _read(path: Path) -> list[Record]:
    try:
        return list(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise DriveError(f"cannot read {path}: {error}") from None


def _xyzw(wxyz: Sequence[float]) -> list[float]:
    return [*wxyz[1:], wxyz[0]]


def _flat_state(stamp_ns: int, pose: Iterable[float], twist: Iterable[float]) -> EgoState:
    """nuScenes localises in the plane."""
    (x, y, heading), (forward, left, yaw_rate) = pose, twist
    return EgoState(stamp_ns, x, y, heading, 0.0, forward, left, yaw_rate)


class NuScenes:
    """A dataroot, or one version's folder in it."""

    def __init__(self, path: Path) -> None:
        tables = self.find_tables(path)
        if tables is None:
            raise DriveError(f"{path} holds none of the nuScenes folders {', '.join(_VERSIONS)}")
        self.root, self._tables = tables.parent, tables
        self._loaded: dict[str, dict[str, Record]] = {}

    @staticmethod
    def find_tables(path: Path) -> Path | None:
        folders = [path.resolve(), *(path / version for version in _VERSIONS)]
        return next((folder for folder in folders if (folder / "scene.json").is_file()), None)

    def table(self, name: str) -> dict[str, Record]:
        if name not in self._loaded:
            self._loaded[name] = {row["token"]: row for row in _read(self._tables / f"{name}.json")}
        return self._loaded[name]

    @cached_property
    def scenes(self) -> dict[str, Record]:
        return {scene["name"]: scene for scene in self.table("scene").values()}

    @cached_property
    def keyframes(self) -> dict[str, list[Record]]:
        """Each scene's camera keyframes in time order, by scene token."""
        samples, found = self.table("sample"), defaultdict(list)
        for row in sorted(self.table("sample_data").values(), key=lambda row: row["timestamp"]):
            if row["is_key_frame"] and row["width"]:
                found[samples[row["sample_token"]]["scene_token"]].append(row)
        return found

    @cached_property
    def annotations(self) -> dict[str, list[Record]]:
        found = defaultdict(list)
        for row in self.table("sample_annotation").values():
            found[row["sample_token"]].append(row)
        return found

    def camera(self, keyframe: Record) -> str:
        """`CAM_FRONT_LEFT` is `front_left`."""
        sensor = self.table("calibrated_sensor")[keyframe["calibrated_sensor_token"]][
            "sensor_token"
        ]
        return str(self.table("sensor")[sensor]["channel"]).removeprefix("CAM_").lower()

    def scenes_with_images(self) -> list[str]:
        return [
            name
            for name, scene in self.scenes.items()
            if any((self.root / row["filename"]).exists() for row in self.keyframes[scene["token"]])
        ]

    def drive(self, scene: str | None = None) -> "NuScenesDrive":
        """Without a name, the only scene that has images."""
        names = [scene] if scene in self.scenes else self.scenes_with_images()
        if len(names) != 1 or scene not in (None, names[0]):
            problem = f"has no scene {scene!r}" if scene else f"has {len(names)} scenes with images"
            listed = ", ".join(map(str, names[:5])) + (", ..." if len(names) > 5 else "")
            raise DriveError(f"{self.root} {problem}; choose one with --scene: {listed}")
        try:
            return NuScenesDrive(self, str(names[0]))
        except KeyError as error:
            raise DriveError(f"the tables in {self._tables} are incomplete: no {error}") from None


class NuScenesDrive(Drive):
    def __init__(self, dataset: NuScenes, name: str) -> None:
        self.name, self._dataset = name, dataset
        rows = dataset.keyframes[dataset.scenes[name]["token"]]
        self._rows = [(dataset.camera(row), row) for row in rows]
        self._stamps_ns = np.array([row["timestamp"] * 1000 for row in rows])
        found = Counter(c for c, row in self._rows if (dataset.root / row["filename"]).exists())
        self.frames = dict(found)
        self.calibrations = [
            item
            for camera, row in dict(reversed(self._rows)).items()
            for item in self._calibration(camera, row)
        ]
        self.track = EgoTrack(self._states())

    def _calibration(self, camera: str, row: Record) -> tuple[Mount, Lens]:
        sensor = self._dataset.table("calibrated_sensor")[row["calibrated_sensor_token"]]
        (fx, _, cx), (_, fy, cy), _ = sensor["camera_intrinsic"]
        stamp_ns, frame = int(self._stamps_ns[0]), f"camera_{camera}_optical"
        mount = transform(sensor["translation"], _xyzw(sensor["rotation"]))
        lens = Lens(stamp_ns, camera, frame, row["width"], row["height"], (fx, fy), (cx, cy))
        return Mount(stamp_ns, BASE_FRAME, frame, mount), lens

    def _states(self) -> list[EgoState]:
        """CAN poses, and the tables' poses for the images before and after CAN's span."""
        located = [self._dataset.table("ego_pose")[row["ego_pose_token"]] for _, row in self._rows]
        stamps_ns = np.array([pose["timestamp"] * 1000 for pose in located])
        poses = np.array(
            [[*p["translation"][:2], heading_of(*_xyzw(p["rotation"]))] for p in located]
        )
        path = self._dataset.root / "can_bus" / f"{self.name}_pose.json"
        can = [
            _flat_state(
                row["utime"] * 1000,
                (*row["pos"][:2], heading_of(*_xyzw(row["orientation"]))),
                (*row["vel"][:2], row["rotation_rate"][2]),
            )
            for row in (_read(path) if path.exists() else [])
        ]
        if not can:
            self.notes = ["There is no CAN data: speed comes from the poses of the keyframes."]
        states = list(can)
        for stamp_ns, pose in zip(stamps_ns.tolist(), poses, strict=True):
            if not can:
                # The first keyframe has no past, so its twist alone comes from the next.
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

    def images(self, cameras: Sequence[str]) -> Iterator[CameraImage | Failure]:
        for camera, row in self._rows:
            if camera in cameras and camera in self.frames:
                stamp_ns, path = row["timestamp"] * 1000, self._dataset.root / row["filename"]
                try:
                    yield CameraImage(stamp_ns, camera, np.fromfile(path, np.uint8))
                except OSError as error:
                    # Many copies of the dataset hold the other cameras in part, or not at all.
                    if camera != FRONT and isinstance(error, FileNotFoundError):
                        continue
                    yield Failure.of(stamp_ns, ImageError(f"cannot read {path}: {error.strerror}"))

    def agents(self, stamp_ns: int) -> Agents | None:
        nearest = np.abs(self._stamps_ns - stamp_ns).argmin()
        if abs(self._stamps_ns[nearest] - stamp_ns) > MAX_CAMERA_SKEW_NS:
            return None
        dataset, (_, keyframe) = self._dataset, self._rows[nearest]
        ego = dataset.table("ego_pose")[keyframe["ego_pose_token"]]
        base_from_map = np.linalg.inv(transform(ego["translation"], _xyzw(ego["rotation"])))
        rows = dataset.annotations[keyframe["sample_token"]]
        boxes = np.zeros((len(rows), 7))
        for box, row in zip(boxes, rows, strict=True):
            width, length, height = row["size"]
            heading = heading_of(*_xyzw(row["rotation"])) - heading_of(*_xyzw(ego["rotation"]))
            box[:] = (
                *apply(base_from_map, np.array(row["translation"])),
                length,
                width,
                height,
                heading,
            )
        ids = tuple(row["instance_token"] for row in rows)
        kinds = (dataset.table("instance")[instance]["category_token"] for instance in ids)
        categories = tuple(dataset.table("category")[kind]["name"] for kind in kinds)
        return Agents(ids, categories, boxes, np.full((len(ids), 2), np.nan), np.ones(len(ids)))
