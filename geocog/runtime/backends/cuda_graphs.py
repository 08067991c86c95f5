"""Each stage replayed as a CUDA graph, on buffers that stay on the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from geocog.runtime.backends.base import Array, StageSpec
from geocog.runtime.backends.eager import Eager, Function, TorchRunner


class GraphRunner(TorchRunner):
    """A pass is padded to the next width that has a graph.

    Padding follows the real tokens, so causal attention hides it, and what it writes to the cache
    lies past the context. Off a GPU there is nothing to capture, and the same buffers run eagerly.
    """

    def __init__(self, spec: StageSpec, function: Function, device: str, dtype: torch.dtype):
        super().__init__(spec, function, device, dtype)
        powers = (2**power for power in range(9))
        self.widths = [*(width for width in powers if width < spec.max_rows), spec.max_rows]

        def buffer(name: str, width: int) -> Tensor:
            kind = getattr(torch, spec.inputs[name].dtype)
            return torch.zeros(spec.shape(name, width), dtype=kind, device=device)

        shared = {name: buffer(name, 0) for name in spec.inputs if name not in spec.per_row}
        self._inputs = {
            width: [shared[n] if n in shared else buffer(n, width) for n in spec.inputs]
            for width in self.widths
        }
        self._replays = {width: self._capture(inputs) for width, inputs in self._inputs.items()}

    def _capture(self, inputs: list[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        if self._device == "cpu":
            return lambda: self._run(inputs)
        # Libraries allocate and tune on their first calls, which a capture does not allow.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._run(inputs)
            self._run(inputs)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            outputs = self._run(inputs)

        def replay() -> tuple[Tensor, ...]:
            graph.replay()
            return outputs

        return replay

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        named = dict(zip(self.spec.inputs, inputs, strict=True))
        rows = len(named[self.spec.per_row[0]]) if self.spec.per_row else None
        width = next(width for width in self.widths if width >= (rows or 0))
        for (name, value), buffer in zip(named.items(), self._inputs[width], strict=True):
            target = buffer[:rows] if name in self.spec.per_row else buffer
            target.copy_(torch.as_tensor(value))
        return tuple(output[:rows] for output in self._replays[width]())


class EagerCuda(Eager):
    device = "cuda"
    token_cost = 0.004

    def wait(self) -> None:
        torch.cuda.current_stream().synchronize()


class CudaGraphs(EagerCuda):
    runner = GraphRunner
