"""How the scorer's kernels are compiled: on one thread, and with IEEE arithmetic."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])


def compiled(kernel: _Kernel) -> _Kernel:
    return cast(_Kernel, numba.njit(cache=True, error_model="numpy")(kernel))
