"""`lpcore.numerics.requantize` in standard integer operators, bit for bit."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from lpcore import Array
from lpcore.numerics import Grid, fixed_point
from lpcore_ort.writer.context import Context

FRACTION_BITS = 31
SATURATING = 256.0  # from this multiplier up, every sum but zero leaves 8 bits
ROOM = 2.0**61  # what can be added to a product, and to half its divisor, within int64


class Arithmetic:
    """Adds operators before one node. An array among their operands becomes a constant."""

    def __init__(self, context: Context, before: ir.Node, rounding: str) -> None:
        self._context, self._before, self._rounding = context, before, rounding

    def __call__(self, op_type: str, *operands: ir.Value | Array | np.generic, **attributes: Any) -> ir.Value:
        inputs = [o if isinstance(o, ir.Value) else self._context.shared(o, "constant") for o in operands]
        return self._context.add(self._before, op_type, inputs, attributes)

    def wide(self, value: ir.Value) -> ir.Value:
        return self("Cast", value, to=ir.DataType.INT64)

    def centred(self, value: ir.Value, grid: Grid) -> ir.Value:
        """uint8 as int32, less its zero point."""
        return self._plus(self("Cast", value, to=ir.DataType.INT32), -grid.zero_point.astype(np.int32))

    def requantized(self, sums: ir.Value, scale: ArrayLike, grid: Grid) -> ir.Value:
        """Requantizes int64 sums that fit in 32 bits to uint8. `scale` broadcasts against the sums."""
        ratio = np.asarray(scale, np.float32).astype(np.float64) / float(grid.scale)
        mantissa, exponent = fixed_point(np.minimum(ratio, SATURATING))
        product, divisor = self("Mul", sums, mantissa), np.int64(1) << FRACTION_BITS - exponent
        zero_point = np.asarray(grid.zero_point, np.int64)
        match self._rounding:
            case "upward":
                result = self._floor_above_zero(product, divisor // 2, divisor, zero_point)
            case "half_even":
                parity = self("Mod", self._floor(product, divisor), np.int64(2))
                result = self._floor_above_zero(
                    self("Add", product, parity), divisor // 2 - 1, divisor, zero_point
                )
            case "tonearest":
                result = self._plus(self._away_from_zero(product, divisor), zero_point)
            case _:
                first = np.minimum(divisor, np.int64(1) << FRACTION_BITS)
                high = self._floor(self("Add", product, first // 2), first)
                result = self._plus(self._away_from_zero(high, divisor // first), zero_point)
        # Before 1.32, ONNX Runtime's Clip and Sign misjudge an int64 whose bit 31 is set. Its comparisons do not.
        least, most = np.int64(grid.low), np.int64(grid.high)
        clipped = self("Where", self("Less", result, least), least, result)
        clipped = self("Where", self("Greater", clipped, most), most, clipped)
        return self("Cast", clipped, to=ir.DataType.UINT8)

    def _plus(self, value: ir.Value, addend: Array) -> ir.Value:
        return self("Add", value, addend) if addend.any() else value

    def _floor(self, value: ir.Value, divisor: Array) -> ir.Value:
        """Divides, and rounds down.

        ONNX has no shift for signed integers, and its Div cuts toward zero. Mod takes the divisor's sign.
        """
        return self("Div", self("Sub", value, self("Mod", value, divisor)), divisor)

    def _floor_above_zero(
        self, value: ir.Value, addend: Array, divisor: Array, zero_point: Array
    ) -> ir.Value:
        """floor((value + addend) / divisor) + zero_point, wherever that is not negative and so not clipped."""
        if float(zero_point) * float(divisor.max()) > ROOM:
            return self._plus(self._floor(self("Add", value, addend), divisor), zero_point)
        return self("Div", self("Add", value, addend + zero_point * divisor), divisor)

    def _away_from_zero(self, value: ir.Value, divisor: Array) -> ir.Value:
        half = self("Where", self("Less", value, np.int64(0)), -(divisor // 2), divisor // 2)
        return self("Div", self("Add", value, half), divisor)
