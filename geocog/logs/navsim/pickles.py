"""Reads NAVSIM's pickles as data. Nothing that a file names is imported or called."""

import codecs
import collections
import pathlib
import pickle
from typing import Any

import numpy as np

from geocog.scene.errors import DriveError


class Record:
    """Stands in for a nuPlan object: its attributes, or for an enum its `arguments`."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:
            vars(self).update(part if isinstance(part, dict) else {})


def _from_buffer(data: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> Any:
    return np.frombuffer(data, dtype).reshape(shape, order=order)


_ALLOWED: dict[tuple[str, str], Any] = {
    # Only ever passed to `_reconstruct`. The class itself could be laid over any memory.
    ("numpy", "ndarray"): None,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.zeros(0),
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: np.frombuffer(data, dtype)[0],
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("pathlib", "PosixPath"): pathlib.PurePosixPath,
    ("pathlib", "PurePosixPath"): pathlib.PurePosixPath,
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("__builtin__", "bytes"): lambda: b"",
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("nuplan.", "shapely.")):
            # A class of its own each time, since a pickle may set a class's attributes.
            return type("Record", (Record,), {})
        key = module.replace("numpy._core", "numpy.core").removesuffix("._local"), name
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not data")
        return _ALLOWED[key]


def load(path: pathlib.Path) -> Any:
    try:
        with path.open("rb") as file:
            return _Unpickler(file).load()
    except (
        OSError,
        EOFError,
        pickle.UnpicklingError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise DriveError(f"cannot read {path}: {error}") from None
