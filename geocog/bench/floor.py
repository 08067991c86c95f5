"""The least time in which this hardware could make a plan, from its measured rates.

Only the networks' linear layers count, so the true floor is somewhat higher.
"""

import functools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from geocog.models.factory import Model
from geocog.runtime.backends import registry
from geocog.runtime.backends.eager import DTYPES

_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "int8": 1, "int4": 0.5}
_FAR_BEYOND_CACHE = 2**27


@dataclass(frozen=True)
class Work:
    """Of a stage: `products` for each token or image (or else each call), and its `weights`."""

    products: float
    weights: int


@torch.no_grad()
def work_of(model: Model) -> dict[str, Work]:
    """It runs each stage once, wherever the model is."""
    uses: list[tuple[int, int]] = []

    def count(layer: Any, _: object, output: Tensor) -> None:
        uses.append((output.numel() * layer.in_features, layer.weight.numel()))

    found, like = {}, model.backbone.output.weight
    hooks = [m.register_forward_hook(count) for m in model.modules() if isinstance(m, nn.Linear)]
    for name, stage in model.stages().items():
        inputs = [value.to(like.device) for value in stage.inputs.values()]
        stage.module(*inputs, *([like.new_zeros(stage.cache_shape)] if stage.cache_shape else []))
        rows = len(stage.inputs[stage.per_row[0]]) if stage.per_row else 1
        found[name] = Work(sum(use[0] for use in uses) / rows, sum(use[1] for use in uses))
        uses.clear()
    for hook in hooks:
        hook.remove()
    return found


def _quickest_s(work: Callable[[], Any]) -> float:
    """Reading one number of the result waits for a device."""
    least_s = math.inf
    for _ in range(6):
        start = time.perf_counter()
        work().reshape(-1)[0].item()
        least_s = min(least_s, time.perf_counter() - start)
    return least_s


@functools.cache
def _rates(on_gpu: bool, precision: str) -> tuple[float, float]:
    """Products and bytes a second. On a GPU, narrow weights are widened before they multiply."""
    device, side = ("cuda", 8192) if on_gpu else ("cpu", 1536)
    square, far = (
        torch.randn(side, side, device=device),
        torch.ones(_FAR_BEYOND_CACHE * (8 if on_gpu else 1), device=device),
    )
    if on_gpu:
        square = square.to(DTYPES.get(precision, torch.float16))
        multiply_s = _quickest_s(lambda: square @ square)
    elif precision == "int8" and torch.cpu._is_vnni_supported():
        square = (30 * square).to(torch.int8)
        multiply_s = _quickest_s(lambda: torch._int_mm(square, square))
    else:
        # numpy's library is the faster one on some processors, and torch's on others.
        same = square.numpy()
        multiply_s = min(_quickest_s(lambda: square @ square), _quickest_s(lambda: same @ same))
        # Without VNNI, torch multiplies int8 in a plain loop. At best, four take a float's place.
        multiply_s *= 0.25 if precision == "int8" else 1
    return side**3 / multiply_s, far.nbytes / _quickest_s(far.sum)


def floor_ms(work: Mapping[str, Work], calls: Mapping[str, list[float]], backend: str) -> float:
    """`calls` has for each stage the tokens or images of each call."""
    precision = registry.precision_of(backend)
    products_a_s, bytes_a_s = _rates(backend in registry.GPU, precision)
    return 1e3 * sum(
        max(
            rows * work[name].products / products_a_s,
            work[name].weights * _BYTES[precision] / bytes_a_s,
        )
        for name, own in calls.items()
        for rows in own
    )
