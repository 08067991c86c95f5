"""Opens whatever kind of recording a path holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from geocog.logs.bag import Bag, BagDrive
from geocog.logs.drive import Drive
from geocog.logs.nuscenes import NuScenes
from geocog.scene.errors import DriveError


def open_source(path: str | Path) -> Bag | NuScenes:
    path = Path(path).expanduser()
    if not path.exists():
        raise DriveError(f"{path} does not exist")
    if Bag.recognises(path):
        return Bag(path)
    if NuScenes.find_tables(path):
        return NuScenes(path)
    raise DriveError(
        f"{path} is neither a ROS 2 bag (a folder with metadata.yaml, a .mcap or a .db3 file) "
        "nor a nuScenes dataroot"
    )


def drive_of(
    source: Bag | NuScenes, scene: str | None = None, topics: Mapping[str, str] | None = None
) -> Drive:
    if isinstance(source, NuScenes):
        if topics:
            raise DriveError(f"{source.root} is a dataset, which has no topics; drop --topic")
        return source.drive(scene)
    if scene:
        raise DriveError(f"{source.path} is a bag, which has no scenes; drop --scene")
    return BagDrive(source, topics or {})


def open_drive(
    path: str | Path, scene: str | None = None, topics: Mapping[str, str] | None = None
) -> Drive:
    """A bag, with `topics` by role where they are ambiguous, or one `scene` of a dataset."""
    return drive_of(open_source(path), scene, topics)


def open_drives(
    path: str | Path, scenes: Sequence[str] = (), topics: Mapping[str, str] | None = None
) -> list[Drive]:
    """A bag, or the named scenes of a dataset, by default all that have images."""
    source = open_source(path)
    names = scenes or (source.scenes_with_images() if isinstance(source, NuScenes) else ())
    return [drive_of(source, name, topics) for name in names] or [drive_of(source, None, topics)]
