"""The processes, device and precision of a run."""

import contextlib
import datetime
import logging
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from torch import Tensor
from torch.nn import functional

_log = logging.getLogger("geocog.training")


@contextlib.contextmanager
def accelerated(precision: str) -> Iterator[Accelerator]:
    """Within it, only the first process speaks."""
    on_gpu, level = torch.cuda.is_available(), _log.level
    fast = torch.cuda.is_bf16_supported() if on_gpu else torch.cpu._is_avx512_bf16_supported()
    narrow = precision == "bf16" or (precision == "auto" and fast)
    handlers = [
        DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
        # Reading a dataset may keep one process busy for hours while the others wait.
        InitProcessGroupKwargs(backend=None, timeout=datetime.timedelta(days=7)),
    ]
    state = Accelerator(
        mixed_precision="bf16" if narrow else "no", cpu=not on_gpu, kwargs_handlers=handlers
    )
    _log.setLevel(level if state.is_main_process else logging.ERROR)
    try:
        yield state
    finally:
        _log.setLevel(level)
        # accelerate would hold the next run in this process to this one's precision.
        AcceleratorState._reset_state()


def _wide(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value


def fast_attention(state: Accelerator) -> contextlib.AbstractContextManager[object]:
    """On a CPU, attention's backward pass is two to three times faster in fp32 than in bf16."""
    attend = functional.scaled_dot_product_attention

    def wide(*given: Any, **named: Any) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return attend(*map(_wide, given), **{k: _wide(v) for k, v in named.items()})

    if (state.device.type, state.mixed_precision) != ("cpu", "bf16"):
        return contextlib.nullcontext()
    return mock.patch.object(functional, "scaled_dot_product_attention", wide)
