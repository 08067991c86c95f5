"""TensorRT engines, run on torch's device buffers inside CUDA graphs."""

import functools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from geocog.runtime.backends.base import Runner, StageSpec
from geocog.runtime.backends.cuda_graphs import CudaGraphs, GraphRunner
from geocog.runtime.backends.eager import DTYPES
from geocog.runtime.backends.tensorrt_build import build_engine, library
from geocog.scene.errors import BackendError, InferenceError

_OUTPUT_DTYPES = {"FLOAT": torch.float32, "HALF": torch.float16, "BF16": torch.bfloat16}


@functools.cache
def _runtime() -> tuple[Any, Any]:
    """With its logger: both must outlive every engine."""
    trt = library()
    logger = trt.Logger(trt.Logger.ERROR)
    return trt.Runtime(logger), logger


def _deserialise(path: Path) -> Any:
    if (engine := _runtime()[0].deserialize_cuda_engine(path.read_bytes())) is None:
        raise BackendError(f"TensorRT cannot load {path}; delete its folder to rebuild it")
    return engine


class Engine:
    """A function from device tensors to device tensors, queued on torch's current stream."""

    def __init__(self, engine: Any) -> None:
        self._trt = trt = library()
        self._engine = engine
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._inputs = [n for n in names if engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT]
        self._outputs = [name for name in names if name not in self._inputs]
        self._scratch = torch.empty(engine.device_memory_size_v2, dtype=torch.uint8, device="cuda")
        self._contexts: dict[tuple[torch.Size, ...], Any] = {}

    def _context(self, inputs: tuple[Tensor, ...]) -> Any:
        """One for each set of shapes: changing a context's would corrupt a graph captured on it."""
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._contexts:
            strategy = self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
            context = self._engine.create_execution_context(strategy)
            context.set_device_memory(self._scratch.data_ptr(), self._scratch.numel())
            for name, shape in zip(self._inputs, shapes, strict=True):
                context.set_input_shape(name, tuple(shape))
            self._contexts[shapes] = context
        return self._contexts[shapes]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        context = self._context(inputs)
        outputs = [
            torch.empty(
                tuple(context.get_tensor_shape(name)),
                dtype=_OUTPUT_DTYPES[self._engine.get_tensor_dtype(name).name],
                device="cuda",
            )
            for name in self._outputs
        ]
        for name, tensor in zip(self._inputs + self._outputs, [*inputs, *outputs], strict=True):
            context.set_tensor_address(name, tensor.data_ptr())
        if not context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise InferenceError("TensorRT failed to run an engine; see its log above")
        return outputs


class TensorRt(CudaGraphs):
    def compile(self) -> None:
        for name, stage in self._placed_stages("cpu").items():
            build_engine(stage, DTYPES[self.precision], self.folder / f"{name}.engine")

    def stage(self, name: str) -> Runner:
        path = self.folder / f"{name}.engine"
        engine = Engine(self._load(path, _deserialise))
        return GraphRunner(StageSpec.read(path), engine, self.device, DTYPES[self.precision])
