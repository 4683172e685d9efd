"""Times each format's kernel on this machine, for one token and for many."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir
from attrs import frozen

from lpcore import Runtime
from lpcore.quantization import least_seconds
from lpcore_generation import formats
from lpcore_generation.engines import Engine
from lpcore_generation.formats import Rounded
from lpcore_generation.graphs import operators, writing
from lpcore_generation.graphs.network import Builder, tidy

MOST_WEIGHTS = 2**26  # enough that they come from memory and not from a cache, as a whole model's do
OUTPUTS = 1024
MANY_ROWS = 64


@frozen
class Pace:
    """Seconds for each weight."""

    step: float
    """For one token, where reading the weight is the work."""
    row: float
    """For each of many tokens."""


def _made_up(option: str, inputs: int) -> Rounded:
    integers = np.random.default_rng(0).integers(0, 16, (OUTPUTS, inputs), np.uint8)
    if not (block := formats.block_of(option, inputs)):
        return Rounded(integers.view(np.int8), np.ones((OUTPUTS, 1), np.float32))
    scales = np.ones((OUTPUTS, inputs // block), np.float16)
    return Rounded(integers, scales, None if option == formats.INT8 else scales.astype(np.uint8))


def _products(option: str, inputs: int, count: int) -> ir.Model:
    """So many products of one input, each with a weight of its own."""
    rows = ir.val("rows", ir.DataType.FLOAT, ["count", inputs])
    build = Builder(ir.Graph([rows], [], nodes=[], opset_imports={"": 20}, name="products"))
    rounded = _made_up(option, inputs)
    for number in range(count):
        own = Rounded(np.roll(rounded.integers, number), rounded.scales, rounded.zeros)
        if option == formats.FLOAT:
            result = build.op(
                "MatMul", rows, build.constant(own.integers.T.astype(np.float32), f"weight{number}")
            )
        else:
            result = operators.product(build, rows, f"weight{number}", own)
        result.name, result.dtype = f"result{number}", ir.DataType.FLOAT
        build.graph.outputs.append(result)
    tidy(model := ir.Model(build.graph, ir_version=10))
    return model


def pace(option: str, inputs: int, weights: int, engine: type[Engine], runtime: Runtime, work: Path) -> Pace:
    """Times a format on layers with so many inputs, in a model with so many weights."""
    most = MOST_WEIGHTS // (4 if option == formats.FLOAT else 1)
    count = max(1, min(weights, most) // (OUTPUTS * inputs))
    with tempfile.TemporaryDirectory(dir=work) as folder:
        loaded = engine(
            writing.save({"products.onnx": _products(option, inputs, count)}, Path(folder)), runtime
        )
        one, many = (
            least_seconds(functools.partial(loaded.run, {"rows": np.ones((rows, inputs), np.float32)}), runs)
            for rows, runs in ((1, 30), (MANY_ROWS, 3))
        )
        del loaded
    return Pace(one / (count * OUTPUTS * inputs), many / (count * OUTPUTS * inputs * MANY_ROWS))
