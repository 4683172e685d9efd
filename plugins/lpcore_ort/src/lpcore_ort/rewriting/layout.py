"""Removes copies of whole tensors: pads, transposes, and means that leave the runtime's blocked layout."""

import numpy as np
import onnx_ir as ir

from lpcore_ort.graphs import AXES_AS_INPUT, Editor, attribute, constant, made_by, op, operand
from lpcore_ort.rewriting.affine import rank
from lpcore_ort.rewriting.scales import spatial_pads


def fold_pad(editor: Editor, node: ir.Node) -> bool:
    """Zeros that are added around a convolution's input become its own padding."""
    if op(node) != "Conv" or attribute(node, "auto_pad", "NOTSET").startswith("SAME"):
        return False
    pad = node.inputs[0].producer() if node.inputs[0] else None
    if pad is None or op(pad) != "Pad" or (pads := spatial_pads(pad)) is None:
        return False
    node.attributes["pads"] = ir.AttrInt64s("pads", (pads.ravel() + attribute(node, "pads", 0)).tolist())
    node.attributes.pop("auto_pad", None)
    editor.set_input(node, 0, pad.inputs[0])
    return True


def cancel_transposes(editor: Editor, node: ir.Node) -> bool:
    """Merges two Transposes in a row into one or none.

    The clean-up did that for all but those that folding has brought together.
    """
    if op(node) != "Transpose" or made_by(node.inputs[0]) != "Transpose":
        return False
    first = node.predecessors()[0]
    inner, outer = (attribute(each, "perm", None) for each in (first, node))
    if inner is None or outer is None or node.outputs[0].is_graph_output() or first.inputs[0] is None:
        return False
    if (order := [inner[axis] for axis in outer]) == sorted(order):
        node.outputs[0].replace_all_uses_with(first.inputs[0])
    else:
        editor.replace(node.outputs[0], editor.add(node, "Transpose", first.inputs, {"perm": order}))
    return True


def pool_for_mean(editor: Editor, node: ir.Node) -> bool:
    """A mean over an image, as in squeeze-and-excite, becomes a GlobalAveragePool."""
    source = operand(node, 0)
    if op(node) != "ReduceMean" or source is None or rank(source) != 4 or source.dtype != ir.DataType.FLOAT:
        return False
    axes = attribute(node, "axes", constant(operand(node, 1)))
    if axes is None or sorted(np.mod(axes, 4)) != [2, 3]:
        return False
    pooled = editor.add(node, "GlobalAveragePool", [source])
    editor.take_name(node)
    editor.replace(
        node.outputs[0], pooled if attribute(node, "keepdims", 1) else editor.add(node, "Flatten", [pooled])
    )
    return True


def spell_out_softmax(editor: Editor, node: ir.Node) -> bool:
    """A softmax over a few channels of an image, as in a detector's head, is taken apart.

    The runtime would transpose the tensor twice, and then work through rows that are too short for its kernel.
    """
    source = operand(node, 0)
    if op(node) != "Softmax" or source is None or source.shape is None or source.dtype != ir.DataType.FLOAT:
        return False
    axis = attribute(node, "axis", -1) % len(source.shape)
    if axis != 1 or len(source.shape) != 4:
        return False
    axes = editor.constant(np.array([axis], np.int64), "axes")
    if editor.model.opset_imports[""] < AXES_AS_INPUT:
        largest = editor.add(node, "ReduceMax", [source], {"axes": [axis]})
    else:
        largest = editor.add(node, "ReduceMax", [source, axes])
    powers = editor.add(node, "Exp", [editor.add(node, "Sub", [source, largest])])
    editor.replace(
        node.outputs[0], editor.add(node, "Div", [powers, editor.add(node, "ReduceSum", [powers, axes])])
    )
    return True


def spell_out_axes(editor: Editor, node: ir.Node) -> bool:
    """A Pad or Resize of some axes is given values for all, since the runtime moves transposes past it as if it had."""
    source = operand(node, 0)
    if op(node) not in ("Pad", "Resize") or source is None or not (count := rank(source)):
        return False
    axes = constant(operand(node, 3)) if op(node) == "Pad" else attribute(node, "axes", None)
    if axes is None or attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        return False
    places = np.mod(axes, count)
    if op(node) == "Pad":
        index, places, usual = (
            1,
            np.r_[places, places + count],
            editor.constant(np.zeros(2 * count, np.int64), "pads"),
        )
        node.resize_inputs(3)
    elif attribute(node, "coordinate_transformation_mode", "") == "tf_crop_and_resize":
        return False
    elif operand(node, 3) is None:
        index, usual = 2, editor.constant(np.ones(count, np.float32), "scales")
    else:
        index, usual = 3, editor.add(node, "Shape", [source])
    node.attributes.pop("axes", None)
    whole = editor.add(node, "ScatterElements", [usual, editor.constant(places, "axes"), node.inputs[index]])
    editor.set_input(node, index, whole)
    return True
