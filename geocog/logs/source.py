"""What a path holds: some scenes, each of which opens as a drive."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from geocog.logs.drive import Drive, Span
from geocog.scene.errors import DriveError


@dataclass(frozen=True)
class Selection:
    """`split` is a nuScenes split, or a NAVSIM filter file. `topics` maps roles to a bag's topics,
    or camera names to NAVSIM's. `calibration` is a file for a bag.
    """

    scenes: Sequence[str] = ()
    split: str | None = None
    topics: Mapping[str, str] = field(default_factory=dict)
    calibration: Path | None = None


@dataclass(frozen=True)
class Scene:
    """The frames of `drive` within `span`. Scenes of one `group` are not independent."""

    name: str
    drive: str
    group: str
    span: Span | None = None


class Source(ABC):
    """`options` are the fields of a `Selection` that mean something to it. A `benchmark` has
    published scores. `files` are those whose change makes it another source.
    """

    kind: ClassVar[str]
    options: ClassVar[tuple[str, ...]]
    benchmark: ClassVar[bool] = True
    files: Sequence[Path]

    def __init__(self, path: Path, selection: Selection) -> None:
        self.path, self.selection = path, selection
        flags = {"scenes": "--scene", "topics": "--topic"}
        for name, value in vars(selection).items():
            if value and name not in self.options:
                flag = flags.get(name, f"--{name}")
                raise DriveError(f"{path} is {self.kind}, which has no {name}; drop {flag}")

    @staticmethod
    @abstractmethod
    def recognises(path: Path) -> bool: ...

    @cached_property
    def scenes(self) -> list[Scene]:
        """Those selected, in an order that does not depend on how they were asked for."""
        found, wanted = list(self._all_scenes()), set(self.selection.scenes)
        if unknown := wanted - {scene.name for scene in found}:
            raise DriveError(f"{self.path} has no scene {min(unknown)!r}; it has {some(found)}")
        if not found:
            raise DriveError(f"{self.path} has no scene with images among those selected")
        return [scene for scene in found if not wanted or scene.name in wanted]

    @abstractmethod
    def _all_scenes(self) -> Iterable[Scene]: ...

    @abstractmethod
    def drive(self, name: str) -> Drive: ...


def some(scenes: Sequence[Scene]) -> str:
    names = ", ".join(scene.name for scene in scenes[:5])
    return (names or "none") + (", ..." if len(scenes) > 5 else "")
