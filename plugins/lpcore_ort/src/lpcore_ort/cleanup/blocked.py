"""Undoes the NCHWc layout, in which ONNX Runtime's highest level of optimization saves convolutions.

There, channels are filled up to whole blocks of the CPU's vector width, and a block is the innermost axis of
activations and weights, though their stated shapes do not show it. Guarantees that no such tensor remains.
"""

import functools
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from lpcore import Array, Runtime
from lpcore_ort.cleanup.fused import WINDOW, activated
from lpcore_ort.cleanup.replacing import Measure, Replacement, Shapes, integers
from lpcore_ort.graphs import Editor, attribute, constant, op, operand
from lpcore_ort.session import session_options
from lpcore_ort.storage import open_in_memory

NCHWC = "com.microsoft.nchwc"


def unblock(model: ir.Model, measure: Measure) -> bool:
    """Returns whether it changed the model."""
    if not any(node.domain == NCHWC for node in model.graph):
        return False
    blocked = _blocked(model.graph)
    shapes = measure([*blocked, *(node.inputs[0] for node in model.graph if _is(node, "ReorderInput"))])
    widths, editor = _widths(blocked, shapes), Editor(model)
    # From the end, so that each node still reads the values that the widths are known by.
    for node in reversed(list(model.graph)):
        new, x, width = Replacement(editor, node), operand(node, 0), widths.get(node.outputs[0], 0)
        if _is(node, "Conv"):
            new.finish(activated(new, _conv(new, widths.get(x), width)))
        elif _is(node, "ReorderInput"):
            new.finish(_filled(new, x, shapes[x], width))
        elif _is(node, "ReorderOutput"):
            new.finish(_cut(new, x, widths[x]))
        elif _is(node, "Upsample"):
            new.finish(_resize(new))
        elif node.domain == NCHWC:
            new.finish(new.heir(node.op_type, x, **_pool_attributes(node)))
        elif op(node) == "Reshape" and x in widths:  # which shows the blocks, for a sum that broadcasts
            new.finish(new("Identity", x))
    return True


@functools.cache
def block_size() -> int:
    """The channels in a block on this CPU, by which the runtime reads the original too."""
    model = ir.from_onnx_text(f"""
        <ir_version: 8, opset_import: ["": 13, "{NCHWC}": 1]>
        probe (float[1, 4, 1, 1] x) => (float[1, C, 1, 1] y) {{ y = {NCHWC}.ReorderInput(x) }}
    """)
    session = open_in_memory(model, session_options(Runtime(threads=1)))
    return int(session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].shape[1])


def _is(node: ir.Node | None, op_type: str) -> bool:
    return node is not None and (node.domain, node.op_type) == (NCHWC, op_type)


def _blocked(graph: ir.Graph) -> dict[ir.Value, None]:
    found: dict[ir.Value, None] = {}
    for node in graph:
        if not _is(node, "ReorderOutput") and (node.domain == NCHWC or any(v in found for v in node.inputs)):
            found[node.outputs[0]] = None
    return found


def _is_depthwise(node: ir.Node) -> bool:
    return bool(attribute(node, "group", 1) > 1 and np.asarray(constant(node.inputs[1])).shape[1] == 1)


def _same_channels(node: ir.Node) -> list[ir.Value | None]:
    """The node's inputs and outputs that have the channels of its result."""
    if _is(node, "Conv"):
        return [*node.outputs, operand(node, 3), node.inputs[0] if _is_depthwise(node) else None]
    return [*node.outputs, *(() if op(node) == "Concat" else node.inputs)]


def _widths(blocked: Iterable[ir.Value], shapes: Shapes) -> dict[ir.Value | None, int]:
    """The number of channels that each blocked tensor keeps: as many as anything reads."""
    regions = {value: {value} for value in blocked}
    for node in filter(None, (value.producer() for value in blocked)):
        joined = set().union(*(regions[value] for value in _same_channels(node) if value in regions))
        regions |= dict.fromkeys(joined, joined)
    return {
        value: max(_channels_needed(each, shapes) for each in region) for value, region in regions.items()
    }


def _channels_needed(value: ir.Value, shapes: Shapes) -> int:
    """The channels that a tensor's maker and readers need, leaving aside nodes that only pass channels on."""
    maker, needed = value.producer(), 1
    assert maker
    for node in (maker, *value.consumers()):
        is_product = _is(node, "Conv") and not _is_depthwise(node)
        reads_it = node.inputs[0] is value
        if op(node) == "Concat" or (is_product and attribute(node, "group", 1) > 1):
            return shapes[value][1]
        if is_product and reads_it:
            needed = max([needed, *(np.flatnonzero(_weight(node).any((0, 2, 3))) + 1).tolist()])
        elif _is(node, "ReorderOutput"):
            needed = max(needed, attribute(node, "channels", 0))
        elif _is(node, "ReorderInput"):
            needed = max(needed, shapes[node.inputs[0]][-1 if attribute(node, "channels_last", 0) else 1])
    return needed


def _weight(node: ir.Node) -> Array:
    """A blocked convolution's weight as [outputs, inputs, height, width].

    Inputs come in blocks only if they fill one.
    """
    stored, block = np.asarray(constant(node.inputs[1])), block_size()
    outputs, inputs, *kernel = stored.shape
    inner = block if inputs >= block else 1
    blocks = stored.reshape(outputs // block, inputs // inner, *kernel, inner, block)
    return blocks.transpose(0, 5, 1, 4, 2, 3).reshape(stored.shape)


def _conv(new: Replacement, inputs: int | None, outputs: int) -> ir.Value:
    node, window = new.node, new.attributes(*WINDOW)
    bias = constant(operand(node, 2))
    if _is_depthwise(node):
        window["group"] = outputs
    weight = _weight(node)[:outputs, :inputs]
    return new.heir("Conv", node.inputs[0], weight, None if bias is None else bias[:outputs], **window)


def _filled(new: Replacement, x: ir.Value | None, shape: tuple[int, ...], width: int) -> ir.Value:
    if is_last := attribute(new.node, "channels_last", 0):
        x = new("Transpose", x, perm=[0, 3, 1, 2])
    missing = width - shape[-1 if is_last else 1]
    return new("Pad", x, integers(0, 0, 0, 0, 0, missing, 0, 0)) if missing else new("Identity", x)


def _cut(new: Replacement, x: ir.Value | None, width: int) -> ir.Value:
    if (channels := attribute(new.node, "channels", 0)) < width:
        x = new("Slice", x, integers(0), integers(channels), integers(1))
    return (
        new("Transpose", x, perm=[0, 2, 3, 1])
        if attribute(new.node, "channels_last", 0)
        else new("Identity", x)
    )


def _resize(new: Replacement) -> ir.Value:
    node = new.node
    return new.heir(
        "Resize",
        *(node.inputs[0], None, np.array(attribute(node, "scales", ()), np.float32)),
        mode=attribute(node, "mode", "nearest"),
        coordinate_transformation_mode=attribute(node, "coordinate_transformation_mode", "asymmetric"),
        nearest_mode="floor",
    )


def _pool_attributes(node: ir.Node) -> dict[str, ir.Attr]:
    """A pool's attributes, without dilations of 1, which an AveragePool cannot state before opset 19."""
    is_dilated = any(step != 1 for step in attribute(node, "dilations", ()))
    return {name: held for name, held in node.attributes.items() if name != "dilations" or is_dilated}
