"""Closes the loop with the CARLA ros-bridge: mounts and commands in, vehicle control out."""

import numpy as np
from pydantic import Field

from geocog.carla.pedals import Car, Pedals
from geocog.logs import wire
from geocog.logs.input_messages import to_events, to_message, transforms_message
from geocog.logs.navigator import Navigator
from geocog.logs.plan_messages import to_trajectory
from geocog.ros.interfaces import INPUT, LATCHED, OUTPUT, RELIABLE, ros_class
from geocog.ros.plain import PlainNode
from geocog.scene.ego import BASE_FRAME, EgoState
from geocog.scene.errors import RosError
from geocog.scene.poses import planar_transform
from geocog.scene.rig import Mount, Mounts
from geocog.scene.schema import Schema

_CONTROL = "carla_msgs/msg/CarlaEgoVehicleControl"


class CarlaSettings(Schema):
    role: str = Field(default="ego_vehicle", description="The vehicle's role name in CARLA.")
    car: Car = Car()


class CarlaNode(PlainNode):
    """Every odometry message gets a control, so that a bridge that waits never stalls."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        settings = self.configured(CarlaSettings)
        self._role, self._pedals, bridge = (
            settings.role,
            Pedals(settings.car),
            f"/carla/{settings.role}",
        )
        self._navigator = Navigator()
        self._mounts, self._known = Mounts(), dict[str, Mount]()
        self._send_mounts = self.outlet(f"{OUTPUT}/mounts", wire.TRANSFORMS, LATCHED)
        self._send_command = self.outlet(f"{OUTPUT}/command", wire.COMMAND, RELIABLE)
        self._control = self.create_publisher(
            ros_class(_CONTROL), f"{bridge}/vehicle_control_cmd", RELIABLE
        )
        axle = planar_transform(np.array([-settings.car.rear_axle_m, 0, 0]))
        self._add(Mount(0, self._role, BASE_FRAME, axle))
        self.listen(wire.TF, wire.TRANSFORMS, RELIABLE, self._on_transforms)
        self.listen(f"{bridge}/waypoints", wire.PATH, LATCHED, self._on_route)
        self.listen(f"{bridge}/odometry", wire.ODOMETRY, RELIABLE, self._on_odometry)
        self.listen(f"{INPUT}/trajectory", wire.TRAJECTORY, RELIABLE, self._on_trajectory)

    def _add(self, mount: Mount) -> None:
        self._known[mount.child] = mount
        self._mounts.add(mount)
        self._send_mounts(transforms_message([*self._known.values()]))

    def _on_transforms(self, data: bytes) -> None:
        """The bridge repeats its sensors' mounts on /tf, and has no /tf_static."""
        with self.logged():
            for mount in to_events(data, wire.TRANSFORMS):
                assert isinstance(mount, Mount)
                if mount.child.startswith(f"{self._role}/") and mount.child not in self._known:
                    if mount.parent != self._role:
                        raise RosError("the bridge gives no mounts; run it in synchronous mode")
                    self._add(mount)

    def _on_route(self, data: bytes) -> None:
        with self.logged():
            self._navigator.take(wire.PATH, wire.deserialise(data, wire.PATH))

    def _on_trajectory(self, data: bytes) -> None:
        with self.logged():
            self._pedals.follow(to_trajectory(wire.deserialise(data, wire.TRAJECTORY)))

    def _on_odometry(self, data: bytes) -> None:
        message = ros_class(_CONTROL)(brake=1.0)
        with self.logged():
            (state,) = to_events(data, wire.ODOMETRY)
            assert isinstance(state, EgoState)
            ego = self._mounts.at_base(state)
            self._send_command(to_message(self._navigator.command(ego)))
            message.throttle, message.steer, message.brake = map(float, self._pedals.control(ego))
        message.header.stamp = self.get_clock().now().to_msg()
        self._control.publish(message)
