"""The commands that a bag's routes give along its track."""

from pathlib import Path

from geocog.logs import wire
from geocog.logs.bag.container import Bag
from geocog.logs.bag.seeking import readable
from geocog.logs.lanelets import read_osm
from geocog.logs.navigator import Navigator
from geocog.scene.ego import Command, EgoTrack
from geocog.scene.errors import MessageError

_PERIOD_NS = 100_000_000


def route_commands(bag: Bag, topic: str, map_file: Path | None, track: EgoTrack) -> list[Command]:
    """Each change of command. A route holds from its stamp. Raises if none ever applies."""
    navigator, kind = Navigator(read_osm(map_file) if map_file else None), bag.kinds[topic]
    maps = [name for name, other in bag.kinds.items() if other == wire.LANELET_MAP]
    if kind == wire.LANELET_ROUTE and maps and not map_file:
        for _, message in readable(bag, maps[0]):
            navigator.take(wire.LANELET_MAP, message)
            break
    routes = (
        (wire.nanoseconds(m.header.stamp) or then_ns, m) for then_ns, m in readable(bag, topic)
    )
    commands: list[Command] = []
    coming, due_ns = next(routes, None), 0
    for index, stamp_ns in enumerate(track.stamps_ns.tolist()):
        if stamp_ns < due_ns:
            continue
        while coming and coming[0] <= stamp_ns:
            navigator.take(kind, coming[1])
            coming = next(routes, None)
        command, due_ns = navigator.command(track[index]), stamp_ns + _PERIOD_NS
        if not commands or command.direction != commands[-1].direction:
            commands.append(command)
    if all(command.direction == "unknown" for command in commands):
        raise MessageError(navigator.fault)
    return commands
