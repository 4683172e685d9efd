"""Which operators without weights can run on integers, and so link one integer convolution to the next."""

import numpy as np
import onnx_ir as ir

from lpcore_ort.graphs import attribute, constant, only_consumer, op, operand

GATES = ("Sigmoid", "HardSigmoid")
SIGMOID_REACH = 6.25  # past which a sigmoid in 8 bits is 0 or 1
# These compute, and so round their output anew. Each is a site.
COMPUTING = ("Add", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "LeakyRelu", "PRelu", *GATES)
# f(s·x) = s·f(x) for each channel, when s > 0.
PROPORTIONAL = ("Relu", "LeakyRelu", "PRelu", "MaxPool", "GlobalMaxPool")
# These only move or pick values, so they run on integers as they are.
MOVES = (
    *("MaxPool", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split", "Gather"),
    *("DepthToSpace", "SpaceToDepth"),
)  # fmt: skip


def moves_values(node: ir.Node) -> bool:
    if op(node) == "Resize":
        return _resizing(node) == "nearest"
    if op(node) == "Pad":
        filling = operand(node, 2)
        return filling is None or ((value := constant(filling)) is not None and not value.any())
    return op(node) in MOVES and (op(node) == "Split" or len(node.outputs) == 1)


def _resizing(node: ir.Node) -> str | None:
    is_plain = attribute(node, "coordinate_transformation_mode", "") != "tf_crop_and_resize"
    return (
        str(attribute(node, "mode", "nearest")) if is_plain and not attribute(node, "antialias", 0) else None
    )


def interpolates(node: ir.Node) -> bool:
    """Whether it is a linear Resize, whose output stays on its input's grid."""
    return op(node) == "Resize" and _resizing(node) == "linear"


def why_no_kernel(node: ir.Node) -> str | None:
    """For an operator that computes: why it cannot do so on integers."""
    if (
        op(node) == "AveragePool"
        and attribute(node, "ceil_mode", 0)
        and attribute(node, "count_include_pad", 0)
    ):
        return "its integer kernel is wrong where the last window overhangs the input"
    if op(node) == "AveragePool" and set(attribute(node, "dilations", ())) - {1}:
        return "its integer kernel takes no dilations"
    if op(node) == "PRelu" and constant(node.inputs[1]) is None:
        return "its slopes are not constants"
    if op(node) == "HardSigmoid" and attribute(node, "alpha", 0.2) <= 0:
        return "its slope is not positive"
    operands = map(constant, node.inputs) if op(node) in ("Add", "Mul", "PRelu") else ()
    if any(array is not None and not (array.size and np.isfinite(array).all()) for array in operands):
        return "its constant operand is empty or not finite"
    return None if op(node) in COMPUTING or interpolates(node) else "it has no fast integer kernel"


def activations(node: ir.Node) -> list[ir.Value]:
    """The inputs that an integer form of the node takes rounded to calibrated grids."""
    if op(node) not in ("Add", "Mul", "Concat"):
        return [value for value in node.inputs[:1] if value]
    return [value for value in node.inputs if value and (op(node) == "Concat" or constant(value) is None)]


def clamp_after(node: ir.Node) -> ir.Node | None:
    """A following Relu, or a Clip from zero up, which the output's quantizer does for free."""
    after = only_consumer(node.outputs[0])
    if after is None or op(after) not in ("Relu", "Clip") or op(node) in ("HardSigmoid", "Resize"):
        return None
    bounded = operand(after, 2) is None or constant(after.inputs[2]) is not None
    return after if op(after) == "Relu" or (constant(operand(after, 1)) == 0 and bounded) else None


def gated_by(gate: ir.Node, source: ir.Value | None) -> ir.Node | None:
    """The Mul of a gate and its own input, as in SiLU and hard-swish, if nothing else reads the gate."""
    product = only_consumer(gate.outputs[0])
    return product if product is not None and op(product) == "Mul" and source in product.inputs else None
