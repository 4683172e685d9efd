"""Folds constant scales and shifts into the convolution before them, or into those after them."""

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.graphs import Editor, attribute, constant, only_consumer, op, operand
from lpcore_ort.links import PROPORTIONAL
from lpcore_ort.rewriting.affine import Affine, chain, channel_count, rank, step
from lpcore_ort.weights import slots

BLOCKED = ("Conv", "GlobalAveragePool", "AveragePool", "MaxPool")  # which the runtime runs in its own layout
# Past this, what a folded shift adds to a bias would cancel in float32, and take the result's digits with it.
LARGEST_SHIFT = 1e3


def _ending_at(node: ir.Node) -> Affine | None:
    """The chain of scales and shifts that the node is the last of."""
    reader = only_consumer(node.outputs[0]) if node.outputs else None
    return chain(node.outputs[0]) if step(node) and not step(reader) else None


def constants_of(node: ir.Node | None) -> tuple[Array, Array] | None:
    """The weights and the bias of a convolution that has constant ones."""
    if node is None or op(node) not in ("Conv", "ConvTranspose") or not (found := slots(node)):
        return None
    if op(node) == "ConvTranspose" and attribute(node, "group", 1) != 1:
        return None
    weight = np.asarray(constant(node.inputs[1]))
    bias = (
        np.zeros(weight.shape[found[0].output_axis]) if operand(node, 2) is None else constant(node.inputs[2])
    )
    return None if bias is None else (weight, bias)


def _set_constants(editor: Editor, node: ir.Node, weight: Array, bias: Array) -> None:
    editor.set_input(node, 1, editor.constant(weight.astype(np.float32), f"{node.name}.weight"))
    if bias.any() or operand(node, 2) is not None:
        editor.set_input(node, 2, editor.constant(bias.astype(np.float32), f"{node.name}.bias"))


def fold_backward(editor: Editor, node: ir.Node) -> bool:
    """Folds a scale and shift into the convolution before it.

    A positive scale also goes back through a Relu or a maximum.
    """
    if not (affine := step(node)):
        return False
    value = affine.source
    while (maker := value.producer()) and op(maker) in PROPORTIONAL and only_consumer(value):
        if affine.shift.any() or (affine.scale <= 0).any() or (earlier := maker.inputs[0]) is None:
            return False
        value = earlier
    if maker is None or not only_consumer(value) or not (held := constants_of(maker)):
        return False
    weight, bias = held
    if not (parts := affine.by_channel(len(bias), weight.ndim)):
        return False
    _set_constants(editor, maker, weight * slots(maker)[0].per_output(parts[0]), bias * parts[0] + parts[1])
    editor.replace(node.outputs[0], affine.source)
    return True


def _is_padded(node: ir.Node) -> bool:
    weight = constant(operand(node, 1))
    is_pointwise = weight is not None and max(weight.shape[2:]) == 1
    is_same = attribute(node, "auto_pad", "NOTSET").startswith("SAME") and not is_pointwise
    return is_same or any(attribute(node, "pads", ()))


def _passes_on(node: ir.Node, is_first: bool, scale: Array, shift: Array) -> bool:
    """Whether a node gives the same if the scale and shift come after it, and not before."""
    match op(node):
        case "GlobalAveragePool":
            return True
        case "AveragePool":
            return not (shift.any() and attribute(node, "count_include_pad", 0))
        case "Mul":
            return not shift.any() and node.inputs[0] is not node.inputs[1] and not step(node)
        case "Pad":
            return is_first and not shift.any() and spatial_pads(node) is not None
    is_proportional = op(node) in PROPORTIONAL and is_first and len(node.outputs) == 1
    return is_proportional and not shift.any() and bool((scale > 0).all())


def spatial_pads(node: ir.Node) -> Array | None:
    """The pads as [starts and ends, spatial axes], if the Pad only adds zeros around a convolution's input."""
    pads, filling = constant(operand(node, 1)), operand(node, 2)
    if pads is None or attribute(node, "mode", "constant") != "constant" or operand(node, 3) is not None:
        return None
    pads, is_zero = pads.reshape(2, -1), filling is None or constant(filling) == 0
    return pads[:, 2:] if is_zero and not pads[:, :2].any() and (pads >= 0).all() else None


def _absorbers(value: ir.Value, scale: Array, shift: Array) -> dict[ir.Node, tuple[Array, Array]] | None:
    """The convolutions in which a scale and shift for each channel would end, if every path ends in one."""
    found, reached, values = {}, set(), [value]
    for each in values:
        if each.is_graph_output() or (rank(each), channel_count(each)) != (rank(value), len(scale)):
            return None
        for use in each.uses():
            if use.node.graph is not value.graph or use.node in reached:  # twice, it would be squared
                return None
            reached.add(use.node)
            if op(use.node) == "Conv" and use.idx == 0 and (held := constants_of(use.node)):
                if shift.any() and _is_padded(use.node):  # the zeros around the input are not shifted
                    return None
                found[use.node] = held
            elif _passes_on(use.node, use.idx == 0, scale, shift):
                values.append(use.node.outputs[0])
            elif op(use.node) != "Shape":
                return None
    return found


def _by_channel(affine: Affine) -> tuple[Array, Array] | None:
    channels, axes = channel_count(affine.source), rank(affine.source)
    return affine.by_channel(channels, axes) if channels and axes else None


def fold_forward(editor: Editor, node: ir.Node) -> bool:
    """Folds a scale and shift into the convolutions that read the result, directly or through pools and gates."""
    if not (affine := _ending_at(node)) or not (parts := _by_channel(affine)):
        return False
    (scale, shift), output = parts, node.outputs[0]
    if (np.abs(shift) > LARGEST_SHIFT * np.abs(scale)).any() or not (
        found := _absorbers(output, scale, shift)
    ):
        return False
    for reader, (weight, bias) in found.items():
        slot = slots(reader)[0]
        matrix, taps = slot.to_matrix(weight), int(np.prod(weight.shape[2:]))
        scales, shifts = (part.repeat(taps).reshape(slot.groups, 1, -1) for part in parts)
        _set_constants(
            editor, reader, slot.from_matrix(matrix * scales), bias + (matrix * shifts).sum(2).ravel()
        )
    output.replace_all_uses_with(affine.source)
    return True


def convolve(editor: Editor, node: ir.Node) -> bool:
    """What is left between a convolution and the next, or a pool, becomes a depthwise convolution of one tap.

    That keeps the runtime's blocked layout and has an integer kernel, where a Mul or an Add does neither.
    """
    if not (affine := _ending_at(node)) or not (parts := _by_channel(affine)) or rank(affine.source) != 4:
        return False
    if not (_follows_convolution(affine.source) and any(op(n) in BLOCKED for n in node.successors())):
        return False
    weight, bias = (
        editor.constant(part.astype(np.float32), f"{node.name}.{stem}")
        for part, stem in ((parts[0].reshape(-1, 1, 1, 1), "weight"), (parts[1], "bias"))
    )
    result = editor.add(node, "Conv", [affine.source, weight, bias], {"group": len(parts[0])})
    editor.take_name(node)
    editor.replace(node.outputs[0], result)
    return True


def _follows_convolution(value: ir.Value | None, steps: int = 3) -> bool:
    node = value.producer() if value else None
    return node is not None and (
        op(node) == "Conv" or (steps > 1 and any(_follows_convolution(v, steps - 1) for v in node.inputs))
    )
