"""Turns a route into a command for each moment of odometry."""

import functools
from pathlib import Path

from pydantic import Field

from geocog.logs import wire
from geocog.logs.input_messages import to_events, to_message
from geocog.logs.lanelets import read_osm
from geocog.logs.navigator import Navigator
from geocog.ros import interfaces, wiring
from geocog.ros.health import OK, WARN, diagnostics, with_wiring
from geocog.ros.interfaces import INPUT, LATCHED, OUTPUT, RELIABLE, Input, ros_class, sensor
from geocog.ros.plain import PlainNode
from geocog.scene.ego import EgoState
from geocog.scene.errors import OdometryError
from geocog.scene.schema import Schema

_PERIOD_NS = 50_000_000


class RouteSettings(Schema):
    autoware: bool = Field(default=False, description="Read a LaneletRoute in place of a Path.")
    map_file: str = Field(default="", description="A Lanelet2 .osm file, in place of the topic.")


class RouteNode(PlainNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        settings = self.configured(RouteSettings)
        file = Path(settings.map_file).expanduser() if settings.map_file else None
        self._navigator, self._last_ns = Navigator(read_osm(file) if file else None), 0
        self._send = self.outlet(f"{OUTPUT}/command", wire.COMMAND, RELIABLE)
        self._diagnose = self.outlet(interfaces.DIAGNOSTICS, wire.DIAGNOSTICS, RELIABLE)
        if settings.autoware:
            routes = [Input(f"{INPUT}/route", wire.LANELET_ROUTE, LATCHED)]
            routes += [Input(f"{INPUT}/map", wire.LANELET_MAP, LATCHED)] * (not file)
        else:
            # A path may be latched or repeated, and no one subscription gets both kinds.
            routes = [Input(f"{INPUT}/path", wire.PATH, qos) for qos in (sensor(1), LATCHED)]
        for source in routes:
            take = functools.partial(self._navigator.take, source.kind)
            self.create_subscription(ros_class(source.kind), source.topic, take, source.qos)
        odometry = Input(f"{INPUT}/odometry", wire.ODOMETRY, sensor(1))
        self.listen(odometry.topic, odometry.kind, odometry.qos, self._on_odometry)
        self._sources = [odometry, *(routes if settings.autoware else routes[:1])]
        interfaces.housekeeping(self, self._report)

    def _on_odometry(self, data: bytes) -> None:
        try:
            (ego,) = to_events(data, wire.ODOMETRY)
        except OdometryError:  # The guard reports it, and the command expires.
            return
        assert isinstance(ego, EgoState)
        if not 0 <= ego.stamp_ns - self._last_ns < _PERIOD_NS:
            self._last_ns = ego.stamp_ns
            self._send(to_message(self._navigator.command(ego)))

    def _report(self) -> None:
        fault = self._navigator.fault
        level, code, text = (WARN, "no_route", fault) if fault else (OK, "ok", "on the route")
        level, code, text = with_wiring(
            level, code, text, wiring.explain(self, self._sources, code)
        )
        name, now_ns = self.get_fully_qualified_name(), self.get_clock().now().nanoseconds
        self._diagnose(diagnostics(name, now_ns, level, text, {"code": code}))
