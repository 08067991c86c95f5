"""Rewrites a graph's linear layers in int8, with no calibration data.

One scale for a whole activation would let a few huge values round all others to zero. So a stage
that is bound by reading its weights gets one scale for each block of channels, and one that is
bound by arithmetic one for each token, which has a much faster kernel.
"""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

MICROSOFT = "com.microsoft"

_BLOCKS = (128, 64, 32)
# Narrower layers read or write coordinates, and cost next to nothing.
_LEAST_WIDTH = 64
_VOCABULARY = 4096

Matrix = NDArray[np.float32]


def _weight(node: ir.Node) -> Matrix | None:
    """The matrix `[inputs, outputs]` of a layer that is worth quantising."""
    if node.op_type != "MatMul" or node.inputs[1] is None:
        return None
    weight = ir.convenience.get_const_tensor(node.inputs[1])
    if weight is None or len(weight.shape) != 2 or min(weight.shape.numpy()) < _LEAST_WIDTH:
        return None
    # The logits of numbers are few, and a near tie between two must fall as it does in fp32.
    small_head = node.outputs[0].is_graph_output() and weight.shape.numpy()[1] < _VOCABULARY
    return None if small_head else weight.numpy()


class _Rewrite:
    """Collects the nodes that replace one layer."""

    def __init__(self, graph: ir.Graph, name: str) -> None:
        self._graph, self._name = graph, name
        self.nodes: list[ir.Node] = []

    def constant(self, role: str, array: NDArray[np.generic]) -> ir.Value:
        name = f"{self._name}.{role}"
        self._graph.register_initializer(
            value := ir.val(name, const_value=ir.tensor(array, name=name))
        )
        return value

    def add(self, operator: str, *inputs: ir.Value, domain: str = "", **options: int) -> ir.Value:
        self.nodes.append(node := ir.node(operator, inputs, options, domain=domain))
        node.outputs[0].name = f"{self._name}.{operator}"
        return node.outputs[0]

    def by_blocks(self, x: ir.Value, weight: Matrix) -> None:
        inputs, outputs = weight.shape
        block = next((size for size in _BLOCKS if inputs % size == 0), _BLOCKS[-1])
        blocks = np.pad(weight.T, ((0, 0), (0, -inputs % block))).reshape(outputs, -1, block)
        scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / 127
        levels = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
        constants = self.constant("int8", levels), self.constant("scale", scales)
        # Accuracy level 4 multiplies in int8.
        options = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
        self.add("MatMulNBits", x, *constants, domain=MICROSOFT, **options)

    def scale_tokens(self, x: ir.Value) -> tuple[ir.Value, ir.Value]:
        """`x` with each token in -1..1, and the factors that undo that."""
        peak = self.add("ReduceMax", self.add("Abs", x), self.constant("axis", np.array([-1])))
        peak = self.add("Max", peak, self.constant("least", np.array(1e-12, np.float32)))
        return self.add("Div", x, peak), peak

    def by_tokens(self, scaled: ir.Value, peak: ir.Value, weight: Matrix) -> None:
        scales = np.maximum(np.abs(weight).max(axis=0), 1e-12) / 127
        levels = np.rint(weight / scales).astype(np.int8)
        constants = self.constant("int8", levels), self.constant("scale", scales)
        self.add(
            "Mul", self.add("DynamicQuantizeMatMul", scaled, *constants, domain=MICROSOFT), peak
        )


def quantise(graph: ir.Graph, by_blocks: bool) -> None:
    scaled: dict[ir.Value, tuple[ir.Value, ir.Value]] = {}
    for node in list(graph):
        if (weight := _weight(node)) is None or (x := node.inputs[0]) is None:
            continue
        new = _Rewrite(graph, str(node.outputs[0].name))
        if by_blocks:
            new.by_blocks(x, weight)
        else:
            if x not in scaled:
                scaled[x] = new.scale_tokens(x)
            new.by_tokens(*scaled[x], weight)
        outputs = node.outputs, new.nodes[-1].outputs
        ir.convenience.replace_nodes_and_values(graph, node, [node], new.nodes, *outputs)
