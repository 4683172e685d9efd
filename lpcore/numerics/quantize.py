"""The affine map between reals and integers: real = scale · (integer − zero_point)."""

import numpy as np
from attrs import frozen

from lpcore import Array

SMALLEST_SCALE = 1e-15  # the product of two scales must still be a normal float32


@frozen(eq=False)
class Grid:
    """The values that integers can stand for. `scale` and `zero_point` broadcast against the tensor."""

    scale: Array
    zero_point: Array
    low: int
    high: int

    def quantize(self, values: Array) -> Array:
        """Rounds to the grid: whole numbers in the values' float type, with ties going to the even one."""
        integers: Array = np.clip(np.rint(values / self.scale) + self.zero_point, self.low, self.high)
        return integers

    def dequantize(self, integers: Array) -> Array:
        values: Array = (integers - self.zero_point) * self.scale
        return values


def ends_of(grid: Grid) -> Array:
    """The least and the greatest value of a grid with one scale."""
    return grid.dequantize(np.array([grid.low, grid.high], np.float32))


def fit_grid(
    smallest: Array | float, largest: Array | float, low: int, high: int, *, symmetric: bool
) -> Grid:
    """The grid of integers `low` to `high` that covers a range, and holds zero exactly."""
    below, above = np.minimum(smallest, 0, dtype=np.float64), np.maximum(largest, 0, dtype=np.float64)
    middle = (low + high + 1) // 2
    scale = (
        np.maximum(above / (high - middle), below / (low - middle))
        if symmetric
        else (above - below) / (high - low)
    )
    scale = np.where(scale > 0, np.maximum(scale, SMALLEST_SCALE), 1)
    zero_point = (
        np.full_like(scale, middle) if symmetric else np.clip(np.rint(low - below / scale), low, high)
    )
    return Grid(scale.astype(np.float32), np.asarray(zero_point, np.float32), low, high)


def activation_grid(smallest: float, largest: float, *, symmetric: bool) -> Grid:
    """A grid of 8 unsigned bits. A tensor that is never negative gets all of them, symmetric or not."""
    return fit_grid(smallest, largest, 0, 255, symmetric=symmetric and smallest < 0)
