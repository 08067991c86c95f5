"""ROS 1 bags of format 2.0, with or without their index."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from geocog.logs.bag.storage import Block, Faults, Record, RecordFile, Stream, bits, inflate

_MAGIC = b"#ROSBAG V2.0\n"
_MAX_OPEN_CHUNK_BYTES = 1 << 28


class Ros1File(RecordFile):
    damage: Faults = (*RecordFile.damage, ReaderError, MemoryError)

    def _open(self) -> None:
        with self.path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError("it does not begin as a ROS 1 bag of format 2.0 does")
            header = Header.read(file, RecordType.BAGHEADER)
            if header.get("encryptor"):
                raise ValueError("it is encrypted; decrypt it with `rosbag decrypt`")
            start = file.seek(read_uint32(file), io.SEEK_CUR)
            if not self._read_index(file, header):
                self.cut_short = True
                self._scan_from(start)

    def _read_index(self, file: BinaryIO, header: Header) -> bool:
        try:
            if not file.seek(header.get_uint64("index_pos")):
                return False
            for _ in range(header.get_uint32("conn_count")):
                self._connect(Header.read(file, RecordType.CONNECTION), file)
            for _ in range(header.get_uint32("chunk_count")):
                info = Header.read(file, RecordType.CHUNK_INFO)
                counts = dict(struct.iter_unpack("<LL", read_bytes(file, read_uint32(file))))
                if not counts.keys() <= self.streams.keys():
                    return False
                self.counts.update(counts)
                at = info.get_uint64("chunk_pos")
                times_ns = info.get_time("start_time"), info.get_time("end_time")
                self.blocks.append(Block(at, at, *times_ns, bits(counts)))
        except self.damage:
            return False
        return True

    def _connect(self, header: Header, file: BinaryIO) -> None:
        kind = normalize_msgtype(Header.read(file).get_string("type"))
        self.streams[header.get_uint32("conn")] = Stream(header.get_string("topic"), kind, "ros1")

    def _next(self, file: BinaryIO) -> Iterator[Record]:
        header = Header.read(file)
        match header.get_uint8("op"):
            case RecordType.MSGDATA:
                data = read_bytes(file, read_uint32(file))
                yield header.get_uint32("conn"), header.get_time("time"), data
            case RecordType.CONNECTION:
                self._connect(header, file)
            case RecordType.CHUNK:
                # The recorder fills in a chunk's sizes only when it closes the chunk.
                stored = file.read(read_uint32(file) or self.cut_short * _MAX_OPEN_CHUNK_BYTES)
                data = inflate(header.get_string("compression"), stored)
                end = header.get_uint32("size") or len(data)
                yield from (record for _, record in self._walk(io.BytesIO(data), end))
            case _:
                file.seek(read_uint32(file), io.SEEK_CUR)
