"""The expert's episodes as a dataset: `sim:A:B`, or `sim:A:B@4` for images four times as wide."""

import re
from pathlib import Path

from geocog.logs.drive import Drive
from geocog.logs.source import Scene, Selection, Source
from geocog.scene.errors import DriveError
from geocog.sim.seeds import MAX_SCALE, name_of, parse_seeds


class Simulator(Source):
    kind, options, benchmark, files = "the simulator", ("scenes",), False, ()

    def __init__(self, path: Path, selection: Selection) -> None:
        super().__init__(path, selection)
        seeds, _, scale = str(path).removeprefix("sim:").partition("@")
        if not re.fullmatch(r"\d{0,2}", scale) or not 0 < int(scale or 1) <= MAX_SCALE:
            raise DriveError(f"the scale in {path} must be a whole number from 1 to {MAX_SCALE}")
        self.seeds, self.scale = parse_seeds(seeds), int(scale or 1)

    @staticmethod
    def recognises(path: Path) -> bool:
        return str(path).startswith("sim:") and not path.exists()

    def _all_scenes(self) -> list[Scene]:
        return [Scene(name, name, name) for name in map(name_of, self.seeds)]

    @staticmethod
    def seed_of(name: str) -> int:
        return int(name.rpartition("-")[2])

    def drive(self, name: str) -> Drive:
        from geocog.sim.world import demonstration  # highway-env takes a second to import.

        return demonstration(self.seed_of(name), self.scale)
