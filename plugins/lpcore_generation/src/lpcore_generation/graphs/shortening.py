"""Takes operators out of a quantized graph's step. What moves onto constants is computed once, as the model loads."""

from collections.abc import Collection

import onnx_ir as ir

from lpcore_generation.graphs.network import MICROSOFT, Builder, replace
from lpcore_generation.graphs.norms import NORM, SUM_AND_NORM
from lpcore_generation.graphs.patterns import made_by

NORMS = {"LayerNormalization": (1, 2), NORM: (1,), SUM_AND_NORM: (2,)}
"""With the places of the gain and any bias among their inputs."""
SCALES = 2  # their place among MatMulNBits' inputs


def _absorbs(build: Builder, value: ir.Value | None, factors: ir.Value) -> bool:
    """Multiplies the value's channels by positive factors, if constants before it can take them."""
    node = value.producer() if value else None
    if not (value and node) or len(value.uses()) > 1 or value.is_graph_output() or value.index():
        return False
    if node.op_type in NORMS:
        places = [place for place in NORMS[node.op_type] if place < len(node.inputs) and node.inputs[place]]
    elif node.op_type == "MatMulNBits":
        places, factors = [SCALES], build.op("Unsqueeze", factors, [1])
    elif node.op_type == "Mul":
        places = [place for place, each in enumerate(node.inputs) if each and each.is_initializer()]
    else:
        places = []
    for place in places:
        node.replace_input_with(place, build.op("Mul", node.inputs[place], factors))
    passes_on = node.op_type in ("Mul", "Relu")
    return bool(places) or (passes_on and any(_absorbs(build, each, factors) for each in node.inputs[::-1]))


def absorb_factors(graph: ir.Graph, products: Collection[ir.Value]) -> None:
    """Drops those of the `products`, each of a value and its factors, whose work a layer before them can do."""
    for product in products:
        node = product.producer()
        assert node
        rows, factors = node.inputs
        if rows and factors and _absorbs(Builder(graph), rows, factors):
            replace(product, rows)


def join_projections(graph: ir.Graph) -> None:
    """Makes one product of those for an attention's queries, keys and values, where they have one format."""
    build = Builder(graph)
    for attention in [node for node in graph if node.op_type == "GroupQueryAttention"]:
        parts = [node for side in attention.inputs[:3] if (node := made_by(side, "MatMulNBits"))]
        forms = [
            {name: each.value for name, each in part.attributes.items() if name != "N"} for part in parts
        ]
        if len(parts) == 3 and forms == forms[:1] * 3 and len({part.inputs[0] for part in parts}) == 1:
            (rows, *_), *constants = zip(*(part.inputs for part in parts), strict=True)
            outputs = sum(part.attributes.get_int("N", 0) for part in parts)
            joined = (build.op("Concat", *each, axis=0) for each in constants)
            product = build.op("MatMulNBits", rows, *joined, domain=MICROSOFT, N=outputs, **forms[0])
            for place, side in enumerate((product, None, None)):
                attention.replace_input_with(place, side)
