"""What a labelling run did, and what it left out."""

from collections import Counter
from dataclasses import dataclass, field

from geocog_training.labels.records import Maker

NO_BOXES = "without boxes, which its rule needs; --endpoint labels from the images alone"
NO_MAP = "without a lane map: no road-boundary, and conflict-area only from crossing agents"
NO_FUTURE = "with less than a second of future"
MISSED = "that the model answered invalidly before; --retry-failed asks again"


@dataclass
class Tally:
    """`kept` counts the labels that were there already, and `notes` frames by a sentence with a
    place for their number. `failures` holds a cause for each frame or label that failed.
    """

    written: Counter[tuple[str, Maker]] = field(default_factory=Counter)
    kept: int = 0
    notes: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        return [
            *(f"{kind}: {count} new, {maker}" for (kind, maker), count in self.written.items()),
            *([f"{self.kept} labels were there already"] if self.kept else []),
            *(note.format(f"{n} frame{'s' * (n > 1)}") for note, n in self.notes.items()),
        ]
