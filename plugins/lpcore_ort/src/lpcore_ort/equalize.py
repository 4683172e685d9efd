"""Finds channels that can be rescaled without changing the model's outputs, and rescales them.

Most operators between two convolutions pass a positive scale on. A gate does not, so it is given its input with the
scales multiplied back in: x · g(x) becomes u · g(s · u), where u = x / s. A ReLU6 gets a ceiling for each
channel.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import onnx_ir as ir
from attrs import frozen

from lpcore import Array
from lpcore.quantization import ChannelGroup
from lpcore_ort.graphs import Editor, attribute, constant, made_by, op, operand, reader
from lpcore_ort.links import GATES, PROPORTIONAL, gated_by, interpolates, moves_values
from lpcore_ort.operators import Operator

# These end the names of the Mul before a gate, and of the Min after a ReLU6.
UNSCALING, CEILING = ".unscaled", ".ceiling"


@frozen
class Region:
    group: ChannelGroup
    producers: tuple[str, ...]
    gates: tuple[str, ...]
    clips: tuple[str, ...]
    members: frozenset[str]
    """Every node that reads or writes its tensors."""

    @property
    def adds_nodes(self) -> bool:
        return bool(self.gates or self.clips)

    def is_idle(self, changed: Iterable[str]) -> bool:
        """Whether its scales would cost time for nothing, since none of its sites is changed."""
        return self.adds_nodes and self.members.isdisjoint(changed)


def _carried(node: ir.Node) -> list[ir.Value | None]:
    """The inputs whose scales the node hands on to its output."""
    match op(node):
        case "Add":
            return list(node.inputs)
        case "Mul":
            gated = [value for value in node.inputs if made_by(value) not in GATES]
            return gated if len(gated) == 1 else []
        case "Flatten":
            is_pooled = made_by(node.inputs[0]) in ("GlobalAveragePool", "GlobalMaxPool")
            keeps_channels = is_pooled and attribute(node, "axis", 1) == 1
        case "Clip":
            keeps_channels = constant(operand(node, 1)) == 0 and constant(operand(node, 2)) is not None
        case "Pad":
            pads = constant(operand(node, 1))
            is_spatial = pads is not None and operand(node, 3) is None and not pads.reshape(2, -1)[:, 1].any()
            keeps_channels = moves_values(node) and is_spatial
        case "Resize":
            scales = constant(operand(node, 2))
            is_spatial = (
                scales is not None and scales.size > 2 and scales[1] == 1 and "axes" not in node.attributes
            )
            keeps_channels = (moves_values(node) or interpolates(node)) and is_spatial
        case _:
            keeps_channels = (
                op(node) in (*PROPORTIONAL, "AveragePool", "GlobalAveragePool") and len(node.outputs) == 1
            )
    return [node.inputs[0]] if keeps_channels else []


def _connected(start: ir.Value) -> list[ir.Value]:
    tensors = [start]
    for tensor in tensors:
        for node in (tensor.producer(), *tensor.consumers()):
            if node is not None and (carried := _carried(node)) and tensor in (*carried, *node.outputs):
                tensors += [v for v in dict.fromkeys((*carried, *node.outputs)) if v and v not in tensors]
    return tensors


def find_regions(model: ir.Model, operators: Mapping[str, Operator]) -> dict[str, Region]:
    """The regions that can be rescaled, by their first convolution.

    A region is closed: only convolutions write into it, and only gates and layers with weights read it.
    """
    users = Counter(key for operator in operators.values() for key in operator.layer.weights)
    own = {name: o for name, o in operators.items() if o.layer.input and users[o.layer.weights[0]] == 1}
    rounded = {tensor for operator in operators.values() for tensor in operator.layer.quantized}
    regions, seen = {}, set[ir.Value]()
    for start in (node.outputs[0] for node in model.graph if op(node) == "Conv"):
        if start in seen:
            continue
        tensors = _connected(start)
        seen.update(tensors)
        makers = [node for tensor in tensors if (node := tensor.producer()) is None or not _carried(node)]
        uses = [use for tensor in tensors for use in tensor.uses() if tensor not in _carried(use.node)]
        gates = [use.node for use in uses if op(use.node) in GATES and gated_by(use.node, use.node.inputs[0])]
        uses = [use for use in uses if use.node not in gates and op(use.node) != "Shape"]
        if (
            any(tensor.is_graph_output() or tensor.graph is not model.graph for tensor in tensors)
            or not all(node is not None and op(node) == "Conv" and node.name in own for node in makers)
            or not (
                uses
                and all(use.idx == 0 and use.node.name in own and _reads_channels(use.node) for use in uses)
            )
        ):
            continue
        producers = tuple(str(node.name) for node in makers if node)
        consumers = tuple(str(use.node.name) for use in uses)
        widths = {own[name].slots[0].shape[0] for name in producers}
        if len(widths | {_width(own[name]) for name in consumers}) == 1:  # else an Add or a Mul broadcasts
            others = {tensor.name for tensor in tensors} & rounded - {own[n].layer.input for n in consumers}
            clips = tuple(str(node.name) for t in tensors if (node := t.producer()) and op(node) == "Clip")
            is_costly = bool(clips) or any(op(gate) == "Sigmoid" for gate in gates)
            regions[producers[0]] = Region(
                ChannelGroup(producers[0], consumers, tuple(sorted(map(str, others))), is_costly),
                producers,
                tuple(str(gate.name) for gate in gates),
                clips,
                frozenset(
                    (*producers, *(str(node.name) for tensor in tensors for node in tensor.consumers()))
                ),
            )
    return regions


def _width(operator: Operator) -> int:
    """How many channels a layer reads."""
    slot = operator.slots[0]
    return slot.shape[1 - slot.output_axis] * slot.groups


def _reads_channels(node: ir.Node) -> bool:
    """Whether a layer's weight runs over its input's channels.

    A matrix product reads the last axis, which holds the channels only after a Flatten.
    """
    return op(node) == "Conv" or made_by(node.inputs[0]) == "Flatten"


def unscaled(gate: ir.Node) -> tuple[ir.Value | None, Array | None]:
    """The tensor that a gate looks at, and any scales that it is multiplied by first."""
    maker = gate.inputs[0].producer() if gate.inputs[0] else None
    if maker is None or maker.name != f"{gate.name}{UNSCALING}":
        return gate.inputs[0], None
    return maker.inputs[0], constant(maker.inputs[1])


def is_ceiling(node: ir.Node) -> bool:
    return op(node) == "Min" and str(node.name).endswith(CEILING)


def _divide(editor: Editor, operators: Mapping[str, Operator], region: Region, scale: Array) -> None:
    """Divides the weights that write a region's channels, and multiplies those that read them."""

    def multiply(name: str, factors: Array) -> None:
        node, slot = editor.nodes[name], operators[name].slots[0]
        weight = reader(node.inputs[1])
        scaled = editor.computed(
            lambda: slot.from_matrix(slot.to_matrix(weight()) * factors), f"{name}.weight"
        )
        editor.set_input(node, 1, scaled)

    for name in region.producers:
        multiply(name, 1 / scale.reshape(operators[name].slots[0].groups, -1, 1))
        if (bias := constant(operand(editor.nodes[name], 2))) is not None:
            editor.set_input(editor.nodes[name], 2, editor.constant(bias / scale, f"{name}.bias"))
    for name in region.group.consumers:
        slot = operators[name].slots[0]
        multiply(name, scale.repeat(int(np.prod(slot.shape[2:]))).reshape(slot.groups, 1, -1))


