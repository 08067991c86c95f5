"""The lifecycle node around a planner."""

import logging
import traceback
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from geocog.logs import wire
from geocog.logs.input_messages import names_rectified, to_events
from geocog.logs.plan_messages import OUTPUTS, plan_messages
from geocog.planners import Planner, load_planner
from geocog.ros import interfaces
from geocog.ros.health import ERROR, Health
from geocog.ros.interfaces import LOCKSTEP, OUTPUT, RELIABLE, Input, ros_class
from geocog.ros.worker import NewestOnly
from geocog.scene.errors import ConfigError, GeocogError, InferenceError
from geocog.scene.observation import Observation
from geocog.scene.synchroniser import Synchroniser
from geocog.scene.synthetic import synthetic_observations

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


class PlannerNode(LifecycleNode):
    """Configuring loads the bundle. Only an active node subscribes and plans."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        for key, (default, description) in _PARAMETERS.items():
            self.declare_parameter(key, default, ParameterDescriptor(description=description))
        self._planner: Planner | None = None
        self._session: _Session | None = None

    def setting(self, name: str) -> Any:
        return self.get_parameter(name).value

    def on_configure(self, state: object) -> TransitionCallbackReturn:
        try:
            if self.setting("image_geometry") not in _GEOMETRIES:
                raise ConfigError(f"image_geometry must be one of {', '.join(_GEOMETRIES)}")
            if not self.setting("input_timeout_s") > 0:
                raise ConfigError("input_timeout_s must be above zero")
            if not self.setting("bundle"):
                raise ConfigError("no bundle is given; launch with bundle:=FOLDER")
            planner = load_planner(self.setting("bundle"), self.setting("backend"))
            # The first real frame then finds the weights in memory and the prompt prefix cached.
            planner.plan(synthetic_observations(planner.cameras, 1)[0])
        except Exception as error:  # rclpy would swallow it without a word.
            self.get_logger().error(_describe(error))
            return TransitionCallbackReturn.FAILURE
        self._planner = planner
        self.get_logger().info(f"bundle {planner.bundle_id} runs on {planner.backend}")
        return SUCCESS

    def on_activate(self, state: object) -> TransitionCallbackReturn:
        assert self._planner is not None
        self._planner.reset()
        self._session = _Session(self, self._planner)
        return SUCCESS

    def on_deactivate(self, state: object = None) -> TransitionCallbackReturn:
        if self._session:
            self._session.close()
            self._session = None
        return SUCCESS

    def on_cleanup(self, state: object) -> TransitionCallbackReturn:
        self.on_deactivate()
        self._planner = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, GeocogError) else traceback.format_exc()


class _Session:
    """One active period. Callbacks only unpack and queue; a worker decodes images and plans."""

    def __init__(self, node: PlannerNode, planner: Planner) -> None:
        self._node, self._planner, self._lockstep = node, planner, node.setting("lockstep")
        cameras = [camera.name for camera in planner.cameras]
        sources = interfaces.inputs(cameras)
        streams, self._rectified = defaultdict(list), dict.fromkeys(["", *cameras], False)
        for source in filter(lambda source: source.stream, sources):
            streams[source.stream].append(topic := node.resolve_topic_name(source.topic))
            self._rectified[source.camera] |= names_rectified(topic)
        if (geometry := node.setting("image_geometry")) != "auto":
            self._rectified = dict.fromkeys(self._rectified, geometry == "rectified")
        self._health = Health(streams, node.setting("input_timeout_s"))
        self._synchroniser = Synchroniser(cameras)
        self._logged_code, self._announced = "", False

        outputs = {name: (f"{OUTPUT}/{name}", kind, RELIABLE) for name, kind in OUTPUTS.items()}
        outputs["diagnostics"] = (interfaces.DIAGNOSTICS, wire.DIAGNOSTICS, RELIABLE)
        if self._lockstep:
            outputs["receipt"] = (f"{OUTPUT}/receipt", wire.RECEIPT, LOCKSTEP)
        self._publishers = {
            name: node.create_publisher(ros_class(kind), topic, qos)
            for name, (topic, kind, qos) in outputs.items()
        }
        self._worker = NewestOnly(self._plan)
        self._subscriptions = [
            # Raw, because rclpy's own unpacking of an image costs more than its transport.
            node.create_subscription(
                ros_class(source.kind),
                source.topic,
                self._receiver(source),
                LOCKSTEP if self._lockstep else source.qos,
                raw=True,
            )
            for source in sources
        ]
        # Steady time, so that a stopped /clock does not silence diagnostics.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(0.5, self._tick, clock=steady)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        self._worker.stop()
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _receiver(self, source: Input) -> Callable[[bytes], None]:
        def receive(data: bytes) -> None:
            self._health.heard(source.stream)
            try:
                for event in to_events(
                    data, source.kind, source.camera, self._rectified[source.camera]
                ):
                    if observation := self._synchroniser.add(event):
                        return self._worker.offer(observation)
            except GeocogError as fault:
                self._health.failed(fault)
                return self._acknowledge(fault=fault)
            self._acknowledge()

        return receive

    def _plan(self, observation: Observation) -> None:
        planner = self._planner
        try:
            plan = planner.plan(observation)
        except Exception as error:  # The node must outlive any one frame.
            fault = error if isinstance(error, GeocogError) else InferenceError(repr(error))
            self._health.failed(fault)
            self._acknowledge(fault=fault)
        else:
            frame = observation.cameras[planner.cameras[0].name].calibration.lens.frame
            for output in plan_messages(plan, planner.bundle_id, planner.backend, frame).items():
                self._publish(*output)
            self._health.planned(plan)
            self._acknowledge(planned=True)
        self._report()

    def _publish(self, name: str, message: Any) -> None:
        if self._node.context.ok():
            self._publishers[name].publish(wire.serialise(message))

    def _acknowledge(self, planned: bool = False, fault: GeocogError | None = None) -> None:
        if self._lockstep:
            cause = (fault.code, str(fault)) if fault else ("", "")
            self._publish("receipt", wire.make(wire.RECEIPT)(planned, *cause))

    def _tick(self) -> None:
        if not self._announced and self._publishers["plan"].get_subscription_count():
            self._announced = True
            self._acknowledge()
        self._report()

    def _report(self) -> None:
        node, planner = self._node, self._planner
        facts = {
            "bundle": planner.bundle_id,
            "backend": planner.backend,
            "frames_skipped": self._worker.skipped,
            "images_unmatched": self._synchroniser.dropped,
        }
        now_ns = node.get_clock().now().nanoseconds
        self._publish(
            "diagnostics", self._health.message(node.get_fully_qualified_name(), now_ns, facts)
        )
        level, code, text = self._health.status()
        # In lock-step the other side has the receipts, and sets the pace.
        if level == ERROR and code != self._logged_code and not self._lockstep:
            node.get_logger().error(text)
        self._logged_code = code


def spin(name: str) -> int:
    """Run a planner node until it is interrupted, and return the exit status."""
    logging.basicConfig(format=f"[{name}] %(message)s")
    logging.getLogger("geocog").setLevel(logging.INFO)
    rclpy.init()
    node = PlannerNode(name)
    try:
        start = (node.trigger_configure, node.trigger_activate) if node.setting("autostart") else ()
        if any(transition() != SUCCESS for transition in start):
            return 2
        rclpy.spin(node)
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    finally:
        node.on_deactivate()
        node.destroy_node()
        rclpy.try_shutdown()
    return 0
