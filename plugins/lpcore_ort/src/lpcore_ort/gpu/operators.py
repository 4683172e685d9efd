"""The layers of a clean model, with what a GPU can do with each."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore_ort.gpu.ranges import Ranges
from lpcore_ort.graphs import constant, made_by, only_consumer, op
from lpcore_ort.operators import QUANTIZED, WEIGHTED, Operator
from lpcore_ort.operators import find_operators as find_for_cpus

OUT_OF_RANGE = "its values do not fit in float16"
NO_INT8 = "it has no int8 form, and stays in float16"
NESTED = "it lies in a loop or a branch, whose values calibration cannot see"


def find_operators(
    model: ir.Model, ranges: Ranges, offered: Sequence[str]
) -> tuple[dict[str, Operator], dict[str, tuple[str, str]]]:
    """The operators with weights, and why others of such kinds are none. Any other node follows its neighbours."""
    (found, skipped), nodes = find_for_cpus(model), {node.name: node for node in model.graph.all_nodes()}
    skipped = {
        name: (kind, why)
        for name, (kind, why) in skipped.items()
        if QUANTIZED.search(kind)
        or (kind in WEIGHTED and any(constant(v) is not None for v in nodes[name].inputs))
    }
    operators, depths = {}, _depths(model.graph)
    for name, operator in ((name, operator) for name, operator in found.items() if operator.slots):
        node, layer = nodes[name], operator.layer
        is_nested = node.graph is not model.graph
        possible = ("half",) * (not is_nested and ranges.fit(node)) + ("static",) * (
            "static" in layer.options
        )
        options = tuple(option for option in possible if option in offered)
        if not options:
            skipped[name] = (
                node.op_type,
                NESTED if is_nested else NO_INT8 if "half" in possible else OUT_OF_RANGE,
            )
            continue
        residual, skip = _residual(node, depths) if "static" in options else (None, None)
        quantized = (str(layer.input), *filter(None, [skip])) if "static" in options else ()
        layer = evolve(
            layer, options=options, quantized=quantized, symmetric=quantized, symmetric_weights=True
        )
        layer = evolve(layer, fed_by={}, unclipped=(), integer_bias=False)
        operators[name] = evolve(
            operator, layer=layer, tail=operator.tail if op(node) == "MatMul" else residual
        )
    return operators, skipped


def computes_in_half(model: ir.Model) -> bool:
    """Whether most of a model's layers take float16 weights as they are, and not by way of a Cast."""
    weights = (constant(node.inputs[1]) for node in model.graph.all_nodes() if op(node) in WEIGHTED)
    halves = [weight.dtype == np.float16 for weight in weights if weight is not None]
    return 2 * sum(halves) > len(halves)


def _depths(graph: ir.Graph) -> dict[ir.Value | None, int]:
    depths: dict[ir.Value | None, int] = {}
    for node in graph:
        depths |= dict.fromkeys(
            node.outputs, 1 + max((depths.get(value, 0) for value in node.inputs), default=0)
        )
    return depths


def _residual(node: ir.Node, depths: Mapping[ir.Value | None, int]) -> tuple[str | None, str | None]:
    """The names of the sum that TensorRT fuses into a convolution, and of its other input, which is the skip."""
    own = node.outputs[0]
    total = only_consumer(own)
    if op(node) != "Conv" or total is None or op(total) != "Add":
        return None, None
    skip = total.inputs[total.inputs[0] is own]
    if skip is None or constant(skip) is not None:
        return None, None
    # Of two convolutions, the longer branch takes the sum.
    if made_by(skip) == "Conv" and only_consumer(skip):
        main = max(total.inputs, key=lambda value: depths[value])
        if main is not own:
            return None, None
    return total.name, skip.name
