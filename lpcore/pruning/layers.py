"""How a backend describes a model's layers to the pruning space."""

from typing import TypeAlias

from attrs import frozen

Place: TypeAlias = tuple[str, int, int]
"""A tensor, one of its axes, and an index along that."""


@frozen(kw_only=True)
class Layer:
    """A convolution or a matrix product."""

    name: str
    kind: str
    weight: str
    output_axis: int
    input_axis: int
    macs: float
    """For one batch of the example."""
    observable: bool = True
    """Each output sums over the whole input axis, and `Network.observe` can show that input."""
    width: int = 1
    """Channels for each index of the output axis, where that counts attention heads."""


@frozen
class Norm:
    """The tensors that hold a batch norm's running statistics."""

    mean: str
    variance: str
