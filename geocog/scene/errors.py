"""One exception type a fault. A message names the cause and, where there is one, the fix."""

from dataclasses import dataclass


class GeocogError(Exception):
    """A fault that the user can act on. `code` is what diagnostics and reports carry."""

    code = "error"


class ImageError(GeocogError):
    code = "bad_image"


class CalibrationError(GeocogError):
    code = "bad_calibration"


class OdometryError(GeocogError):
    code = "bad_odometry"


class CommandError(GeocogError):
    code = "bad_command"


class MessageError(GeocogError):
    code = "bad_message"


class DriveError(GeocogError):
    code = "bad_drive"


class BundleError(GeocogError):
    code = "bad_bundle"


class UnfitError(GeocogError):
    code = "unfit"


class BackendError(GeocogError):
    code = "backend_unavailable"


class InferenceError(GeocogError):
    code = "inference_failed"


class OutOfMemoryError(InferenceError):
    code = "out_of_memory"


class ConfigError(GeocogError):
    code = "bad_config"


class RosError(GeocogError):
    code = "ros_failure"


@dataclass(frozen=True)
class Failure:
    """A frame that got no plan."""

    stamp_ns: int
    code: str
    message: str

    @classmethod
    def of(cls, stamp_ns: int, error: GeocogError) -> "Failure":
        return cls(stamp_ns, error.code, str(error))
