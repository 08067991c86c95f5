"""A recorded moment with all that a closed-course score needs: map, route, lights and agents."""

from collections.abc import Sequence
from dataclasses import dataclass

from geocog.scene.plan import Agents
from geocog.scene.poses import Floats
from geocog.scene.roadmap import RoadMap


@dataclass(frozen=True, eq=False)
class TrafficScene:
    """Everything is in the world frame, except `human`.

    `stamps_us`, `poses` `[n, 3]` and `dynamics` `[n, 4]` (vx, vy, ax, ay in the vehicle's axes) are
    the ego's history at 2 Hz, the present last. `agents` and `red_lights` (ids of lane connectors)
    are those of the present frame and of each later one, 0.5 s apart, with NAVSIM's categories.
    `route` holds ids of roadblocks and their connectors, as logged. `human` is the driven future
    `[8, 3]` in the present vehicle frame; a synthetic scene has none.
    """

    road: RoadMap
    route: Sequence[str]
    stamps_us: Sequence[int]
    poses: Floats
    dynamics: Floats
    agents: Sequence[Agents]
    red_lights: Sequence[frozenset[str]]
    human: Floats | None = None