def rescale(model: ir.Model, operators: Mapping[str, Operator], scales: Mapping[Region, Array]) -> None:
    editor = Editor(model)
    for region, scale in scales.items():
        _divide(editor, operators, region, scale)
        spread = scale.reshape(-1, *[1] * (len(operators[region.producers[0]].slots[0].shape) - 2))
        for gate in (editor.nodes[name] for name in region.gates):
            factors = editor.constant(spread, f"{gate.name}.scales")
            editor.set_input(gate, 0, editor.add(gate, "Mul", [gate.inputs[0], factors]))
            editor.added[-1].name = f"{gate.name}{UNSCALING}"
        for clip in (editor.nodes[name] for name in region.clips):
            ceilings = np.asarray(constant(clip.inputs[2])) / spread
            editor.set_input(clip, 2, editor.constant(ceilings.max(), f"{clip.name}.ceiling"))
            capped = editor.add(clip, "Min", [None, editor.constant(ceilings, f"{clip.name}.ceilings")])
            editor.replace(clip.outputs[0], capped)
            editor.set_input(cap := editor.added[-1], 0, clip.outputs[0])
            cap.name = f"{clip.name}{CEILING}"
            clip.append(cap)


def restore(model: ir.Model, operators: Mapping[str, Operator], scales: Mapping[Region, Array]) -> None:
    """Undoes `rescale`, with the nodes that it added."""
    editor = Editor(model)
    for region, scale in scales.items():
        _divide(editor, operators, region, 1 / scale)
        for gate in (editor.nodes[name] for name in region.gates):
            editor.set_input(gate, 0, unscaled(gate)[0])
        for clip in (editor.nodes[name] for name in region.clips):
            cap = editor.nodes[f"{clip.name}{CEILING}"]
            ceiling = np.asarray(constant(cap.inputs[1])).flat[0] * scale[0]
            editor.set_input(clip, 2, editor.constant(ceiling, f"{clip.name}.ceiling"))
            editor.replace(cap.outputs[0], clip.outputs[0])
