"""The centre lines of a Lanelet2 map, and a route's line through them."""

import contextlib
import importlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from geocog.scene import path
from geocog.scene.errors import MessageError
from geocog.scene.poses import Floats

# From a lanelet's id to its points `[n, 2]` in the direction of travel. Raises `KeyError`.
Centres = Callable[[int], Floats]
_STEP_M = 1.0


def _resampled(line: Floats, count: int) -> Floats:
    curve = path.Path(line)
    return curve.at(np.linspace(0, curve.length_m, count))[:, :2]


def _between(left: Floats, right: Floats) -> Floats:
    """Bounds are stored in either direction: the lane runs the way that has `left` on its left."""
    count = 2 + int(path.Path(left).length_m / _STEP_M)
    left, right = (_resampled(bound, count) @ [1, 1j] for bound in (left, right))
    if np.abs(left - right).sum() > np.abs(left - right[::-1]).sum():
        right = right[::-1]
    centre = (left + right) / 2
    if (np.gradient(centre).conj() * (left - right)).imag.sum() < 0:
        centre = centre[::-1]
    return np.column_stack([centre.real, centre.imag])


def read_osm(file: Path) -> Centres:
    """Of a map whose points have `local_x` and `local_y`, as Autoware's map tools write them."""
    try:
        root = ElementTree.parse(file).getroot()
        points = {}
        for node in root.iter("node"):
            tags = {tag.get("k"): tag.get("v", "") for tag in node}
            points[node.get("id")] = float(tags["local_x"]), float(tags["local_y"])
    except (OSError, ElementTree.ParseError, ValueError) as error:
        raise MessageError(f"cannot read the map {file}: {error}") from None
    except KeyError:
        raise MessageError(
            f"the points of {file} have no local_x and local_y; use the map's topic instead"
        ) from None
    ways = {way.get("id"): [nd.get("ref") for nd in way.iter("nd")] for way in root.iter("way")}
    members = {
        relation.get("id"): {member.get("role"): member.get("ref") for member in relation}
        for relation in root.iter("relation")
    }

    def centre(lanelet: int) -> Floats:
        bounds = (ways[members[str(lanelet)][side]] for side in ("left", "right"))
        return _between(*(np.array([points[ref] for ref in bound]) for bound in bounds))

    return centre


def read_archive(data: bytes) -> Centres:
    """Of a `LaneletMapBin`. It is a Boost archive, which only Lanelet2 itself can read."""
    try:
        import lanelet2

        with contextlib.suppress(ImportError):  # It registers Autoware's kinds of traffic rule.
            importlib.import_module("autoware_lanelet2_extension_python.regulatory_elements")
        with tempfile.NamedTemporaryFile(suffix=".bin") as file:
            file.write(data)
            file.flush()
            whole = lanelet2.io.load(file.name, lanelet2.io.Origin(0, 0))
    except (ImportError, RuntimeError, MemoryError) as error:
        raise MessageError(
            f"the map's topic needs Autoware's Lanelet2 for Python ({error}); "
            "give the map's .osm file instead"
        ) from None

    def centre(lanelet: int) -> Floats:
        if not whole.laneletLayer.exists(lanelet):
            raise KeyError(lanelet)
        found = whole.laneletLayer[lanelet]
        return _between(
            *(np.array([(p.x, p.y) for p in b]) for b in (found.leftBound, found.rightBound))
        )

    return centre


def route_line(centres: Centres, lanelets: Sequence[int], goal_xy: Floats) -> Floats:
    """Up to the goal. A change of lane is spread over the lanelet that it leads into."""
    lines: list[Floats] = []
    for lanelet in lanelets:
        try:
            line = centres(lanelet)
        except (LookupError, ValueError):
            raise MessageError(
                f"the map has no usable lanelet {lanelet}; give the map that the route was made on"
            ) from None
        if lines:
            line = line + (lines[-1][-1] - line[0]) * np.linspace(1, 0, len(line))[:, None]
        lines.append(line)
    last = path.Path(lines[-1])
    goal_m = float(last.project(goal_xy)[0].clip(0, last.length_m))
    return np.vstack([*lines[:-1], last.xy[last.stations_m < goal_m], last.at(goal_m)[:2]])
