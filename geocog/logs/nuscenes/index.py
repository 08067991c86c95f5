"""nuScenes' tables, regrouped by scene in a cached SQLite file, so that they are parsed once."""

import contextlib
import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from geocog.cache import cache_root, fingerprint
from geocog.scene.errors import DriveError

Record = dict[str, Any]

_LAYOUT = 1


def read_json(path: Path, keep: Callable[[Record], object] | None = None) -> Any:
    """`keep` thins out each object as it is parsed: the largest table is gigabytes of sweeps."""
    try:
        return json.loads(path.read_bytes(), object_hook=keep)
    except (OSError, ValueError) as error:
        raise DriveError(f"cannot read {path}: {error}") from None


def _scenes(tables: Path) -> Iterator[Record]:
    def table(name: str, keep: Callable[[Record], object] = lambda row: row) -> dict[str, Record]:
        return {row["token"]: row for row in read_json(tables / f"{name}.json", keep) if row}

    def place(row: Record) -> list[float]:
        """Translation, then a quaternion with w last."""
        return [*row["translation"], *row["rotation"][1:], row["rotation"][0]]

    data = table("sample_data", lambda row: row["is_key_frame"] and row)
    needed = {row["ego_pose_token"] for row in data.values()}
    poses = table("ego_pose", lambda row: row["token"] in needed and row)
    mounts, sensors, categories = table("calibrated_sensor"), table("sensor"), table("category")
    samples: dict[str, Record] = {
        t: row | {"sensors": {}, "boxes": []} for t, row in table("sample").items()
    }
    for row in data.values():
        mount = mounts[row["calibrated_sensor_token"]]
        samples[row["sample_token"]]["sensors"][sensors[mount["sensor_token"]]["channel"]] = {
            "stamp_us": row["timestamp"],
            "file": row["filename"],
            "size_px": (row["width"], row["height"]),
            "matrix": mount["camera_intrinsic"],
            "mount": place(mount),
            "ego": place(poses[row["ego_pose_token"]]),
        }
    kinds = {t: categories[row["category_token"]]["name"] for t, row in table("instance").items()}

    def file_box(row: Record) -> None:
        box = row["instance_token"], kinds[row["instance_token"]], place(row), row["size"]
        samples[row["sample_token"]]["boxes"].append(box)

    table("sample_annotation", file_box)
    by_scene = defaultdict(list)
    for sample in sorted(samples.values(), key=lambda sample: sample["timestamp"]):
        by_scene[sample["scene_token"]].append({k: sample[k] for k in ("sensors", "boxes")})
    logs = table("log")
    masks = {log: row["filename"] for row in table("map").values() for log in row["log_tokens"]}
    for token, scene in table("scene").items():
        log = scene["log_token"]
        where = {"location": logs[log]["location"], "mask": masks.get(log)}
        yield {"name": scene["name"], "samples": by_scene[token], **where}


class Index:
    """`first_images` maps each scene's name to the file of its first front image."""

    def __init__(self, tables: Path) -> None:
        self.files = sorted(tables.glob("*.json"))
        self._path = cache_root() / "nuscenes" / f"{fingerprint(self.files, _LAYOUT)}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{self._path}.lock"):
            if not self._path.exists():
                self._build(tables)
        self.first_images = dict(self._rows("SELECT name, image FROM scenes ORDER BY name"))

    def _build(self, tables: Path) -> None:
        (partial := self._path.with_suffix(".partial")).unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(partial)) as database, database:
            database.execute("CREATE TABLE scenes (name TEXT PRIMARY KEY, image TEXT, record BLOB)")
            try:
                for scene in _scenes(tables):
                    image = scene["samples"][0]["sensors"]["CAM_FRONT"]["file"]
                    row = scene["name"], image, zlib.compress(json.dumps(scene).encode(), 1)
                    database.execute("INSERT INTO scenes VALUES (?, ?, ?)", row)
            except (LookupError, TypeError) as error:
                raise DriveError(f"the tables in {tables} are incomplete: no {error}") from None
        partial.rename(self._path)

    def _rows(self, query: str, *values: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(self._path)) as database:
            return database.execute(query, values).fetchall()

    def scene(self, name: str) -> Record:
        ((record,),) = self._rows("SELECT record FROM scenes WHERE name = ?", name)
        return dict(json.loads(zlib.decompress(record)))
