"""What a compiled model really runs."""

from collections.abc import Sequence

from attrs import frozen

PRODUCTS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul")


@frozen
class Kernel:
    name: str
    kind: str
    precision: str
    """Of its input."""
    nodes: Sequence[str]
    """Those of the graph that it stands for."""
    seconds: float = 0.0

    @property
    def multiplies(self) -> bool:
        return self.kind.startswith(PRODUCTS)

    @property
    def is_integer(self) -> bool:
        return self.precision in ("i8", "u8")
