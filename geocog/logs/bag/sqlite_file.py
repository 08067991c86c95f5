"""rosbag2's sqlite3 files, read by row: the index of times may be damaged."""

import contextlib
import sqlite3
import struct
from collections.abc import Iterator

from geocog.logs.bag.storage import Block, Entry, Record, Storage, Stream, written_bytes

_HEADER = struct.Struct(">16xH10xL")
_ROWS_A_PAGE = 256


class SqliteFile(Storage):
    damage = (*Storage.damage, sqlite3.DatabaseError)

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        # Immutable, or sqlite would put locks and journals beside the bag.
        uri = f"{self.path.resolve().as_uri()}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            # Without this, sqlite refuses a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            yield database

    def _open(self) -> None:
        with self._database() as database:
            topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
            self.streams = {channel: Stream(*stream) for channel, *stream in topics}
            with self.path.open("rb") as file:
                page_bytes, pages = _HEADER.unpack(file.read(_HEADER.size))
            page_bytes = 65536 if page_bytes == 1 else page_bytes
            size_bytes = self.path.stat().st_size
            self.cut_short = size_bytes < page_bytes * pages
            if not self.cut_short:
                self._scan(self._rows(database))
            if self.cut_short:
                zeroed = size_bytes % page_bytes > 0 or written_bytes(self.path) < size_bytes
                self._scan(self._readable(database, page_bytes if zeroed else None))

    @staticmethod
    def _rows(database: sqlite3.Connection) -> Iterator[Entry]:
        """Without their data, except the last's: that is what a power loss takes first."""
        database.execute("SELECT data FROM messages ORDER BY id DESC LIMIT 1").fetchone()
        yield from database.execute(
            "SELECT id, topic_id, timestamp, ifnull(length(data), 0) FROM messages ORDER BY id"
        )

    @staticmethod
    def _readable(database: sqlite3.Connection, zeroed_page_bytes: int | None) -> Iterator[Entry]:
        """Row by row, with the data: a row may be whole and its data lie on a lost page.

        sqlite passes a page of zeros off as the end of a long row. In a file that ends in such
        pages, a long row that ends in zero counts only once a later page is seen to be written.
        """
        after = (
            "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        )
        last, held = 0, list[Entry]()
        while row := database.execute(after, [last]).fetchone():
            if row[0] <= last or not isinstance(row[3], bytes):
                return
            last, channel, recorded_ns, data = row
            is_long = zeroed_page_bytes is not None and 2 * len(data) > zeroed_page_bytes
            if is_long or len(held) > _ROWS_A_PAGE:
                yield from held
                held = []
            if held or (is_long and data[-1] == 0):
                held.append((last, channel, recorded_ns, len(data)))
            else:
                yield last, channel, recorded_ns, len(data)

    def _records(self, block: Block, channels: set[int]) -> Iterator[Record]:
        wanted = ", ".join(map(str, channels))
        with self._database() as database:
            # The last row is read by itself, because a range would look at the row after it.
            for rows in (f"id >= {block.first} AND id < {block.last}", f"id = {block.last}"):
                yield from database.execute(
                    "SELECT topic_id, timestamp, data FROM messages "
                    f"WHERE {rows} AND topic_id IN ({wanted}) ORDER BY id"
                )
