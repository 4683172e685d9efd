"""The operators that multiply by a weight, or look up its rows, in each format."""

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_generation.formats import Rounded
from lpcore_generation.graphs.network import MICROSOFT, Builder, Weight

INTEGER_PRODUCTS = 4  # MatMulNBits' accuracy_level at which it rounds its input to 8 bits, in the same blocks


def _lazy(weight: Weight, *, transposed: bool) -> ir.LazyTensor:
    def tensor() -> ir.TensorProtocol:
        return ir.Tensor(np.ascontiguousarray(weight.matrix().T if transposed else weight.matrix()))

    return ir.LazyTensor(tensor, ir.DataType.FLOAT, ir.Shape(weight.shape[:: -1 if transposed else 1]))


def float_product(build: Builder, rows: ir.Value, site: str, weight: Weight, *, is_table: bool) -> ir.Value:
    if is_table:  # which is stored once, for both uses
        return build.op(
            "MatMul", rows, build.op("Transpose", build.constant(_lazy(weight, transposed=False), site))
        )
    return build.op("MatMul", rows, build.constant(_lazy(weight, transposed=True), site))


def float_lookup(build: Builder, tokens: ir.Value, site: str, weight: Weight) -> ir.Value:
    return build.op("Gather", build.constant(_lazy(weight, transposed=False), site), tokens)


def _packed(integers: Array, bits: int) -> Array:
    """The integers as bytes. Two values of 4 bits share one, the first in its lower half."""
    if bits == 8:
        return integers
    even = np.pad(integers, [(0, 0), (0, integers.shape[1] % 2)])
    packed: Array = even[:, ::2] | even[:, 1::2] << 4
    return packed


def _grid(build: Builder, site: str, rounded: Rounded) -> list[ir.Value]:
    """The scales and any zero points. The runtime widens the scales once, when it loads the model."""
    scales = build.op("Cast", build.constant(rounded.scales, f"{site}.scales"), to=ir.DataType.FLOAT)
    if rounded.zeros is None:
        return [scales]
    return [scales, build.constant(_packed(rounded.zeros, rounded.bits), f"{site}.zeros")]


def product(build: Builder, rows: ir.Value, site: str, rounded: Rounded) -> ir.Value:
    """Multiplies rows by a rounded weight. They must have been multiplied by any `input_factors`."""
    outputs, inputs = rounded.integers.shape
    if rounded.block is None:
        integers, scale, zero = build.node("DynamicQuantizeLinear", rows, outputs=3).outputs
        sums = build.op("MatMulInteger", integers, build.constant(rounded.integers.T, site), zero)
        scales = build.op("Mul", scale, build.constant(rounded.scales[:, 0], f"{site}.scales"))
        return build.op("Mul", build.op("Cast", sums, to=ir.DataType.FLOAT), scales)
    blocks = _packed(rounded.integers, rounded.bits).reshape(outputs, inputs // rounded.block, -1)
    form = {"K": inputs, "N": outputs, "bits": rounded.bits, "block_size": rounded.block}
    parts = build.constant(blocks, site), *_grid(build, site, rounded)
    return build.op("MatMulNBits", rows, *parts, domain=MICROSOFT, accuracy_level=INTEGER_PRODUCTS, **form)


def lookup(build: Builder, tokens: ir.Value, site: str, rounded: Rounded) -> ir.Value:
    """Looks tokens up in a rounded table.

    A table that is also the head has that one's bytes, which the file then holds once.
    """
    table = build.constant(_packed(rounded.integers, rounded.bits), f"{site}.rows")
    form = {"bits": rounded.bits, "block_size": rounded.block, "gather_axis": 0, "quantize_axis": 1}
    rows = build.op(
        "GatherBlockQuantized", table, tokens, *_grid(build, site, rounded), domain=MICROSOFT, **form
    )
    return rows if rounded.input_factors is None else build.op("Mul", rows, rounded.input_factors)
