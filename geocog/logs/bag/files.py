"""Finds the files of a bag and opens each, without writing to or beside them."""

import contextlib
import multiprocessing.util
import re
import shutil
import sqlite3
import tempfile
from pathlib import Path

import yaml
import zstandard

from geocog.logs.bag.mcap_file import McapFile
from geocog.logs.bag.ros1_file import Ros1File
from geocog.logs.bag.sqlite_file import SqliteFile
from geocog.logs.bag.storage import Storage
from geocog.scene.errors import DriveError

METADATA = "metadata.yaml"
_FORMATS: dict[str, type[Storage]] = {"mcap": McapFile, "db3": SqliteFile, "bag": Ros1File}
# ROS 1 puts the time at which each part began before its number.
_NAME = re.compile(
    r"(?P<recording>[^.].*?)((_?\d{4}(-\d\d){5})?_(?P<part>\d+))?"
    r"\.(?P<format>mcap|db3|bag)(\.active|\.zstd)?"
)


def is_bag_file(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None and path.is_file()


def _listed(folder: Path) -> list[str]:
    """The metadata is written last, so after a power loss it is absent, stale or cut short."""
    try:
        metadata = yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"]
        return [Path(name).name.removesuffix(".zstd") for name in metadata["relative_file_paths"]]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []


def find_files(path: Path) -> tuple[list[Path], list[str]]:
    """The parts of the recording at `path` in order, and notes on those that are missing."""
    if not path.is_dir():
        return [path], []
    # A part that is there both plain and compressed may have been compressed only in part.
    files = sorted(filter(is_bag_file, path.iterdir()), reverse=True)
    by_name = {file.name.removesuffix(".zstd"): file for file in files}
    names = {name: match for name in by_name if (match := _NAME.fullmatch(name))}
    if not names:
        raise DriveError(f"{path} holds no .mcap, .db3 or .bag file; copy the whole bag")
    listed = _listed(path)
    recordings = {name: match.group("recording", "format") for name, match in names.items()}
    wanted = {recordings[name] for name in listed if name in names}
    if not wanted and len(wanted := set(recordings.values())) > 1:
        raise DriveError(
            f"{path} holds {len(wanted)} recordings, such as {files[-1].name}; name one file"
        )
    parts = sorted((int(names[n]["part"] or 0), n) for n in names if recordings[n] in wanted)
    notes = [f"{name} is listed in {METADATA} but missing" for name in listed if name not in names]
    return [by_name[name] for _, name in parts], notes


def open_file(path: Path, owner: object) -> Storage:
    """What must be unpacked or recovered is copied to a folder that lasts as long as `owner`."""
    if (name := _NAME.fullmatch(path.name)) is None:
        raise DriveError(f"{path.name} is no .mcap, .db3 or .bag file")
    journals = [path.with_name(path.name + end) for end in ("-wal", "-journal")]
    journals = [journal for journal in journals if journal.exists() and journal.stat().st_size]
    if path.suffix != ".zstd" and not journals:
        return _FORMATS[name["format"]](path)
    scratch = Path(tempfile.mkdtemp(prefix="geocog-bag-"))
    # Unlike weakref's, this finaliser runs in worker processes too, and only in its own.
    multiprocessing.util.Finalize(owner, shutil.rmtree, (scratch, True), exitpriority=0)
    copy = scratch / path.name.removesuffix(".zstd")
    try:
        if journals:
            for file in (path, *journals):
                shutil.copyfile(file, scratch / file.name)
            with contextlib.closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
        else:
            with path.open("rb") as packed, copy.open("wb") as plain:
                zstandard.ZstdDecompressor().copy_stream(packed, plain)
    except (sqlite3.DatabaseError, zstandard.ZstdError):
        pass  # The file's own reader finds what is whole, and says that it is cut short.
    except OSError as error:
        raise OSError(f"{error}; it is unpacked in {scratch.parent}, which TMPDIR sets") from None
    storage = _FORMATS[name["format"]](copy)
    storage.cut_short |= bool(journals)
    return storage
