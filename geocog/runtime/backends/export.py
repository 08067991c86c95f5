"""Stages as ONNX graphs."""

import logging
import warnings
from collections.abc import Sequence

import onnx_ir as ir
import torch
from torch import Tensor

from geocog.models.stages import Stage

# The newest that TensorRT 10.3 (JetPack 6.2) parses.
OPSET = 20


def export(stage: Stage, cache: Tensor | Sequence[Tensor] | None = None) -> ir.Model:
    """Inputs keep their names; the cache, if any, comes last. Outputs are in order."""
    tokens = torch.export.Dim("tokens", min=1, max=max(stage.max_tokens, 2))
    inputs: list[object] = list(stage.inputs.values())
    shapes: list[object] = [
        {value.ndim - 1: tokens} if name in stage.per_token else None
        for name, value in stage.inputs.items()
    ]
    if cache is not None:
        inputs.append(cache)
        shapes.append(None if isinstance(cache, Tensor) else [None] * len(cache))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            stage.module.eval(),
            tuple(inputs),
            input_names=list(stage.inputs),
            dynamic_shapes=shapes if stage.per_token else None,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # Stack traces hold the paths of this machine, and would make equal graphs differ.
    for node in program.model.graph:
        node.metadata_props.clear()
    return program.model
