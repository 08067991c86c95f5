"""NAVSIM and Bench2Drive files, written to their specifications without the readers' help."""

import contextlib
import gzip
import json
import pickle
import sqlite3
import struct

import cv2
import numpy as np
import pyproj
import shapely
from scipy.spatial.transform import Rotation

YAWS_DEG = {"F0": 0, "L0": 55, "L1": 111, "L2": 141, "R0": -55, "R1": -111, "R2": -141, "B0": 180}
OPTICAL = np.array([[0, 0, 1.0], [-1, 0, 0], [0, -1, 0]])
JPEG = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 255, (90, 160, 3), np.uint8))[1]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_geopackage(path, road):
    """`road` is a map of the NAVSIM vectors."""
    to_degrees = pyproj.Transformer.from_crs(32619, 4326, always_xy=True).transform

    def blob(kind, points):
        shape = kind(np.column_stack(to_degrees(*np.array(points).T)))
        return b"GP\0\3" + struct.pack("<i4d", 4326, *shape.bounds) + shape.wkb

    def polygons(name, **columns):
        return [
            {"fid": int(row["id"]), "geom": blob(shapely.Polygon, row["polygon"])}
            | {column: row[key] and float(row[key]) for column, key in columns.items()}
            for row in road[name]
        ]

    links = {"exit_lane_fid": "from_lane", "entry_lane_fid": "to_lane"}
    limit = {"speed_limit_mps": "speed_limit"}
    layers = {
        "lane_groups_polygons": ("roadblocks", {}),
        "intersections": ("intersections", {}),
        "carpark_areas": ("carparks", {}),
        "lane_group_connectors": (
            "roadblock_connectors",
            {"from_lane_group_fid": "from_roadblock", "to_lane_group_fid": "to_roadblock"},
        ),
        "lanes_polygons": ("lanes", {"lane_group_fid": "roadblock"} | limit),
        "lane_connectors": (
            "lane_connectors",
            {"lane_group_connector_fid": "roadblock_connector"} | links | limit,
        ),
        "gen_lane_connectors_scaled_width_polygons": (
            "lane_connectors",
            {"lane_connector_fid": "id"},
        ),
    }
    tables = {
        table: (list(columns), polygons(name, **columns))
        for table, (name, columns) in layers.items()
    }
    keys = {"lanes": "lane_fid", "lane_connectors": "lane_connector_fid"}
    lines = [
        {"geom": blob(shapely.LineString, row["baseline"]), key: float(row["id"])}
        for name, key in keys.items()
        for row in road[name]
    ]
    tables["baseline_paths"] = (list(keys.values()), lines)
    path.parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE meta (key, value);
            INSERT INTO meta VALUES ('projectedCoordSystem', 'epsg:32619');
            CREATE TABLE gpkg_spatial_ref_sys (srs_id, organization, organization_coordsys_id);
            INSERT INTO gpkg_spatial_ref_sys VALUES (4326, 'EPSG', 4326);
            CREATE TABLE gpkg_geometry_columns (table_name, column_name, srs_id);""")
        for table, (columns, rows) in tables.items():
            database.execute(
                f"CREATE TABLE {table} ({', '.join(['fid INTEGER PRIMARY KEY', 'geom', *columns])})"
            )
            database.execute("INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', 4326)", [table])
            for row in rows:
                database.execute(
                    f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
                    [*row.values()],
                )


def navsim_cameras(sensors, name):
    cameras = {}
    for camera, yaw in YAWS_DEG.items():
        write(sensors / (path := f"{name}/CAM_{camera}/0.jpg"), JPEG)
        cameras[f"CAM_{camera}"] = {
            "data_path": path,
            "sensor2lidar_rotation": Rotation.from_euler("z", yaw, degrees=True).as_matrix()
            @ OPTICAL,
            "sensor2lidar_translation": np.array([1.5, 0, 1.5]),
            "cam_intrinsic": np.array([[100.0, 0, 80], [0, 100, 45], [0, 0, 1]]),
            "distortion": np.array([-0.1, 0, 0, 0, 0]),
        }
    return cameras


def token(scene, index):
    return f"{int(scene['id'][1:]):012}e{index:03}"


def log_frames(scene, cameras):
    """The 14 frames of a scene of the NAVSIM vectors, of which the fourth is the present."""
    for index, frame in enumerate(scene["frames"]):
        x, y, heading = frame["pose"]
        back = Rotation.from_euler("z", -heading)
        found = [
            (track, s) for track in scene["tracks"] for s in track["samples"] if s[0] == index - 3
        ]
        boxes = [
            [*back.apply([s[1] - x, s[2] - y, 1]), t["length"], t["width"], 2, s[3] - heading]
            for t, s in found
        ]
        yield {
            "token": token(scene, index),
            "timestamp": frame["timestamp_us"],
            "map_location": scene["map"],
            "roadblock_ids": scene["route_roadblock_ids"],
            "ego2global_translation": np.array([x, y, 0]),
            "ego2global_rotation": np.array([np.cos(heading / 2), 0, 0, np.sin(heading / 2)]),
            "ego_dynamic_state": frame["dynamic_state"],
            "driving_command": np.array([1, 0, 0, 0]),
            "traffic_lights": [(int(name), red) for name, red in frame["traffic_lights"]],
            "cams": cameras,
            "anns": {
                "gt_boxes": np.reshape(boxes, (-1, 7)),
                "gt_names": np.array([track["type"] for track, _ in found]),
                "gt_velocity_3d": np.reshape([back.apply([*s[4:], 0]) for _, s in found], (-1, 3)),
                "track_tokens": [track["token"] for track, _ in found],
            },
        }


def write_navsim(root, vectors, scenes):
    for name in {scene["map"] for scene in scenes}:
        write_geopackage(root / "maps" / name / "9.1" / "map.gpkg", vectors["maps"][name])
    for number, scene in enumerate(scenes):
        frames = list(
            log_frames(scene, navsim_cameras(root / "sensor_blobs" / "test", scene["id"]))
        )
        write(
            root / "navsim_logs" / "test" / f"{scene['id']}.pkl",
            pickle.dumps(frames, 2 + number % 4),
        )
    return root


def carla(x, y, yaw_deg, z=0):
    """A left-handed transform: x ahead, y to the right, yaw clockwise from above."""
    cos, sin = np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1]])


def write_clip(folder, frames=30):
    """The rear axle turns right at 5 m/s on a radius of 20 m. A van stands ahead, to the right."""
    mounts = {"CAM_FRONT": carla(0.8, 0, 0, 1.6), "CAM_FRONT_RIGHT": carla(0.27, 0.55, 55, 1.6)}
    lens = {
        "intrinsic": [[100, 0, 80], [0, 100, 45], [0, 0, 1]],
        "image_size_x": 160,
        "image_size_y": 90,
    }
    for index in range(frames):
        turn = 0.025 * index
        axle = carla(100 + 20 * np.sin(turn), 50 + 20 - 20 * np.cos(turn), np.degrees(turn))
        van = {
            "class": "vehicle",
            "base_type": "van",
            "id": 7,
            "center": [115, 53, 1],
            "extent": [2.5, 1, 1],
            "rotation": [0, 0, 0],
            "world2vehicle": np.linalg.inv(carla(115, 53, 30)).tolist(),
        }
        ego = {"class": "ego_vehicle", "world2ego": np.linalg.inv(axle @ carla(1.4, 0, 0)).tolist()}
        annotation = {
            "speed": None if index == 5 else 5.0,
            "theta": float("nan"),
            "command_near": 2,
            "sensors": {name: lens | {"cam2ego": m.tolist()} for name, m in mounts.items()}
            | {"LIDAR_TOP": {}},
            "bounding_boxes": [ego, van, {"class": "traffic_sign"}],
        }
        write(
            folder / "anno" / f"{index:05}.json.gz", gzip.compress(json.dumps(annotation).encode())
        )
        for name in mounts:
            write(folder / "camera" / f"rgb_{name[4:].lower()}" / f"{index:05}.jpg", JPEG)
    return folder
