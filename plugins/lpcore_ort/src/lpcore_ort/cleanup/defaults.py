"""Tells optional inputs from weights. Both are initializers that the graph lists among its inputs."""

import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass

from lpcore_ort.graphs import Editor, made_by, op, operand

OVERRIDABLE = 4  # the IR version before which every initializer had to be listed
# By operator, the inputs that are its weights.
WEIGHTS = {
    **dict.fromkeys(
        ("Conv", "ConvTranspose", "MatMul", "Gemm", "FusedConv", "FusedGemm", "FusedMatMul"), (1, 2)
    ),
    **{"Attention": (1, 2), "LSTM": (1, 2, 3, 7), "GRU": (1, 2, 3), "RNN": (1, 2, 3), "Gather": (0,)},
    **{"EmbedLayerNormalization": (2, 3, 4, 5, 6), "SkipLayerNormalization": (2, 3, 4)},
}
# All inputs of these but the first are parameters, or were attributes in older opsets.
WITH_PARAMETERS = (
    *("BatchNormalization", "LayerNormalization", "InstanceNormalization", "GroupNormalization"),
    *("RMSNormalization", "PRelu", "BiasGelu", "FastGelu"),
    *(
        "Reshape",
        "Squeeze",
        "Unsqueeze",
        "Slice",
        "Split",
        "Pad",
        "Clip",
        "Resize",
        "ReduceMean",
        "ReduceSum",
    ),
)


def freeze_weights(model: ir.Model) -> None:
    """Takes the layers' parameters off the inputs, if an exporter listed most weights there.

    Any other input with a default stays one. Constant nodes become initializers, since they hold weights too.
    """
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    (graph := model.graph).sort()
    listed = [value for value in graph.inputs if value.is_initializer()]
    if listed and model.ir_version >= OVERRIDABLE:
        fixed = _fixed(graph)
        uses = [use for value in fixed for use in value.uses()]
        weights = _sources({use.node.inputs[use.idx] for use in uses if _is_weight(*use, fixed)})
        others = _sources({use.node.inputs[use.idx] for use in uses if _is_parameter(*use)})
        sizes = {value: value.const_value.size for value in weights if value.const_value is not None}
        if 2 * sum(sizes.get(value, 0) for value in listed) <= sum(sizes.values()):
            return
        listed = [value for value in listed if value in weights or value in others or not value.uses()]
    for value in listed:
        graph.inputs.remove(value)


def _fixed(graph: ir.Graph) -> set[ir.Value]:
    """The initializers, and what is computed from them alone."""
    fixed = set(graph.initializers.values())
    for node in graph.all_nodes():
        if (
            node.inputs
            and op(node) not in ("If", "Loop", "Scan")
            and fixed.issuperset(filter(None, node.inputs))
        ):
            fixed.update(node.outputs)
    return fixed


def _sources(values: set[ir.Value | None]) -> set[ir.Value]:
    """The values, and all that they are computed from."""
    waiting, found = list(values), set()
    for value in waiting:
        if value is not None and value not in found:
            found.add(value)
            waiting += node.inputs if (node := value.producer()) else ()
    return found


def _is_weight(node: ir.Node, index: int, fixed: set[ir.Value]) -> bool:
    if op(node) in ("MatMul", "Gemm") and index == 0:
        return node.inputs[1] not in fixed
    return index in WEIGHTS.get(node.op_type, ())


def _is_parameter(node: ir.Node, index: int) -> bool:
    """Whether that input is a parameter. A product's bias counts, as do a spelled-out layer norm's gain and shift."""
    if op(node) not in ("Add", "Mul"):
        return node.op_type in WITH_PARAMETERS and index > 0
    value, other = node.inputs[index], operand(node, 1 - index)
    if value is None or other is None or value.const_value is None or value.const_value.size == 1:
        return False
    if op(node) == "Mul":
        return _is_normalized(other)
    maker = other.producer()
    is_shift = maker is not None and op(maker) == "Mul" and any(map(_is_normalized, maker.inputs))
    return is_shift or (made_by(other) == "MatMul" and value.const_value.shape.rank() == 1)


def _is_normalized(value: ir.Value | None) -> bool:
    node = value.producer() if value is not None and made_by(value) == "Div" else None
    return node is not None and made_by(node.inputs[1]) == "Sqrt"


def hide_defaults(model: ir.Model) -> None:
    """Puts an Identity behind each optional input, so that nothing takes its default for a constant."""
    editor = Editor(model)
    for value in (value for value in model.graph.inputs if value.is_initializer() and value.uses()):
        uses, fed = list(value.uses()), editor.add(model.graph[0], "Identity", [value])
        editor.added[-1].name = fed.name = editor.fresh(f"{value.name}/fed")
        for use in uses:
            use.node.replace_input_with(use.idx, fed)
