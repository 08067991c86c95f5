"""What /tf tells beyond /tf_static: mounts that are sent again and again, and frames that move."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geocog.logs import wire
from geocog.logs.bag.container import Bag
from geocog.logs.bag.seeking import readable
from geocog.scene.poses import Floats, transform
from geocog.scene.rig import Mount, Mounts

# In metres, and in the parts of a quaternion: about a tenth of a degree.
_STILL = 1e-3

# Translation, then quaternion.
_Row = tuple[float, ...]


@dataclass
class _Link:
    stamp_ns: int
    parent: str
    first: _Row
    moves: bool = False


def _differs(a: _Row, b: _Row) -> bool:
    turned = min(math.dist(a[3:], b[3:]), math.dist(a[3:], [-part for part in b[3:]]))
    return max(math.dist(a[:3], b[:3]), turned) > _STILL


def in_order(stamps: "array[int]", numbers: "array[float]") -> tuple[NDArray[np.int64], Floats]:
    """Stamps and rows `[n, 7]`, copied only to be sorted. Of equal stamps the first counts."""
    stamps_ns, rows = np.frombuffer(stamps, np.int64), np.frombuffer(numbers).reshape(-1, 7)
    if (stamps_ns[1:] > stamps_ns[:-1]).all():
        return stamps_ns, rows
    stamps_ns, order = np.unique(stamps_ns, return_index=True)
    return stamps_ns, rows[order]


class Frames:
    """`static` holds the mounts by child. /tf is large, so it is read only when needed."""

    def __init__(self, bag: Bag, topics: Sequence[str]) -> None:
        self._bag, self._topics = bag, topics
        self.static: dict[str, Mount] = {}
        self._histories: dict[str, tuple[NDArray[np.int64], Floats]] = {}

    def _samples(self) -> Iterator[tuple[int, str, str, _Row]]:
        for topic in self._topics:
            for _, message in readable(self._bag, topic):
                for stamped in message.transforms:
                    shift, turn = stamped.transform.translation, stamped.transform.rotation
                    row = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
                    if math.isfinite(sum(row)) and 0.9 < math.hypot(*row[3:]) < 1.1:
                        parent, child = stamped.header.frame_id, stamped.child_frame_id
                        stamp_ns = wire.nanoseconds(stamped.header.stamp)
                        yield stamp_ns, parent.lstrip("/"), child.lstrip("/"), row

    @cached_property
    def _links(self) -> dict[str, _Link]:
        links: dict[str, _Link] = {}
        for stamp_ns, parent, child, row in self._samples():
            link = links.setdefault(child, _Link(stamp_ns, parent, row))
            link.moves = link.moves or (parent == link.parent and _differs(row, link.first))
        return links

    def above(self, frame: str) -> list[str]:
        """The frames from `frame` to the root whose parent /tf gives, nearest first."""
        seen: list[str] = []
        while frame not in seen and (link := self.static.get(frame) or self._links.get(frame)):
            seen.append(frame)
            frame = link.parent
        return [child for child in seen if child not in self.static]

    def moves(self, child: str) -> bool:
        return self._links[child].moves

    def parent(self, child: str) -> str:
        return self._links[child].parent

    def fixed_above(self, frame: str) -> list[Mount]:
        """The links from `frame` up to the first that moves."""
        found = []
        for child in self.above(frame):
            link = self._links[child]
            if link.moves:
                break
            matrix = transform(link.first[:3], link.first[3:])
            found.append(Mount(link.stamp_ns, link.parent, child, matrix))
        return found

    def history(self, child: str) -> tuple[NDArray[np.int64], Floats]:
        """Stamps in order, and translations and quaternions `[n, 7]` of `child` in its parent."""
        stamps, rows, wanted = array("q"), array("d"), (self.parent(child), child)
        for stamp_ns, *names, row in self._samples():
            if tuple(names) == wanted:
                stamps.append(stamp_ns)
                rows.extend(row)
        return in_order(stamps, rows)

    def mounts(self) -> Mounts:
        mounts = Mounts()
        for mount in self.static.values():
            mounts.add(mount)
        return mounts

    def between(self, target: str, source: str, stamp_ns: int) -> Floats | None:
        """`target_from_source`, with each link as it was last sent, if the frames are connected."""
        mounts = self.mounts()
        if (found := mounts.between(target, source)) is not None:
            return found
        for child in set(self.above(target)) ^ set(self.above(source)):
            if child not in self._histories:
                self._histories[child] = self.history(child)
            stamps_ns, rows = self._histories[child]
            row = rows[max(int(np.searchsorted(stamps_ns, stamp_ns, "right")) - 1, 0)]
            mounts.add(Mount(stamp_ns, self.parent(child), child, transform(row[:3], row[3:])))
        return mounts.between(target, source)
