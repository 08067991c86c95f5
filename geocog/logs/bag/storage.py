"""One file of a bag, seen as blocks of messages that can be read in any order.

The libraries' own readers refuse a file without an index, or hold an entry for every message.
"""

import bz2
import io
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard

from geocog.scene.errors import DriveError

_BLOCK_BYTES = 1 << 19
_SECTOR_BYTES = 512

Faults = tuple[type[Exception], ...]
# Channel, time of recording in nanoseconds, and bytes.
Record = tuple[int, int, bytes]
# Position in the file, channel, time of recording in nanoseconds, and size in bytes.
Entry = tuple[int, int, int, int]


class Stream(NamedTuple):
    """`encoding` is cdr, ros1, protobuf or json. Only protobuf needs the `schema`."""

    topic: str
    kind: str
    encoding: str
    schema: bytes = b""


@dataclass(slots=True)
class Block:
    """The messages at positions `first` to `last`. `channels` has a bit set for each channel."""

    first: int
    last: int
    first_ns: int
    last_ns: int
    channels: int


def bits(channels: Iterable[int]) -> int:
    return sum(1 << channel for channel in channels)


def inflate(compression: str, data: bytes) -> bytes:
    """As much as `data` holds, so that a chunk that is cut short still gives its beginning."""
    match compression:
        case "" | "none":
            return data
        case "zstd":
            return zstandard.ZstdDecompressor().decompressobj().decompress(data)
        case "lz4":
            return lz4.frame.LZ4FrameDecompressor().decompress(data)
        case "bz2":
            return bz2.BZ2Decompressor().decompress(data)
    raise ValueError(f"compression {compression!r} is unknown")


def written_bytes(path: Path) -> int:
    """A file's size without the sectors of zeros that a power loss can leave at its end."""
    with path.open("rb") as file:
        end = file.seek(0, io.SEEK_END)
        while end:
            start = file.seek((end - 1) // _SECTOR_BYTES * _SECTOR_BYTES)
            if file.read(end - start).strip(b"\0"):
                break
            end = start
    return end


class _Shortened(io.BufferedReader):
    def __init__(self, path: Path, size_bytes: int) -> None:
        super().__init__(io.FileIO(path))
        self._size_bytes = size_bytes

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(self._size_bytes - self.tell(), 0)
        return super().read(left if size is None or size < 0 else min(size, left))


class Storage(ABC):
    """`streams` and `counts` are by channel. No file stays open, so processes can share one."""

    # What reading a damaged file raises. lz4 raises a RuntimeError, and bz2 an OSError.
    damage: Faults = (
        *(EOFError, KeyError, OSError, RuntimeError, ValueError),
        *(struct.error, zstandard.ZstdError),
    )

    def __init__(self, path: Path) -> None:
        self.path = path
        self.streams: dict[int, Stream] = {}
        self.counts: Counter[int] = Counter()
        self.blocks: list[Block] = []
        self.cut_short = False
        try:
            self._open()
        except self.damage as error:
            raise DriveError(f"cannot read {path.name}: {error}") from None

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _records(self, block: Block, channels: set[int]) -> Iterator[Record]:
        """At least the records of `channels`."""

    def _scan(self, entries: Iterable[Entry]) -> None:
        """Index the messages up to the first damage."""
        self.counts, self.blocks, filled_bytes = Counter(), [], 0
        block = None
        try:
            for position, channel, recorded_ns, size_bytes in entries:
                if channel not in self.streams:
                    raise KeyError(channel)
                if block is None or (filled_bytes >= _BLOCK_BYTES and position != block.last):
                    block, filled_bytes = Block(position, position, recorded_ns, recorded_ns, 0), 0
                    self.blocks.append(block)
                block.last = position
                block.first_ns = min(block.first_ns, recorded_ns)
                block.last_ns = max(block.last_ns, recorded_ns)
                block.channels |= 1 << channel
                filled_bytes += size_bytes
                self.counts[channel] += 1
        except self.damage:
            self.cut_short = True

    def read(self, block: Block, channels: set[int]) -> Iterator[Record]:
        try:
            yield from (
                record for record in self._records(block, channels) if record[0] in channels
            )
        except self.damage as error:
            if not (self.cut_short and block is self.blocks[-1]):
                raise DriveError(
                    f"{self.path.name} is damaged ({error}); copy it again, or repair a copy with "
                    "`mcap recover`, `rosbag reindex` or sqlite's `.recover`"
                ) from None


class RecordFile(Storage):
    """A file of length-prefixed records, of which some are chunks that hold others."""

    @cached_property
    def _size_bytes(self) -> int:
        return written_bytes(self.path) if self.cut_short else self.path.stat().st_size

    @abstractmethod
    def _next(self, file: BinaryIO) -> Iterator[Record]:
        """Take in one record, and yield the whole messages in it before any error."""

    def _walk(self, file: BinaryIO, end: int) -> Iterator[tuple[int, Record]]:
        while (position := file.tell()) < end:
            for record in self._next(file):
                yield position, record

    def _scan_from(self, start: int, trailer_bytes: int = 0) -> None:
        with _Shortened(self.path, self._size_bytes) as file:
            file.seek(start)
            records = self._walk(file, self._size_bytes - trailer_bytes)
            self._scan((at, channel, ns, len(data)) for at, (channel, ns, data) in records)

    def _records(self, block: Block, channels: set[int]) -> Iterator[Record]:
        with _Shortened(self.path, self._size_bytes) as file:
            file.seek(block.first)
            yield from (record for _, record in self._walk(file, block.last + 1))
