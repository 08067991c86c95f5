"""Commands from the routes that a vehicle is sent, live or in a bag."""

from typing import Any

import numpy as np

from geocog.logs import wire
from geocog.logs.lanelets import Centres, read_archive, route_line
from geocog.scene.ego import Command, EgoState
from geocog.scene.errors import MessageError
from geocog.scene.route import Route

_NONE = "no route has arrived"


class Navigator:
    """The newest route counts, and an empty one cancels it. `fault` explains `unknown`."""

    def __init__(self, centres: Centres | None = None) -> None:
        self._centres, self._map_fault = centres, "no map has arrived"
        self._route: Route | None = None
        self._lanelets: Any = None
        self._frame, self.fault = "", _NONE

    def take(self, kind: str, message: Any) -> None:
        """A `Path`, a `LaneletRoute` or a `LaneletMapBin`."""
        if kind == wire.LANELET_MAP:
            try:
                self._centres = read_archive(bytes(message.data))
            except MessageError as error:
                self._centres, self._map_fault = None, str(error)
            if self._lanelets:
                self.take(wire.LANELET_ROUTE, self._lanelets)
            return
        self._lanelets = message if kind == wire.LANELET_ROUTE else None
        self._route, self._frame = None, message.header.frame_id.lstrip("/")
        try:
            self._route = self._read(message)
        except MessageError as error:
            self.fault = str(error)

    def _read(self, message: Any) -> Route:
        if not (message.segments if self._lanelets else message.poses):
            raise MessageError("the route is empty")
        if not self._lanelets:
            return Route(np.array([wire.planar(each.pose)[:2] for each in message.poses]))
        if not self._centres:
            raise MessageError(self._map_fault)
        lanelets = [segment.preferred_primitive.id for segment in message.segments]
        return Route(
            route_line(self._centres, lanelets, np.array(wire.planar(message.goal_pose)[:2]))
        )

    def command(self, ego: EgoState) -> Command:
        if route := self._route:
            if self._frame not in ("", ego.frame):
                self.fault = f"the route is in {self._frame!r}, and the odometry in {ego.frame!r}"
            elif (command := route.command(ego)).direction == "unknown":
                self.fault = "the vehicle is off the route"
            elif route.arrived:
                self.fault = "the route has ended"
            else:
                self.fault = ""
                return command
        return Command(ego.stamp_ns, "unknown")
