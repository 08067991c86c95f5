"""How kernels are compiled: on one thread, and with IEEE arithmetic."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast
from unittest import mock

import numba

from geocog.cache import cache_root, fingerprint

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


@functools.cache
def _cache(package: Path) -> str:
    """numba notices a change to a kernel's own file only, and not to the kernels that it calls."""
    return str(cache_root() / "kernels" / fingerprint(package.glob("*.py")))


def compiled(kernel: _Kernel) -> _Kernel:
    with mock.patch.object(
        numba.config, "CACHE_DIR", _cache(Path(kernel.__code__.co_filename).parent)
    ):
        return cast(_Kernel, numba.njit(cache=True, error_model="numpy")(kernel))
