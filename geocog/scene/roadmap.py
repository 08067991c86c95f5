"""A lane-level map in the world frame, laid out as nuPlan's. Lists keep their table's order."""

from collections.abc import Sequence
from dataclasses import dataclass

from geocog.scene.poses import Floats


@dataclass(frozen=True, eq=False)
class Area:
    """`ring` and each of `holes` are `[n, 2]`, without the first vertex repeated."""

    id: str
    ring: Floats
    holes: tuple[Floats, ...] = ()


@dataclass(frozen=True, eq=False)
class Block:
    """A roadblock, or with `joins` the connector from one roadblock to another."""

    area: Area
    joins: tuple[str, str] | None = None


@dataclass(frozen=True, eq=False)
class Lane:
    """A lane of `block`, or with `joins` the connector from one lane to another.

    `baseline` is its centre line `[n, 2]`, in the direction of driving.
    """

    area: Area
    block: str
    baseline: Floats
    speed_limit_mps: float | None = None
    joins: tuple[str, str] | None = None


@dataclass(frozen=True, eq=False)
class RoadMap:
    roadblocks: Sequence[Block] = ()
    roadblock_connectors: Sequence[Block] = ()
    lanes: Sequence[Lane] = ()
    lane_connectors: Sequence[Lane] = ()
    intersections: Sequence[Area] = ()
    carparks: Sequence[Area] = ()
