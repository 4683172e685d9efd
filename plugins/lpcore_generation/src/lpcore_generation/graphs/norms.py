"""Makes one operator of each root-mean-square norm."""

import onnx_ir as ir

from lpcore_generation.graphs.network import MICROSOFT, Builder, array_of, replace
from lpcore_generation.graphs.patterns import COPIES, behind, made_by, operands, scalar

NORM, SUM_AND_NORM = "SimplifiedLayerNormalization", "SkipSimplifiedLayerNormalization"


def _root(node: ir.Node) -> tuple[ir.Node, ir.Value] | None:
    """The Sqrt by which a node divides, and what it divides."""
    if node.op_type == "Div" and (root := made_by(node.inputs[1], "Sqrt")) and node.inputs[0]:
        return root, node.inputs[0]
    if node.op_type == "Mul" and (found := operands(node, "Reciprocal") or operands(node, "Div")):
        inverse, rows = found
        is_inverse = inverse.op_type == "Reciprocal" or scalar(inverse.inputs[0]) == 1
        return (root, rows) if is_inverse and (root := made_by(inverse.inputs[-1], "Sqrt")) else None
    return None


def _norm(node: ir.Node | None) -> tuple[ir.Value, float] | None:
    """The input and the epsilon, if the node gives x / sqrt(mean(x²) + epsilon)."""
    if not (
        node
        and (found := _root(node))
        and (sum_ := operands(made_by(found[0].inputs[0], "Add"), "ReduceMean"))
    ):
        return None
    (mean, epsilon), rows = sum_, behind(found[1], *COPIES)
    square = made_by(mean.inputs[0], "Pow")
    axes = [scalar(mean.inputs[1])] if len(mean.inputs) > 1 else list(mean.attributes.get_ints("axes", ()))
    if (
        square
        and axes == [-1]
        and scalar(square.inputs[1]) == 2
        and behind(square.inputs[0], *COPIES) is rows
    ):
        return None if (small := scalar(epsilon)) is None else (rows, small)
    return None


def _fused(build: Builder, rows: ir.Value, gain: ir.Value | None, epsilon: float) -> ir.Value:
    """Adds a fused norm. It takes in the sum before it, if that adds a layer's output to what the last norm read."""
    total = made_by(rows, "Add")
    terms = [term for term in total.inputs if term] if total else []
    neighbours = [node for term in terms for node in (term.producer(), *term.consumers()) if node]
    if not any(node.op_type in (NORM, SUM_AND_NORM) for node in neighbours):
        return build.op(NORM, rows, gain, epsilon=epsilon, axis=-1)
    node = build.node(SUM_AND_NORM, *terms, gain, domain=MICROSOFT, outputs=4, epsilon=epsilon)
    normed, _, _, summed = node.outputs
    replace(rows, summed)
    return normed


def drop_statistics(graph: ir.Graph) -> None:
    """Takes the names from outputs that nothing reads, so that they are not computed. Tidying would name them again."""
    for node in graph.all_nodes():
        for value in node.outputs[1:3] if node.op_type == SUM_AND_NORM else ():
            value.name = value.name if value.uses() else ""


def fuse(graph: ir.Graph) -> int:
    """Returns how many it fused."""
    count = 0
    for node in [node for node in graph if node.op_type == "Mul"]:
        for normed, gain in (node.inputs, node.inputs[::-1]):
            is_gain = gain and gain.const_value is not None and array_of(gain.const_value).ndim == 1
            if is_gain and (found := _norm(behind(normed, *COPIES).producer())):
                replace(node.outputs[0], _fused(Builder(graph), found[0], gain, found[1]))
                count += 1
    return count
