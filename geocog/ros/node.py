"""The lifecycle node around a job."""

import time
import traceback

import rclpy
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from geocog.planners.selection import faster_than
from geocog.ros import parameters
from geocog.ros.jobs import Job
from geocog.ros.session import Session
from geocog.safety import fitness
from geocog.scene.errors import GeocogError, UnfitError

SUCCESS = TransitionCallbackReturn.SUCCESS

# A frame hangs only when it also takes so many times longer than the first one did.
_PATIENCE = 10


class JobNode(LifecycleNode):
    """Configuring loads the bundle. Only an active node subscribes and works."""

    def __init__(self, name: str, kind: type[Job]) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        parameters.declare(self, parameters.read(self, kind.schema), read_only=False)
        self._kind = kind
        self._job: Job | None = None
        self._session: Session | None = None

    def _load(self) -> Job:
        settings = parameters.read(self, self._kind.schema)
        self._caveats = fitness.admit(settings.bundle, settings.use)
        job = self._kind(settings)
        start = time.monotonic()
        job.warm_up()
        hang_s = max(settings.hang_timeout_s, _PATIENCE * (time.monotonic() - start))
        self._settings = settings.model_copy(update={"hang_timeout_s": hang_s})
        if settings.use == "control" and "plan" in job.outputs:
            backend, latency_ms = job.model.backend, job.latency_ms()
            faster = [*faster_than(job.model.bundle_id, backend), *job.shortcuts()]
            if cause := fitness.too_slow(latency_ms, backend, settings.rules, faster):
                raise UnfitError(f"{settings.bundle} must not feed a controller: {cause}")
            self.get_logger().info(f"a plan takes {latency_ms:.0f} ms")
        return job

    def on_configure(self, state: object) -> TransitionCallbackReturn:
        try:
            self._job = job = self._load()
        except Exception as error:  # rclpy would swallow it without a word.
            ours = isinstance(error, GeocogError)
            self.get_logger().error(str(error) if ours else traceback.format_exc())
            return TransitionCallbackReturn.FAILURE
        marks = ", ".join([f"use {self._settings.use}", *self._caveats])
        self.get_logger().info(f"bundle {job.model.bundle_id} runs on {job.model.backend}: {marks}")
        return SUCCESS

    def on_activate(self, state: object) -> TransitionCallbackReturn:
        assert self._job is not None
        self._job.model.reset()
        self._session = Session(self, self._job, self._settings, self._caveats)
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
