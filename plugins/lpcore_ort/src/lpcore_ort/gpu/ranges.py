"""Which nodes can compute in float16: by their kind, and by the values that calibration saw."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir
from attrs import frozen

from lpcore import Array, Arrays
from lpcore.quantization import LARGEST_HALF
from lpcore_ort.graphs import constant, only_consumer, op

HALF = np.finfo(np.float16)
SMALLEST = float(HALF.smallest_normal)
FILL = -1e8  # a score below this is masked
# Left out are powers, exponentials, roots, sums along an axis, sorting and sampling, which float16 spoils.
_ROBUST = """
    Conv ConvTranspose Gemm MatMul LSTM GRU MultiHeadAttention Softmax LayerNormalization BatchNormalization
    InstanceNormalization Add Sum Sub Mul Div Neg Abs Min Max Clip Where Relu LeakyRelu PRelu Sigmoid HardSigmoid
    HardSwish Tanh Erf Gelu FastGelu MaxPool AveragePool GlobalAveragePool GlobalMaxPool Resize Pad Concat Split Slice
    Gather Reshape Transpose Flatten Squeeze Unsqueeze Expand Tile Identity DepthToSpace SpaceToDepth Shape
"""
ROBUST = frozenset(_ROBUST.split())


@frozen
class Reach:
    largest: float = 0.0
    """Magnitude, but for masked scores."""
    has_fills: bool = False

    def including(self, values: Array) -> "Reach":
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        least = float(values.min(initial=0, where=values > FILL)) if low <= FILL else low
        largest = max(high, -least) if high == high else np.inf  # NaN
        return Reach(max(self.largest, largest), self.has_fills or low <= FILL)


def masks_scores(node: ir.Node | None) -> bool:
    """Whether it is a softmax, or adds a mask for one. There a mask's fill need only be far below every score."""
    if node is None or node.op_type in ("Softmax", "MultiHeadAttention"):
        return node is not None
    return op(node) in ("Add", "Where") and masks_scores(only_consumer(node.outputs[0]))


class Ranges:
    """The ranges of the float32 values in a main graph. They are known by name, and so in any copy of it."""

    def __init__(self, graph: ir.Graph, trace: Callable[[Sequence[str]], Iterable[Arrays]]) -> None:
        values = (*graph.inputs, *(value for node in graph for value in node.outputs))
        self._seen: dict[str | None, Reach] = {}
        for traced in trace([value.name for value in values if value.name]):
            self._note(traced)

    def _note(self, traced: Mapping[str, object]) -> None:
        for name, array in traced.items():
            if isinstance(array, np.ndarray) and array.dtype == np.float32:
                self._seen[name] = self._seen.get(name, Reach()).including(array)

    def is_float(self, value: ir.Value | None) -> bool:
        if (array := constant(value)) is not None:
            return bool(array.dtype == np.float32)
        return value is not None and value.name in self._seen

    def operands(self, node: ir.Node) -> list[int]:
        """The places of the inputs that have the node's float type. A Resize's scales are float32 whatever that is."""
        inputs = node.inputs[:1] if op(node) == "Resize" else node.inputs
        return [place for place, value in enumerate(inputs) if self.is_float(value)]

    def fit(self, node: ir.Node) -> bool:
        values = [
            *(node.inputs[place] for place in self.operands(node)),
            *filter(self.is_float, node.outputs),
        ]
        return node.op_type in ROBUST and all(self._fits(value, masks_scores(node)) for value in values)

    def _fits(self, value: ir.Value | None, may_be_masked: bool) -> bool:
        assert value is not None
        array = constant(value)
        reach = self._seen[value.name] if array is None else Reach().including(array)
        # A bias may vanish, unlike an epsilon.
        is_bias = array is not None and array.ndim == 1 and array.size > 1
        vanishes = 0 < reach.largest < SMALLEST and not is_bias
        return reach.largest <= LARGEST_HALF and not vanishes and (may_be_masked or not reach.has_fills)
