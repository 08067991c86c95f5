"""The processes, device and precision of a run."""

import contextlib
import datetime
import logging
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from torch import Tensor
from torch.nn import functional

from geocog.runtime import processor

_log = logging.getLogger("geocog.training")
_FEW_TOKENS = 512


def _has_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported()


@contextlib.contextmanager
def accelerated(precision: str) -> Iterator[Accelerator]:
    """Within it, only the first process speaks, and on CPUs each keeps to cores of its own."""
    on_gpu, level, cores = torch.cuda.is_available(), _log.level, os.sched_getaffinity(0)
    narrow = precision == "bf16" or (precision == "auto" and _has_bf16())
    handlers = [
        DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
        # Reading a dataset may keep one process busy for hours while the others wait.
        InitProcessGroupKwargs(backend=None, timeout=datetime.timedelta(days=7)),
    ]
    state = Accelerator(
        mixed_precision="bf16" if narrow else "no", cpu=not on_gpu, kwargs_handlers=handlers
    )
    if not on_gpu and state.num_processes > 1:
        processor.keep_to_share(state.local_process_index, int(os.getenv("LOCAL_WORLD_SIZE", "1")))
    _log.setLevel(level if state.is_main_process else logging.ERROR)
    try:
        yield state
    finally:
        _log.setLevel(level)
        os.sched_setaffinity(0, cores)
        # accelerate would hold the next run in this process to this one's precision.
        AcceleratorState._reset_state()


class Muon(torch.optim.Muon):
    """In fp32 where the hardware lacks bf16, whose emulation takes thirty times as long."""

    def step(self, closure: Any = None) -> Any:
        if _has_bf16():
            return super().step(closure)
        # torch narrows by the method or to the type, depending on its release.
        with (
            mock.patch.object(Tensor, "bfloat16", Tensor.clone),
            mock.patch.object(torch, "bfloat16", torch.float32),
        ):
            return super().step(closure)


def _wide(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value


def _by_products(query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
    if (group := query.shape[-3] // key.shape[-3]) > 1:
        key, value = (part.repeat_interleave(group, dim=-3) for part in (key, value))
    scores = (query * (options.get("scale") or query.shape[-1] ** -0.5)) @ key.mT
    if options.get("is_causal"):
        scores += scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
    return scores.softmax(dim=-1) @ value


def fast_attention(state: Accelerator) -> contextlib.AbstractContextManager[object]:
    """On a CPU, the fused kernel trains two to three times faster in fp32 than in bf16. Over few
    tokens, plain products in bf16 are twice as fast again.
    """
    attend = functional.scaled_dot_product_attention

    def fast(*given: Any, **named: Any) -> Tensor:
        plain = len(given) == 3 and named.get("attn_mask") is None and not named.get("dropout_p")
        if plain and given[1].shape[-2] <= _FEW_TOKENS:
            return _by_products(given[0], given[1], given[2], named)
        with torch.autocast("cpu", enabled=False):
            return attend(*map(_wide, given), **{k: _wide(v) for k, v in named.items()})

    if (state.device.type, state.mixed_precision) != ("cpu", "bf16"):
        return contextlib.nullcontext()
    return mock.patch.object(functional, "scaled_dot_product_attention", fast)
