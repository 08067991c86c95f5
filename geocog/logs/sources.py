"""Opens whatever kind of recording a path holds."""

import itertools
from functools import cached_property
from pathlib import Path

from geocog.logs.bag import Bag, BagDrive
from geocog.logs.bench2drive import Bench2Drive
from geocog.logs.drive import ALWAYS, Drive
from geocog.logs.navsim import Navsim
from geocog.logs.nuscenes import NuScenes
from geocog.logs.simulator import Simulator
from geocog.logs.source import Scene, Selection, Source, some
from geocog.scene.errors import DriveError
from geocog.scene.poses import SECOND_NS

SCENE_NS = 60 * SECOND_NS


class BagSource(Source):
    """One drive. A long one is cut into scenes of a minute, to be shared and resumed."""

    kind, options, benchmark = "a bag", ("topics", "calibration"), False
    recognises = staticmethod(Bag.recognises)

    def __init__(self, path: Path, selection: Selection) -> None:
        super().__init__(path, selection)
        self.bag = Bag(path)
        own = [file for file in path.iterdir() if file.is_file()] if path.is_dir() else [path]
        self.files = own + ([selection.calibration] if selection.calibration else [])

    @cached_property
    def _drive(self) -> Drive:
        return BagDrive(self.bag, self.selection.topics, self.selection.calibration)

    def drive(self, name: str) -> Drive:
        return self._drive

    def _all_scenes(self) -> list[Scene]:
        name, stamps_ns = self._drive.name, self._drive.track.stamps_ns
        # Only minutes that hold odometry: a clock that jumps must not make years of empty scenes.
        minutes = sorted(
            set(
                (
                    (stamps_ns[stamps_ns < stamps_ns[-1] - SCENE_NS // 2] - stamps_ns[0])
                    // SCENE_NS
                ).tolist()
            )
        )
        if len(minutes) < 2:
            return [Scene(name, name, name)]
        cuts = [
            ALWAYS[0],
            *(int(stamps_ns[0]) + minute * SCENE_NS for minute in minutes[1:]),
            ALWAYS[1],
        ]
        names = [f"minute {minute}" for minute in minutes]
        return [
            Scene(n, name, n, span) for n, span in zip(names, itertools.pairwise(cuts), strict=True)
        ]


def open_source(path: str | Path, selection: Selection | None = None) -> Source:
    path = Path(path).expanduser()
    if Simulator.recognises(path):
        return Simulator(path, selection or Selection())
    if not path.exists():
        raise DriveError(f"{path} does not exist")
    for kind in (NuScenes, Navsim, Bench2Drive, BagSource):
        if kind.recognises(path):
            return kind(path, selection or Selection())
    raise DriveError(
        f"{path} is neither a ROS bag (a folder, or a .mcap, .db3 or .bag file) nor the root of "
        "nuScenes, NAVSIM or unpacked Bench2Drive clips"
    )


def only_drive(source: Source) -> Drive:
    scenes = source.scenes
    if len({scene.drive for scene in scenes}) > 1:
        raise DriveError(
            f"{source.path} has {len(scenes)} scenes; choose one with --scene: {some(scenes)}"
        )
    return source.drive(scenes[0].drive)


def open_drive(path: str | Path, selection: Selection | None = None) -> Drive:
    """A bag, or the one selected scene of a dataset."""
    return only_drive(open_source(path, selection))
