"""Stores a graph's linear layers in int8 or int4, in the forms that TensorRT 10.3 takes.

Only the weights are rounded, symmetrically and with no calibration data. int8 has a scale for each
output. int4 has one for each block of inputs, which 10.3 offers for no other type.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from geocog.runtime.backends.quantise import Matrix, Rewrite, int8, linear_layers

# TensorRT takes 64 or 128.
BLOCK = 64
# The first with int4 and blocks. It changes none of the other operators that the stages use.
_INT4_OPSET = 21
# A scale that clips a block's largest weights rounds all its others more finely.
_SHRINKS = (1.0, 0.92, 0.84)
# TensorRT refuses a scale of zero, and this is the least above it in fp16.
_LEAST_SCALE = 2.0**-24


def _stored(scales: NDArray[np.floating]) -> NDArray[np.float16]:
    return np.maximum(scales, _LEAST_SCALE).astype(np.float16)


def _int4_block(block: Matrix) -> tuple[NDArray[np.int8], NDArray[np.float16]]:
    """Levels `[BLOCK, outputs]`, and for each output the scale with the least squared error."""

    def levels(scales: NDArray[np.float16]) -> Matrix:
        return np.rint(block / scales.astype(np.float32)).clip(-8, 7)

    widest = np.maximum(block.max(axis=0) / 7, block.min(axis=0) / -8)
    tried = [_stored(shrink * widest) for shrink in _SHRINKS]
    errors = [np.square(levels(s) * s.astype(np.float32) - block).sum(axis=0) for s in tried]
    best = np.choose(np.argmin(errors, axis=0), tried)
    return levels(best).astype(np.int8), best


def _int4(weight: Matrix) -> tuple[ir.TensorProtocol, NDArray[np.float16]]:
    levels, scales = zip(*map(_int4_block, np.split(weight, len(weight) // BLOCK)), strict=True)
    low, high = (np.concatenate(levels).view(np.uint8) & 15).reshape(-1, 2).T
    return ir.PackedTensor(low | high << 4, ir.DataType.INT4, shape=weight.shape), np.stack(scales)


def quantise(model: ir.Model, precision: str) -> None:
    """Layers in fp16 only: one that is wider has a reason to be."""
    for layer, weight in linear_layers(model.graph):
        new, (inputs, outputs) = Rewrite(model.graph, layer), weight.shape
        stored = layer.inputs[1]
        if stored is None or stored.dtype != ir.DataType.FLOAT16:
            continue
        levels: NDArray[np.int8] | ir.TensorProtocol
        options: dict[str, Any]
        if precision == "int8":
            levels, wide = int8(weight, axis=0)
            scales, options = _stored(wide), {"axis": 1}
        elif inputs % BLOCK == 0 and outputs % 2 == 0:
            levels, scales = _int4(weight)
            options = {"axis": 0, "block_size": BLOCK}
            model.opset_imports[""] = _INT4_OPSET
        else:
            continue
        constants = new.constant(precision, levels), new.constant("scale", scales)
        new.add("MatMul", new.x, new.add("DequantizeLinear", *constants, **options))
        new.finish()
