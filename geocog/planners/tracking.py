"""Which queries are objects, and who they are. The network is only asked where they have gone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from geocog.models.tokenizer import Ints
from geocog.models.wcog.codes import decode_boxes
from geocog.models.wcog.config import PerceptionConfig
from geocog.scene.ego import EgoState
from geocog.scene.plan import Agents
from geocog.scene.poses import SECOND_NS, Floats, compose, relative, rotate

# A longer gap, or a larger jump of the pose, is another scene.
_MAX_GAP_PERIODS = 5
_MAX_JUMP_M = 10.0
_SAME_OBJECT_M = 3.0


@dataclass(frozen=True, eq=False)
class _Tracks:
    """Objects at the time of `ego`, with positions and velocities `[n, 2]` in its frame."""

    ego: EgoState
    ids: Ints
    places_m: Floats
    velocities_mps: Floats
    misses: Ints

    def age_s(self, now: EgoState) -> float:
        return (now.stamp_ns - self.ego.stamp_ns) / SECOND_NS

    def moved(self, now: EgoState) -> "_Tracks":
        """At constant velocity, and seen from `now`."""
        ahead = np.pad(self.places_m + self.velocities_mps * self.age_s(now), ((0, 0), (0, 1)))
        places = relative(now.pose, compose(self.ego.pose, ahead))[:, :2]
        velocities = rotate(self.velocities_mps, self.ego.heading_rad - now.heading_rad)
        return _Tracks(now, self.ids, places, velocities, self.misses)


@dataclass(frozen=True, eq=False)
class Recall:
    """`motion` is the present pose in the remembered frame, and that frame's age: all zero if
    nothing is remembered. `places_m` `[n, 2]` is where the carried queries should look.
    """

    motion: Floats
    places_m: Floats


@dataclass(frozen=True, eq=False)
class Update:
    """`rows` are the queries of `agents`, nearest first. If the memory advances, it keeps the
    queries `carried`; otherwise that is None.
    """

    agents: Agents
    rows: Ints
    carried: Ints | None


class Tracker:
    """Its memory advances once a period. Frames in between read it, and leave it as it is."""

    def __init__(self, config: PerceptionConfig) -> None:
        self._config = config
        self._next_id = 0
        self._memory: _Tracks | None = None
        # What the last frame found that the memory does not hold yet.
        self._fresh: _Tracks | None = None

    def _continues(self, last: _Tracks, ego: EgoState) -> bool:
        gap_s, before = last.age_s(ego), last.ego
        if ego.frame != before.frame or not 0 < gap_s <= _MAX_GAP_PERIODS * self._config.period_s:
            return False
        reach_m = gap_s * max(abs(before.forward_mps), abs(ego.forward_mps))
        return bool(np.linalg.norm(ego.pose[:2] - before.pose[:2]) <= reach_m + _MAX_JUMP_M)

    def recall(self, ego: EgoState) -> Recall:
        if self._fresh and not self._continues(self._fresh, ego):
            self._memory = self._fresh = None
        if (memory := self._memory) is None:
            return Recall(np.zeros(4), np.zeros((0, 2)))
        motion = np.append(relative(memory.ego.pose, ego.pose), memory.age_s(ego))
        return Recall(motion, memory.moved(ego).places_m)

    def update(self, ego: EgoState, scores: Floats, codes: Floats) -> Update:
        """From the network's answer to `recall(ego)`: `[queries + tracks, ...]`."""
        config, none = self._config, np.zeros(0, np.int64)
        empty = _Tracks(ego, none, np.zeros((0, 2)), np.zeros((0, 2)), none)
        old = self._memory.moved(ego) if self._memory else empty
        (boxes, velocities), best = decode_boxes(codes), scores.max(axis=1).astype(float)
        old_rows = config.queries + np.arange(len(old.ids))
        held = best[old_rows] >= config.keep_score
        born = self._births(boxes, best, old_rows[held])
        rows = np.append(old_rows[held], born)
        ids = np.append(old.ids[held], self._name(ego, boxes[born, :2], old, held))

        def tracks(part: slice) -> _Tracks:
            return _Tracks(
                ego, ids[part], boxes[rows[part], :2], velocities[rows[part]], 0 * ids[part]
            )

        carried = None
        if self._due(ego):
            awaited = ~np.isin(old.ids, ids) & (old.misses < config.patience)
            lost = np.flatnonzero(awaited)[: config.tracks - len(rows)]
            found, carried = tracks(slice(None)), np.append(rows, old_rows[lost])
            self._memory = _Tracks(
                ego,
                np.append(found.ids, old.ids[lost]),
                np.vstack([found.places_m, old.places_m[lost]]),
                np.vstack([found.velocities_mps, old.velocities_mps[lost]]),
                np.append(found.misses, old.misses[lost] + 1),
            )
        self._fresh = tracks(slice(held.sum(), None)) if carried is None else empty
        order = np.argsort(np.linalg.norm(boxes[rows, :2], axis=1), kind="stable")
        rows, names = rows[order], tuple(map(str, ids[order]))
        categories = tuple(config.categories[index] for index in scores[rows].argmax(axis=1))
        return Update(
            Agents(names, categories, boxes[rows], velocities[rows], best[rows]), rows, carried
        )

    def _due(self, ego: EgoState) -> bool:
        """At the frame nearest to a whole period, judging by the last gap between frames."""
        if self._memory is None or self._fresh is None:
            return True
        return self._memory.age_s(ego) + self._fresh.age_s(ego) / 2 >= self._config.period_s

    def _births(self, boxes: Floats, scores: Floats, held: Ints) -> Ints:
        """The surest new queries whose centres lie in no surer or older object."""
        config, rows = self._config, list(held)
        for row in np.argsort(-scores[: config.queries], kind="stable"):
            if scores[row] < config.birth_score or len(rows) == config.tracks:
                break
            apart = (boxes[row, :2] - boxes[rows, :2]) @ (1, 1j) * np.exp(-1j * boxes[rows, 6])
            if (boxes[rows, 3:5] < 2 * np.abs([apart.real, apart.imag]).T).any(axis=1).all():
                rows.append(row)
        return np.array(rows[len(held) :], np.int64)

    def _name(self, ego: EgoState, places_m: Floats, old: _Tracks, held: Any) -> Ints:
        """A new query takes the identity of an object that was just there, if none carries it."""
        ids = np.full(len(places_m), -1, np.int64)
        seen = self._fresh.moved(ego) if self._fresh else old
        known = np.append(seen.ids, old.ids)
        gaps_m = np.linalg.norm(
            places_m[:, None] - np.vstack([seen.places_m, old.places_m]), axis=2
        )
        gaps_m[:, np.isin(known, old.ids[held])] = np.inf
        while gaps_m.min(initial=np.inf) < _SAME_OBJECT_M:
            now, before = np.unravel_index(gaps_m.argmin(), gaps_m.shape)
            ids[now] = known[before]
            gaps_m[now] = gaps_m[:, known == ids[now]] = np.inf
        new = int((ids < 0).sum())
        ids[ids < 0] = self._next_id + np.arange(new)
        self._next_id += new
        return ids
