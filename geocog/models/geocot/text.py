"""GeoCoTDrive's words: its grounding template, and its values to and from regions."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from geocog.models.status import GrammarName, listed, named
from geocog.models.template import Choice, Level, Number, Part, Template, Values
from geocog.scene.plan import Region
from geocog.scene.poses import Floats

CATEGORIES = (
    "critical-object",
    "road-boundary",
    "conflict-area",
    "occluded-unknown-area",
    "dense-object-area",
)
NO_REGION, UNSPECIFIED = "none", "unspecified"
GEOMETRY_MARKER = "<GEO_COT>"
# The name of a grounding that is free text with boxes in it, as the released checkpoint's is.
PROSE = "grounding"
INSTRUCTION = (
    "You drive the vehicle that took this front image. Mark the regions that matter for the "
    "command, each with its category and box. Then plan the trajectory as poses (x forward, "
    "y left, heading), in metres and radians."
)

_CORNERS = ("x1", "y1", "x2", "y2")
_BOX = re.compile("<" + ",".join([r"\s*([-+]?\d*\.?\d+)\s*"] * 4) + ">")


def grounding_template(grammar: GrammarName, regions: int) -> Template:
    def region(index: int) -> list[Part]:
        category = Choice(name=f"region{index}", options=(*CATEGORIES, NO_REGION))
        names = [f"region{index}.{corner}" for corner in _CORNERS]
        if grammar == "compact":
            return [category, *(Level(name=name, low=0, step=0.01, count=101) for name in names)]
        corners = ([Number(name=name, maximum=1.0, signed=False)] for name in names)
        return [category, *listed(" <", corners, ", ", ">")]

    gap = ", " if grammar == "text" else ""
    return tuple(listed(" ", map(region, range(regions)), gap, GEOMETRY_MARKER))


def region_values(regions: Sequence[Region], count: int) -> dict[str, Any]:
    """Exactly `count` regions: the missing ones are all zero, as in the paper."""
    values: dict[str, Any] = {PROSE: ""}
    for index, region in enumerate([*regions, *[Region(NO_REGION, (0, 0, 0, 0))] * count][:count]):
        values |= {f"region{index}": region.category}
        values |= named(f"region{index}", _CORNERS, region.box)
    return values


def _structured(values: Values, count: int) -> Values:
    """Prose gives its boxes that have an area, each with the category named last before it."""
    if PROSE not in values:
        return values
    prose, regions, start = values[PROSE], [], 0
    for found in _BOX.finditer(prose):
        x1, y1, x2, y2 = box = tuple(np.clip(np.array(found.groups(), float), 0, 1))
        names = re.findall("|".join(CATEGORIES), prose[start : found.start()])
        if x1 != x2 and y1 != y2:
            regions.append(Region(names[-1] if names else UNSPECIFIED, box))
        start = found.end()
    return region_values(regions, count)


def read_regions(values: Values, count: int) -> tuple[Floats, list[Region]]:
    """All boxes `[count, 4]` in answer order, upper left corner first, and the real regions."""
    values = _structured(values, count)
    boxes = np.array([[values[f"region{i}.{c}"] for c in _CORNERS] for i in range(count)])
    boxes = np.sort(boxes.reshape(count, 2, 2), axis=1).reshape(count, 4)
    found = (Region(values[f"region{i}"], tuple(box)) for i, box in enumerate(boxes.tolist()))
    return boxes, [region for region in found if region.category != NO_REGION]
