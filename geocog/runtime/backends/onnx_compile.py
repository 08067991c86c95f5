"""Exports a stage with ONNX Runtime's fused operators, and with int8 weights if asked."""

from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxscript.rewriter.ort_fusions.rms_normalization import fuse_rms_normalization
from torch import Tensor

from geocog.models.attention import CachedAttention
from geocog.models.stages import LanguageStep, Stage
from geocog.runtime.backends.base import StageSpec
from geocog.runtime.backends.export import export

_MICROSOFT = "com.microsoft"
# Weights and activations get one scale for each block of channels. One scale for a whole
# activation is faster, but a few huge channels then round all the others to zero.
_BLOCKS = (128, 64, 32)


class InPlaceAttention(CachedAttention):
    """ONNX Runtime's own attention, which reads only the filled cache and appends to it."""

    @cached_property
    def _lengths(self) -> tuple[Tensor, Tensor]:
        total = (self.start + self.n).int()
        return total - 1, total[0]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        keys, values = self.cache[2 * layer], self.cache[2 * layer + 1]
        rows = [tensor.transpose(1, 2).flatten(2) for tensor in (query, key, value)]
        mixed, *written = torch.onnx.ops.symbolic_multi_out(
            f"{_MICROSOFT}::GroupQueryAttention",
            (*rows, keys, values, *self._lengths),
            {"num_heads": query.shape[1], "kv_num_heads": key.shape[1], "scale": scale},
            dtypes=[query.dtype] * 3,
            shapes=[rows[0].shape, keys.shape, values.shape],
            version=1,
        )
        self.written += written
        return mixed

    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(self.written)


def _constant(graph: ir.Graph, name: str, array: NDArray[np.generic]) -> ir.Value:
    value = ir.val(name, const_value=ir.tensor(array, name=name))
    graph.register_initializer(value)
    return value


def _weight(node: ir.Node) -> NDArray[np.float32] | None:
    """The matrix `[inputs, outputs]` of a linear layer. Output heads stay as they are."""
    if node.op_type != "MatMul" or node.outputs[0].is_graph_output():
        return None
    weight = ir.convenience.get_const_tensor(node.inputs[1]) if node.inputs[1] else None
    return weight.numpy() if weight is not None and len(weight.shape) == 2 else None


def _linear(graph: ir.Graph, x: ir.Value | None, weight: NDArray[np.float32], name: str) -> ir.Node:
    """`x @ weight` in int8."""
    inputs, outputs = weight.shape
    block = next((size for size in _BLOCKS if inputs % size == 0), _BLOCKS[-1])
    blocks = np.pad(weight.T, ((0, 0), (0, -inputs % block))).reshape(outputs, -1, block)
    scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / 127
    levels = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
    constants = [
        _constant(graph, f"{name}.int8", levels),
        _constant(graph, f"{name}.scale", scales),
    ]
    # Accuracy level 4 multiplies in int8.
    attributes = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
    return ir.node("MatMulNBits", [x, *constants], attributes, domain=_MICROSOFT)


def _quantise(model: ir.Model) -> None:
    graph = model.graph
    for node in list(graph):
        if (weight := _weight(node)) is not None:
            new = _linear(graph, node.inputs[0], weight, str(node.outputs[0].name))
            ir.convenience.replace_nodes_and_values(
                graph, node, [node], [new], node.outputs, new.outputs
            )


def compile_stage(stage: Stage, precision: str, path: Path) -> None:
    cache = None
    if isinstance(stage.module, LanguageStep):
        stage.module.attention = InPlaceAttention
        cache = [torch.empty(1, *stage.cache_shape[1:]) for _ in range(stage.cache_shape[0])]
    model = export(stage, cache)
    model.opset_imports[_MICROSOFT] = 1
    fuse_rms_normalization(model)
    if precision == "int8" and stage.quantise:
        _quantise(model)
    RemoveUnusedNodesPass()(model)
    ir.save(model, path, external_data=f"{path.stem}.weights")
    StageSpec.of(stage).write(path)
