"""MCAP files, with or without their summary."""

import io
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from rosbags.typesys.msg import normalize_msgtype

from geocog.logs.bag.storage import Block, Faults, Record, RecordFile, Stream, bits, inflate

_MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_FOOTER = struct.Struct("<9xQ12x8s")


def _block(index: records.ChunkIndex) -> Block:
    # Without message indexes, a chunk may hold any channel.
    at, channels = index.chunk_start_offset, bits(index.message_index_offsets) or -1
    return Block(at, at, index.message_start_time, index.message_end_time, channels)


class McapFile(RecordFile):
    damage: Faults = (*RecordFile.damage, McapError, MemoryError, OverflowError)

    def _open(self) -> None:
        self._schemas: dict[int, records.Schema] = {}
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not begin as an MCAP file does")
            file.seek(max(size - _FOOTER.size, 0))
            summary_start, magic = _FOOTER.unpack(file.read().ljust(_FOOTER.size))
            self.cut_short = magic != _MAGIC
            if self.cut_short:
                self._scan_from(len(_MAGIC))
            elif not self._read_summary(file, summary_start, size - _FOOTER.size):
                self._scan_from(len(_MAGIC), _FOOTER.size)

    def _read_summary(self, file: BinaryIO, start: int, end: int) -> bool:
        """Whether it tells all that is needed: every part of a summary is optional."""
        try:
            file.seek(start or end)
            while file.tell() < end:
                opcode, length = _PREFIX.unpack(file.read(_PREFIX.size))
                body = ReadDataStream(io.BytesIO(file.read(length)))
                if opcode == Opcode.STATISTICS:
                    self.counts = Counter(records.Statistics.read(body).channel_message_counts)
                elif opcode == Opcode.CHUNK_INDEX:
                    self.blocks.append(_block(records.ChunkIndex.read(body)))
                else:
                    self._take_in(opcode, body)
        except self.damage:
            return False
        return bool(self.blocks and self.counts and self.counts.keys() <= self.streams.keys())

    def _next(self, file: BinaryIO) -> Iterator[Record]:
        opcode, length = _PREFIX.unpack(file.read(_PREFIX.size))
        if not opcode:
            raise EOFError("zeros stand in place of a record")
        body = file.read(length)
        if opcode == Opcode.CHUNK:
            yield from self._chunk(records.Chunk.read(ReadDataStream(io.BytesIO(body))))
        if len(body) < length:
            raise EOFError("a record is cut short")
        if opcode == Opcode.MESSAGE:
            channel, recorded_ns = _MESSAGE.unpack_from(body)
            yield channel, recorded_ns, body[_MESSAGE.size :]
        else:
            self._take_in(opcode, ReadDataStream(io.BytesIO(body)))

    def _chunk(self, chunk: records.Chunk) -> Iterator[Record]:
        data = inflate(chunk.compression, chunk.data)
        crc = chunk.uncompressed_crc
        if crc and len(data) == chunk.uncompressed_size and zlib.crc32(data) != crc:
            raise ValueError("a chunk fails its checksum")
        yield from (record for _, record in self._walk(io.BytesIO(data), chunk.uncompressed_size))

    def _take_in(self, opcode: int, body: ReadDataStream) -> None:
        match opcode:
            case Opcode.SCHEMA:
                schema = records.Schema.read(body)
                self._schemas[schema.id] = schema
            case Opcode.CHANNEL:
                channel, kind, definition = records.Channel.read(body), "unknown", b""
                if channel.schema_id:
                    schema = self._schemas[channel.schema_id]
                    kind, definition = schema.name, schema.data
                encoding = channel.message_encoding
                kind = normalize_msgtype(kind) if encoding == "ros1" else kind
                self.streams[channel.id] = Stream(channel.topic, kind, encoding, definition)
