"""The formats that a weight can take."""

import numpy as np
from attrs import frozen

from lpcore import Array

FLOAT, INT8, DYNAMIC, INT4, COARSE_INT4 = "float", "int8", "dynamic", "int4", "int4-64"
"""From mildest to strongest. `dynamic` has one scale for each output, and one for all of its input."""
BLOCKS = {INT8: (128, 64, 32, 16), INT4: (32, 16), COARSE_INT4: (64,)}
"""For each format in blocks, the sizes of which a weight takes the first that divides its inputs."""


def block_of(option: str, inputs: int) -> int | None:
    return next((block for block in BLOCKS.get(option, ()) if inputs % block == 0), None)


def offered(inputs: int, *, dynamic: bool) -> tuple[str, ...]:
    options = (INT8, DYNAMIC, INT4, COARSE_INT4)
    return (
        FLOAT,
        *(option for option in options if block_of(option, inputs) or (dynamic and option == DYNAMIC)),
    )


def stored_bytes(option: str, outputs: int, inputs: int) -> float:
    if block := block_of(option, inputs):
        return outputs * inputs * (1 + 2 / block if option == INT8 else 0.5 + 2.5 / block)
    return outputs * inputs + 4 * (outputs + inputs) if option == DYNAMIC else 4 * outputs * inputs


@frozen(eq=False)
class Rounded:
    integers: Array
    """[outputs, inputs]. Unsigned in blocks, and else signed."""
    scales: Array
    """[outputs, blocks]"""
    zeros: Array | None = None
    """Only 4 bits have them. Blocks of 8 bits are centred on 128."""
    input_factors: Array | None = None
    """The input is to be multiplied by these."""

    @property
    def bits(self) -> int:
        return 8 if self.zeros is None else 4

    @property
    def block(self) -> int | None:
        return None if self.integers.dtype == np.int8 else int(self.integers.shape[1] // self.scales.shape[1])

    def values(self) -> Array:
        """The weights that it stands for, on the input as it comes."""
        steps = self.integers.reshape(*self.scales.shape, -1).astype(np.float32)
        steps -= (128 if self.block else 0) if self.zeros is None else self.zeros[..., None]
        steps *= self.scales[..., None].astype(np.float32)
        values = steps.reshape(self.integers.shape)
        return values if self.input_factors is None else values * self.input_factors

    def as_read(self, rows: Array) -> Array:
        """An input as the integer kernel sees it."""
        factors = 1 if self.input_factors is None else self.input_factors
        cells = (rows * factors).reshape(-1, self.block or rows.size)
        if self.block:
            steps = np.abs(cells).max(1, keepdims=True) / 127
        else:
            steps = (cells.max(initial=0) - cells.min(initial=0)) / 255
        read: Array = (np.rint(cells / np.maximum(steps, 1e-30)) * steps).reshape(rows.shape) / factors
        return read
