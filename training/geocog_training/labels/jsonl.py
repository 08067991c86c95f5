"""Files of one JSON object a line."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock

from geocog.scene.schema import validated
from geocog_training.labels.errors import LabelError
from geocog_training.labels.records import FORMAT_VERSION, Record

R = TypeVar("R", bound=Record)

_TAIL_BYTES = 1 << 20


def read_lines(path: Path, torn_end: bool = False) -> Iterator[tuple[str, Any]]:
    """Each line's place and value. With `torn_end`, half a line at the end is passed over."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                text = line.decode("utf-8-sig").strip()
                value = json.loads(text) if text else None
            except (ValueError, RecursionError) as error:
                if torn_end and not line.endswith(b"\n"):
                    return
                raise LabelError(
                    f"{path}:{number} is not JSON in UTF-8 ({error}); mend or delete that line"
                ) from None
            if text:
                yield f"{path}:{number}", value


class Journal(Generic[R]):
    """Records that are only ever appended, by any number of threads and processes.

    A writer that is killed leaves half a line at worst, which the next one removes.
    """

    def __init__(self, path: Path, schema: type[R]) -> None:
        self.path, self._schema = path, schema

    def __iter__(self) -> Iterator[R]:
        for place, value in read_lines(self.path, torn_end=True) if self.path.exists() else ():
            version = value.get("format_version") if isinstance(value, dict) else None
            if version != FORMAT_VERSION:
                newer = isinstance(version, int) and version > FORMAT_VERSION
                raise LabelError(
                    f"{place} has format_version {version}, and this release reads "
                    f"{FORMAT_VERSION}; {'upgrade geocog' if newer else 'is this a label file?'}"
                )
            yield validated(self._schema, value, place, LabelError)

    def append(self, record: R, durable: bool = True) -> None:
        """A `durable` record outlives a power cut, and any other a killed process."""
        line = record.model_dump_json(exclude_none=True).encode() + b"\n"
        with filelock.FileLock(self.path.with_name(".append.lock")), self.path.open("a+b") as file:
            if (size := file.tell()) and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.seek(max(size - _TAIL_BYTES, 0))
                tail = file.read().rpartition(b"\n")[2]
                try:
                    json.loads(tail)
                    line = b"\n" + line
                except ValueError:
                    file.truncate(size - len(tail))
            file.write(line)
            file.flush()
            if durable:
                os.fsync(file.fileno())
