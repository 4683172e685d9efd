"""Makes a float64 model float32 inside: all of it, or else only its layers with weights."""

import onnx_ir as ir

from lpcore_ort.cleanup.replacing import Replacement
from lpcore_ort.cleanup.retyping import FLOAT, make_float, stored_as
from lpcore_ort.graphs import Editor, op, operand

DOUBLE = ir.DataType.DOUBLE


def narrow_double(model: ir.Model) -> bool:
    """Returns whether the model was a float64 one, in that most of its constants were."""
    doubles, floats = (sum(t.size for t in stored_as(model, kind).values()) for kind in (DOUBLE, FLOAT))
    if doubles > floats:
        make_float(model, DOUBLE)
    return doubles > floats


def narrow_layers(model: ir.Model) -> bool:
    """Puts each product and look-up with a float64 weight between casts, and returns whether there was one."""
    editor = Editor(model)
    weights = {value for value, tensor in stored_as(model, DOUBLE).items() if tensor.shape.rank() > 1}
    for node in editor.nodes.values():
        new = Replacement(editor, node)
        if op(node) in ("MatMul", "Gemm") and not weights.isdisjoint(node.inputs[:2]):
            operands = [value and new("Cast", value, to=FLOAT) for value in node.inputs]
        elif op(node) == "Gather" and node.inputs[0] in weights:
            operands = [new("Cast", node.inputs[0], to=FLOAT), operand(node, 1)]
        else:
            continue
        new.finish(new("Cast", new.heir(node.op_type, *operands, **node.attributes), to=DOUBLE))
    return bool(editor.added)
