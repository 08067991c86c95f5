"""The calibration file: lenses and mounts that a bag lacks, or has wrong."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import yaml

from geocog.logs import wire
from geocog.logs.input_messages import info_message
from geocog.scene.errors import CalibrationError
from geocog.scene.observation import FRONT
from geocog.scene.poses import Floats, transform
from geocog.scene.schema import Schema, validated

# Optical axes (x right, y down, z ahead) in a body's (x ahead, y left, z up).
_BODY_FROM_OPTICAL = transform([0, 0, 0], [-0.5, 0.5, -0.5, 0.5])
_MAX_OFFSET_M = 30.0


class Matrix(Schema):
    rows: int
    cols: int
    data: tuple[float, ...]

    @pydantic.model_validator(mode="after")
    def _is_full(self) -> "Matrix":
        if len(self.data) != self.rows * self.cols:
            raise ValueError(f"{len(self.data)} numbers do not fill {self.rows}x{self.cols}")
        return self


class RosCamera(Schema):
    """The YAML that ROS's `camera_calibration` writes."""

    image_width: int = pydantic.Field(gt=0)
    image_height: int = pydantic.Field(gt=0)
    camera_name: str | int | None = None
    camera_matrix: Matrix
    distortion_model: str = "plumb_bob"
    distortion_coefficients: Matrix | None = None
    rectification_matrix: Matrix | None = None
    projection_matrix: Matrix | None = None

    @pydantic.model_validator(mode="after")
    def _has_shapes(self) -> "RosCamera":
        if self.camera_matrix.data[6:] != (0, 0, 1):
            raise ValueError("camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
        if self.projection_matrix and len(self.projection_matrix.data) != 12:
            raise ValueError("projection_matrix must have 3 rows and 4 columns")
        return self

    def message(self, stamp_ns: int, frame: str) -> Any:
        matrices = self.distortion_coefficients, self.camera_matrix, self.projection_matrix
        size, lens = (self.image_width, self.image_height), [m.data if m else () for m in matrices]
        return info_message(wire.header(stamp_ns, frame), *size, self.distortion_model, *lens)


class CameraMount(Schema):
    """`rpy_deg` turns a camera that looks ahead; `optical_xyzw` is that of its optical frame."""

    parent: str | None = None
    xyz_m: tuple[float, float, float]
    rpy_deg: tuple[float, float, float] | None = None
    optical_xyzw: tuple[float, float, float, float] | None = None

    @pydantic.model_validator(mode="after")
    def _is_rigid(self) -> "CameraMount":
        if (self.rpy_deg is None) == (self.optical_xyzw is None):
            raise ValueError("give either rpy_deg or optical_xyzw")
        if self.optical_xyzw and not 0.99 < math.hypot(*self.optical_xyzw) < 1.01:
            raise ValueError("optical_xyzw is not a unit quaternion")
        if math.hypot(*self.xyz_m) > _MAX_OFFSET_M:
            raise ValueError(f"xyz_m is over {_MAX_OFFSET_M:.0f} m away; give it in metres")
        return self

    @property
    def parent_from_camera(self) -> Floats:
        if self.optical_xyzw:
            return transform(self.xyz_m, self.optical_xyzw)
        roll, pitch, yaw = (
            transform([0, 0, 0], [*axis * math.sin(half), math.cos(half)])
            for axis, half in zip(np.eye(3), np.radians(self.rpy_deg or ()) / 2, strict=True)
        )
        return transform(self.xyz_m, [0, 0, 0, 1]) @ yaw @ pitch @ roll @ _BODY_FROM_OPTICAL


class Camera(Schema):
    camera_info: RosCamera | None = None
    mount: CameraMount | None = None
    rectified: bool | None = None


class Calibrations(Schema):
    """`cameras` are by name. `map` is the Lanelet2 file that the bag's routes were made on."""

    cameras: dict[str, Camera] = pydantic.Field(default_factory=dict, min_length=1)
    map: Path | None = None


def _load(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise CalibrationError(f"cannot read the calibration {path}: {cause}") from None


def read_calibration(path: Path) -> Calibrations:
    """A file of `camera_calibration` by itself describes the front lens."""
    data = _load(path)
    if not isinstance(data, dict) or not data:
        raise CalibrationError(f"{path} holds no calibration; it must begin with `cameras:`")
    if "camera_matrix" in data:
        front = Camera(camera_info=validated(RosCamera, data, path, CalibrationError))
        return Calibrations(cameras={FRONT: front})
    cameras = data.get("cameras")
    for camera in cameras.values() if isinstance(cameras, dict) else ():
        if isinstance(camera, dict) and isinstance(name := camera.get("camera_info"), str):
            other = path.parent / Path(name).expanduser()
            camera["camera_info"] = validated(RosCamera, _load(other), other, CalibrationError)
    if isinstance(name := data.get("map"), str):
        data["map"] = path.parent / Path(name).expanduser()
    return validated(Calibrations, data, path, CalibrationError)
