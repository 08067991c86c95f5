"""Red lights on the route, and traffic light compliance (TLC)."""

from collections.abc import Iterable, Sequence

import numpy as np

from geocog.compiled import compiled
from geocog.metrics.navsim.ego import STEPS, STEPS_A_FRAME
from geocog.metrics.navsim.geometry import Bools, Shapes, box_at, box_distance, pack
from geocog.metrics.navsim.mapindex import MapIndex
from geocog.scene.poses import Floats


class RedLights:
    """Those of `lanes` that are red in any of `frames`. The last frame holds from then on."""

    def __init__(
        self, index: MapIndex, lanes: Iterable[str], frames: Sequence[frozenset[str]]
    ) -> None:
        lanes = [lane for lane in lanes if any(lane in frame for frame in frames)]
        self.polygons = index.lane_polygons(lanes)
        self._shapes = pack(self.polygons)
        red = np.array([[lane in frame for lane in lanes] for frame in frames], bool)
        self._red = red[np.minimum(np.arange(STEPS + 1) // STEPS_A_FRAME, len(frames) - 1)]

    def compliance(self, boxes: Floats) -> Floats:
        return _compliance(boxes, self._shapes, self._red)


@compiled
def _compliance(boxes: Floats, shapes: Shapes, red: Bools) -> Floats:
    scores = np.full(len(boxes), 1.0)
    for plan in range(len(boxes)):
        for k in range(red.shape[0]):
            box = box_at(boxes, plan, k)
            for light in range(red.shape[1]):
                if scores[plan] and red[k, light] and box_distance(box, shapes, light, 0.0) == 0:
                    scores[plan] = 0.0
    return scores
