"""Exports a stage with ONNX Runtime's fused operators, and with int8 weights if asked."""

import dataclasses
from functools import cached_property
from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxscript.rewriter.ort_fusions.rms_normalization import fuse_rms_normalization
from torch import Tensor

from geocog.models.attention import CachedAttention
from geocog.models.stages import LanguageStep, Stage
from geocog.runtime.backends.base import StageSpec
from geocog.runtime.backends.export import export
from geocog.runtime.backends.onnx_int8 import MICROSOFT, quantise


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
            f"{MICROSOFT}::GroupQueryAttention",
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


def compile_stage(stage: Stage, precision: str, path: Path) -> None:
    cache, spec = None, StageSpec.of(stage)
    if spec.by_image:
        stage = dataclasses.replace(
            stage, inputs={n: v[:1] for n, v in stage.inputs.items()}, per_row=()
        )
    if isinstance(stage.module, LanguageStep):
        stage.module.attention = InPlaceAttention
        cache = [torch.empty(1, *stage.cache_shape[1:]) for _ in range(stage.cache_shape[0])]
    model = export(stage, cache)
    model.opset_imports[MICROSOFT] = 1
    fuse_rms_normalization(model)
    if precision == "int8":
        quantise(model.graph, by_blocks=stage.bound_by == "weights")
    RemoveUnusedNodesPass()(model)
    ir.save(model, path, external_data=f"{path.stem}.weights")
    spec.write(path)
