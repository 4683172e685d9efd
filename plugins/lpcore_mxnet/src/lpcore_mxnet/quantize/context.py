"""The graph that is being written, in which a tensor may exist as floats, as integers, or as both."""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve

from lpcore import Array
from lpcore.numerics import Grid
from lpcore_mxnet.graph import VARIABLE, Builder, Graph, Node, Tensor

# MXNet divides a range by these to get the step, though the largest integers are 127 and 255.
INT8_RANGE, UINT8_RANGE = 127.5, 255.5


class Integers(NamedTuple):
    """The three outputs of an integer operator."""

    values: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, tensor: Tensor) -> "Integers":
        return cls(*(Tensor(tensor.node, output) for output in range(3)))


def calibrated_range(grid: Grid, *, signed: bool, ceiling: float = np.inf) -> dict[str, str]:
    """A grid's range as MXNet's attributes.

    MXNet's integers have no zero point, so they cover the larger side of the grid.
    """
    reach = min(float(np.abs(grid.dequantize(np.array([grid.low, grid.high]))).max()), ceiling)
    high = reach * (INT8_RANGE / 127 if signed else UINT8_RANGE / 255)
    return {"min_calib_range": f"{-high if signed else 0:.9g}", "max_calib_range": f"{high:.9g}"}


class Context(Builder):
    def __init__(self, source: Graph, signed: Container[Tensor]) -> None:
        super().__init__(source)
        self.signed = signed
        self.integers: dict[Tensor, Integers] = {}
        """The tensors that an integer kernel has made."""
        self._quantized: dict[Tensor, Integers] = {}
        self._shared: dict[Hashable, Tensor] = {}

    def shared(self, key: Hashable, name: str, make: Callable[[], Array]) -> Tensor:
        """A parameter that is stored once, however many layers use it."""
        if key not in self._shared:
            self._shared[key] = self.constant(name, make())
        return self._shared[key]

    def as_integers(self, tensor: Tensor, grid: Grid) -> Integers:
        if found := self.integers.get(tensor) or self._quantized.get(tensor):
            return found
        signed = tensor in self.signed or bool(grid.zero_point)
        made = self.add(
            f"{tensor.node}_quantize",
            "_contrib_quantize_v2",
            self.current(tensor),
            out_type="int8" if signed else "uint8",
            **calibrated_range(grid, signed=signed),
        )
        return self._quantized.setdefault(tensor, Integers.of(made))

    def made_integers(self, tensor: Tensor, made: Tensor) -> None:
        self.integers[tensor] = Integers.of(made)
        self.replaced[tensor] = self.add(
            f"{tensor.node}_dequantize", "_contrib_dequantize", *Integers.of(made), out_type="float32"
        )

    def fuse(
        self,
        op: str,
        chain: Sequence[Node],
        inputs: Sequence[Sequence[Tensor]],
        *ranges: Tensor,
        **attrs: object,
    ) -> Tensor:
        """One oneDNN operator for a chain of nodes. Each reads the one before it, and then its own `inputs`."""
        nodes: dict[str, Node] = {}
        previous: list[Tensor] = []
        for node, own in zip(chain, [*inputs, (), ()], strict=False):
            variables = [Node(f"{node.name}_input{place}", VARIABLE) for place in range(len(own))]
            nodes |= {variable.name: variable for variable in variables}
            nodes[node.name] = evolve(node, inputs=(*previous, *(variable.result for variable in variables)))
            previous = [node.result]
        outer = (*(tensor for own in inputs for tensor in own), *ranges)
        stated = {key: str(value) for key, value in attrs.items() if value is not False}
        inner = Graph(nodes, tuple(previous), {}).to_dict()
        return self.put(Node(f"{chain[0].name}_fused", op, outer, stated, [inner]))
