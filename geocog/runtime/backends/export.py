"""Stages as ONNX graphs."""

import functools
import logging
import warnings
from collections.abc import Sequence
from unittest import mock

import onnx_ir as ir
import torch
from torch import Tensor
from torch.onnx._internal.exporter._registration import ONNXRegistry

from geocog.models.stages import Call, Stage

# The newest that TensorRT 10.3 (JetPack 6.2) parses.
OPSET = 20
# torch would translate its whole library of operators for each graph, which takes a second.
_operators = functools.cache(ONNXRegistry.from_torchlib)


def export(stage: Stage, cache: Tensor | Sequence[Tensor] | None = None) -> ir.Model:
    """Inputs keep their names; the cache, if any, comes last. Outputs are in order."""
    rows = torch.export.Dim("rows", min=1, max=max(stage.max_rows, 2))
    inputs: list[object] = list(stage.inputs.values())
    shapes: list[object] = [{0: rows} if name in stage.per_row else None for name in stage.inputs]
    if cache is not None:
        inputs.append(cache)
        shapes.append(None if isinstance(cache, Tensor) else [None] * len(cache))
    # A `Call` takes all its inputs as one argument.
    arguments = [tuple(shapes)] if isinstance(stage.module, Call) else shapes
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    once = mock.patch.object(ONNXRegistry, "from_torchlib", staticmethod(_operators))
    with warnings.catch_warnings(), torch.no_grad(), once:
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            stage.module.eval(),
            tuple(inputs),
            input_names=list(stage.inputs),
            dynamic_shapes=arguments if stage.per_row else None,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # Stack traces hold the paths of this machine, and would make equal graphs differ.
    for node in program.model.graph:
        node.metadata_props.clear()
    return program.model
