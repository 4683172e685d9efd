"""Writes each layer so that it takes uint8 and gives uint8."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir
from attrs import frozen

from lpcore import Array, Runtime
from lpcore.numerics import Grid
from lpcore_ort.graphs import constant, op, operand
from lpcore_ort.integer_only import sums
from lpcore_ort.integer_only.arithmetic import Arithmetic
from lpcore_ort.integer_only.operators import READERS, TABLES, Tensor, activations, last_node, moves, pad_fill
from lpcore_ort.integer_only.sums import Operand, Sums
from lpcore_ort.session import session_options
from lpcore_ort.storage import open_in_memory
from lpcore_ort.writer.context import Context, Site
from lpcore_ort.writer.static import move_integers


@frozen
class IntegerWriter:
    rounding: str
    tensors: Mapping[str, Tensor]

    def site(self, context: Context, site: Site) -> None:
        node, emit, sources = site.node, Arithmetic(context, site.node, self.rounding), activations(site.node)
        operands = [
            Operand(context.quantize(node, value, grid).values, grid, self.tensors[str(value.name)].shape)
            for value, grid in zip(sources, site.plan.grids, strict=False)
        ]
        output, grid = last_node(node, site.tail).outputs[0], site.plan.grids[-1]
        if len(site.plan.grids) == len(operands):  # the model's answer, which keeps all 32 bits
            found = _sums(emit, context, site, operands)
            axis = {"axis": 1 if op(node) == "Conv" else -1}
            scale = np.asarray(found.scale)
            context.replace(
                output, emit("DequantizeLinear", found.values, scale.ravel() if scale.ndim else scale, **axis)
            )
            return
        if op(node) == "Concat":
            result = emit("Concat", *(_regridded(emit, x, grid) for x in operands), **dict(node.attributes))
        elif op(node) == "Pad":
            fill = grid.quantize(np.array([pad_fill(node)], np.float32)).astype(np.uint8).reshape(())
            context.set_input(node, 2, context.shared(fill, "fill"))
            result = context.copy(node, [_regridded(emit, operands[0], grid), *node.inputs[1:]])
        elif op(node) in TABLES:
            places = emit("Cast", operands[0].values, to=ir.DataType.INT32)
            result = emit("Gather", _table(context.model, node, operands[0].grid, grid), places)
        else:
            found = _sums(emit, context, site, operands)
            result = emit.requantized(emit.wide(found.values), found.scale, grid)
        context.publish(node, output, context.on_grid(result, grid))

    def other(self, context: Context, node: ir.Node) -> None:
        held = context.integer_form.get(operand(node, 0))
        if held and moves(node):
            if op(node) == "Pad":
                context.set_input(node, 2, held.zero_point)
            move_integers(context, node)
        elif held and op(node) in READERS:
            context.set_input(node, 0, held.values)


def _sums(emit: Arithmetic, context: Context, site: Site, operands: Sequence[Operand]) -> Sums:
    node, x = site.node, operands[0]
    if site.plan.weights:
        return sums.weighted(emit, context, site, x)
    match op(node):
        case "Mul" | "MatMul" if len(operands) == 2:
            return sums.product(emit, node, *operands)
        case "GlobalAveragePool" | "ReduceMean":
            return sums.mean(emit, node, x)
        case "AveragePool":
            return sums.pool(emit, node, x)
        case "Softmax":
            return sums.softmax(emit, node, x, context.model.opset_imports[""])
    return sums.linear(emit, node, operands)


def _regridded(emit: Arithmetic, x: Operand, grid: Grid) -> ir.Value:
    if (x.grid.scale, x.grid.zero_point) == (grid.scale, grid.zero_point):
        return x.values
    return emit.requantized(emit.wide(emit.centred(x.values, x.grid)), x.grid.scale, grid)


def _table(model: ir.Model, node: ir.Node, source: Grid, target: Grid) -> Array:
    """The runtime's own answers for each of the 256 inputs."""
    levels = source.dequantize(np.arange(256, dtype=np.float32))
    arrays = {f"input{n}": constant(value) if n else levels for n, value in enumerate(node.inputs)}
    feed = {name: array for name, array in arrays.items() if array is not None}
    inputs = {name: ir.val(name, ir.DataType.FLOAT, ir.Shape(array.shape)) for name, array in feed.items()}
    answer = ir.val("answer", ir.DataType.FLOAT)
    alone = ir.node(
        node.op_type, [inputs.get(name) for name in arrays], dict(node.attributes), outputs=[answer]
    )
    graph = ir.Graph(
        list(inputs.values()),
        [answer],
        nodes=[alone],
        opset_imports={"": model.opset_imports[""]},
        name="table",
    )
    session = open_in_memory(
        ir.Model(graph, ir_version=model.ir_version), session_options(Runtime(threads=1))
    )
    return target.quantize(session.run(None, feed)[0]).astype(np.uint8)
