"""The processes, device and precision of a run."""

import contextlib
import datetime
import logging
from collections.abc import Iterator

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from torch.nn.attention import SDPBackend, sdpa_kernel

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


@contextlib.contextmanager
def fast_attention(state: Accelerator) -> Iterator[None]:
    """On a CPU in bf16, the fused kernel's backward pass is slower than plain products."""
    if (state.device.type, state.mixed_precision) != ("cpu", "bf16"):
        yield
        return
    narrow = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(narrow)
