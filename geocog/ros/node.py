"""The lifecycle node around a job."""

import traceback
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from geocog.ros.jobs import Job
from geocog.ros.session import Session
from geocog.scene.errors import ConfigError, GeocogError

SUCCESS = TransitionCallbackReturn.SUCCESS

_GEOMETRIES = ("auto", "rectified", "distorted")
_PARAMETERS = {
    "bundle": ("", "Bundle folder or hub id."),
    "backend": ("auto", "Back end; auto is the fastest that has passed its parity check here."),
    "image_geometry": ("auto", "rectified, distorted, or auto: by 'rect' in the topic's name."),
    "autostart": (True, "Configure and activate at start-up."),
    "input_timeout_s": (2.0, "Diagnostics report an input that is silent for this long."),
    "lockstep": (False, "Take every input reliably and send a receipt for it, as replay needs."),
}


class JobNode(LifecycleNode):
    """Configuring loads the bundle. Only an active node subscribes and works."""

    def __init__(self, name: str, kind: type[Job]) -> None:
        super().__init__(name)
        self._kind, self._defaults = kind, _PARAMETERS | kind.parameters
        for key, (default, description) in self._defaults.items():
            # Typed in `settings`, so that `2` is as good as `2.0`, and a mistake gets a message.
            descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
            self.declare_parameter(key, default, descriptor)
        self._job: Job | None = None
        self._session: Session | None = None

    def settings(self) -> dict[str, Any]:
        found = {name: self.get_parameter(name).value for name in self._defaults}
        for name, (default, _) in self._defaults.items():
            if (type(found[name]), type(default)) not in ((type(default),) * 2, (int, float)):
                raise ConfigError(f"{name} must be like {default!r}, not {found[name]!r}")
        if found["image_geometry"] not in _GEOMETRIES:
            raise ConfigError(f"image_geometry must be one of {', '.join(_GEOMETRIES)}")
        if not found["input_timeout_s"] > 0:
            raise ConfigError("input_timeout_s must be above zero")
        if not found["bundle"]:
            raise ConfigError("no bundle is given; launch with bundle:=FOLDER")
        return found

    def on_configure(self, state: object) -> TransitionCallbackReturn:
        try:
            self._settings = self.settings()
            job = self._kind(self._settings)
            job.warm_up()
        except Exception as error:  # rclpy would swallow it without a word.
            ours = isinstance(error, GeocogError)
            self.get_logger().error(str(error) if ours else traceback.format_exc())
            return TransitionCallbackReturn.FAILURE
        self._job = job
        self.get_logger().info(f"bundle {job.model.bundle_id} runs on {job.model.backend}")
        return SUCCESS

    def on_activate(self, state: object) -> TransitionCallbackReturn:
        assert self._job is not None
        self._job.model.reset()
        self._session = Session(self, self._job, self._settings)
        return SUCCESS

    def on_deactivate(self, state: object = None) -> TransitionCallbackReturn:
        if self._session:
            self._session.close()
            self._session = None
        return SUCCESS

    def on_cleanup(self, state: object) -> TransitionCallbackReturn:
        self.on_deactivate()
        self._job = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def run(self) -> int:
        steps = self.trigger_configure, self.trigger_activate
        if self.get_parameter("autostart").value and any(step() != SUCCESS for step in steps):
            return 2
        rclpy.spin(self)
        return 0

    def close(self) -> None:
        self.on_deactivate()
        self.destroy_node()
