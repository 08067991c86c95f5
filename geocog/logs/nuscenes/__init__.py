"""nuScenes, read from its tables without the devkit."""

from pathlib import Path

from geocog.logs.nuscenes.drive import NuScenesDrive
from geocog.logs.nuscenes.index import Index
from geocog.logs.nuscenes.splits import split_scenes
from geocog.logs.source import Scene, Selection, Source

_VERSIONS = ("v1.0-trainval", "v1.0-mini", "v1.0-test")


def _tables(path: Path, split: str | None = None) -> Path | None:
    wanted = {"test": "v1.0-test", "mini": "v1.0-mini"}.get((split or "")[:4], _VERSIONS[0])
    folders = [path.resolve(), *(path / version for version in (wanted, *_VERSIONS))]
    return next((folder for folder in folders if (folder / "scene.json").is_file()), None)


class NuScenes(Source):
    """A dataroot, or one version's folder in it. By default, all scenes that have images."""

    kind, options = "nuScenes", ("scenes", "split")

    def __init__(self, path: Path, selection: Selection) -> None:
        super().__init__(path, selection)
        tables = _tables(path, selection.split)
        assert tables is not None
        self._root, self._version, self._index = tables.parent, tables.name, Index(tables)
        self.files = [*self._index.files, *self._root.glob("maps/expansion/*.json")]
        self.files += self._root.glob("can_bus/*_pose.json")

    @staticmethod
    def recognises(path: Path) -> bool:
        return _tables(path) is not None

    def _all_scenes(self) -> list[Scene]:
        images, split = self._index.first_images, self.selection.split
        names = set(images)
        if split:
            names = split_scenes(split, self._version, names)
        elif not self.selection.scenes:
            names = {name for name in names if (self._root / images[name]).exists()}
        return [Scene(name, name, name) for name in sorted(names)]

    def drive(self, name: str) -> NuScenesDrive:
        return NuScenesDrive(self._root, self._index.scene(name))
