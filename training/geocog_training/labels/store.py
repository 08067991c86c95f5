"""A folder of labels, and what they come to once reviews are applied."""

import bisect
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from geocog.scene.plan import Reasoning, Region
from geocog.scene.synchroniser import MAX_CAMERA_SKEW_NS
from geocog.scene.views import VirtualCamera
from geocog_training.labels.cameras import seen_by
from geocog_training.labels.errors import LabelError
from geocog_training.labels.jsonl import Journal
from geocog_training.labels.records import (
    GAME_COT,
    GROUNDING,
    KINDS,
    TRAJECTORY_VQA,
    Content,
    GameCot,
    Grounding,
    Label,
    Miss,
    Review,
    TrajectoryVqa,
)


class Store:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.labels = Journal(self.folder / "labels.jsonl", Label)
        self.reviews = Journal(self.folder / "reviews.jsonl", Review)
        self.misses = Journal(self.folder / "misses.jsonl", Miss)

    @contextlib.contextmanager
    def labelling(self) -> Iterator[None]:
        """One run at a time, since two would pay for the same frames. Reviews may go on."""
        if self.folder.is_file():
            raise LabelError(f"{self.folder} is a file; give a folder for the labels")
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".run.lock").acquire(blocking=False)
        except filelock.Timeout:
            raise LabelError(
                f"another geocog label is writing to {self.folder}; wait, or give another --out"
            ) from None
        with lock:
            yield


@dataclass(frozen=True)
class Entry:
    label: Label
    review: Review | None

    @property
    def verdict(self) -> str | None:
        return self.review.verdict if self.review else None

    @property
    def approved(self) -> bool:
        return self.verdict in ("accepted", "corrected")

    @property
    def content(self) -> Content:
        return (self.review and self.review.content) or self.label.content


class Labels:
    """Of several labels of one kind for a frame, the newest counts, unless a person has approved
    only an older one. A label's last review counts.

    Grounding belongs to one image. Text is also found from a stamp up to 60 ms away, because an
    observation of several cameras bears the stamp of the last.
    """

    def __init__(self, labels: Iterable[Label], reviews: Iterable[Review] = ()) -> None:
        verdicts = {review.key: review for review in reviews}
        self.entries: dict[tuple[str, int, str], Entry] = {}
        for label in labels:
            key, entry = label.key, Entry(label, verdicts.get(label.key))
            older = self.entries.get(place := (key.drive, key.stamp_ns, key.kind))
            if older is None or entry.approved or not older.approved:
                self.entries[place] = entry
        self._stamps_ns: dict[tuple[str, str], list[int]] = defaultdict(list)
        for drive, stamp_ns, kind in sorted(self.entries):
            self._stamps_ns[drive, kind].append(stamp_ns)

    @classmethod
    def open(cls, folder: str | Path) -> "Labels":
        store = Store(folder)
        if not store.labels.path.is_file():
            raise LabelError(f"{folder} holds no labels; make them with geocog label DRIVE --out")
        return cls(store.labels, store.reviews)

    @property
    def drives(self) -> list[str]:
        return sorted({drive for drive, _ in self._stamps_ns})

    @property
    def methods(self) -> list[str]:
        """How the labels in use were made, such as `grounding: rule-labelled (geometry 1)`."""
        ways = {(e.label.key.kind, e.label.key.made_by, e.verdict) for e in self.entries.values()}
        return sorted(
            f"{kind}: {maker}" + (f", {verdict} in review" if verdict else "")
            for kind, maker, verdict in ways
            if verdict != "rejected"
        )

    def _entry(self, drive_name: str, stamp_ns: int, kind: str) -> Entry | None:
        if kind not in KINDS:
            raise LabelError(f"{kind!r} is no kind of label; there are {', '.join(KINDS)}")
        stamps_ns = self._stamps_ns.get((drive_name, kind), [])
        after = bisect.bisect(stamps_ns, stamp_ns)
        near = stamps_ns[max(after - 1, 0) : after + 1]
        nearest_ns = min(near, key=lambda other_ns: abs(other_ns - stamp_ns), default=stamp_ns)
        if abs(nearest_ns - stamp_ns) > MAX_CAMERA_SKEW_NS * (kind != GROUNDING):
            return None
        return self.entries.get((drive_name, nearest_ns, kind))

    def _content(self, drive_name: str, stamp_ns: int, kind: str) -> Content | None:
        entry = self._entry(drive_name, stamp_ns, kind)
        return entry.content if entry and entry.verdict != "rejected" else None

    def rejected(self, drive_name: str, stamp_ns: int, kind: str) -> bool:
        """`kind` is one of `KINDS`."""
        entry = self._entry(drive_name, stamp_ns, kind)
        return entry is not None and entry.verdict == "rejected"

    def regions(self, drive_name: str, stamp_ns: int, camera: VirtualCamera) -> list[Region] | None:
        if not isinstance(found := self._content(drive_name, stamp_ns, GROUNDING), Grounding):
            return None
        return seen_by(camera, [Region(r.category, r.box) for r in found.regions], found.camera)

    def reasoning(self, drive_name: str, stamp_ns: int) -> Reasoning | None:
        if not isinstance(found := self._content(drive_name, stamp_ns, GAME_COT), GameCot):
            return None
        return Reasoning(stamp_ns, **found.model_dump(exclude={"kind"}))

    def conversations(self, drive_name: str, stamp_ns: int) -> list[tuple[str, str]]:
        """Questions and their answers."""
        found = self._content(drive_name, stamp_ns, TRAJECTORY_VQA)
        return list(found.turns) if isinstance(found, TrajectoryVqa) else []
