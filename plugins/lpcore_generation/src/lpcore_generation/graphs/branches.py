"""Takes a merged decoder apart into its first step and its later ones, and puts those together again."""

from collections.abc import Mapping

import onnx_ir as ir

from lpcore import InputError
from lpcore_generation.decoding import SWITCH, past_of
from lpcore_generation.graphs.network import Builder, replace


def is_merged(model: ir.Model) -> bool:
    return any(value.name == SWITCH for value in model.graph.inputs)


def split(model: ir.Model) -> tuple[ir.Model, ir.Model]:
    return _inlined(model.clone(), "else_branch"), _inlined(model, "then_branch")


def _inlined(model: ir.Model, side: str) -> ir.Model:
    graph = model.graph
    (switch,) = (value for value in graph.inputs if value.name == SWITCH)
    if [node.op_type for node in switch.consumers()] != ["If"]:
        raise InputError(
            f"The decoder reads {SWITCH} otherwise than in one If. Export it again with Optimum."
        )
    choice = switch.consumers()[0]
    branch = choice.attributes[side].as_graph()
    nodes, results, constants = list(branch), list(branch.outputs), list(branch.initializers.values())
    branch.outputs.clear()
    branch.initializers.clear()
    branch.remove(nodes)
    graph.insert_before(choice, nodes)
    for value in constants:
        value.name = f"{value.name}.{side}" if value.name in graph.initializers else value.name
        graph.register_initializer(value)
    build = Builder(graph)
    for old, new in zip(choice.outputs, results, strict=True):
        new.name = f"{new.name}.{side}"
        replace(old, build.op("Identity", new))
    for other in (each.as_graph() for name, each in choice.attributes.items() if name != side):
        for node in other.all_nodes():  # or they would count as readers of the weights
            for number in range(len(node.inputs)):
                node.replace_input_with(number, None)
    graph.remove(choice, safe=True)
    graph.inputs.remove(switch)
    if side == "then_branch":
        graph.outputs[:] = [value for value in graph.outputs if ".encoder." not in str(value.name)]
    return model


def merge(first: ir.Model, later: ir.Model) -> ir.Model:
    """Joins the first step and the later ones in one If, as Optimum has it.

    Its later steps give empty tensors for the encoder's keys and values.
    """
    described = {str(value.name): value for model in (later, first) for value in model.graph.inputs}
    # Optimum hands the cache over in the order of the inputs.
    order = [past_of(str(value.name)) for value in first.graph.outputs]
    names = sorted(described, key=lambda name: order.index(name) if name in order else -1)
    inputs = {name: ir.val(name, type=described[name].type, shape=described[name].shape) for name in names}
    outputs = {str(value.name): value for value in first.graph.outputs}
    own, build = {str(value.name): value for value in later.graph.outputs}, Builder(later.graph)
    later.graph.outputs[:] = [
        own.get(name) or _dummy(build, like, described) for name, like in outputs.items()
    ]

    switch = ir.val(SWITCH, ir.DataType.BOOL, [1])
    sides = {"then_branch": later.graph, "else_branch": first.graph}
    choice = ir.node("If", [switch], sides, num_outputs=len(outputs))
    for result, (name, like) in zip(choice.outputs, outputs.items(), strict=True):
        result.name, result.type, result.shape = name, like.type, like.shape
    for side, graph in sides.items():
        for value in graph.inputs:
            value.replace_all_uses_with(inputs[str(value.name)])
        graph.inputs.clear()
        for value in graph.outputs:
            value.name, value.shape = f"{value.name}.{side}", None
    opsets = first.opset_imports | later.opset_imports
    whole = ir.Graph(
        [*inputs.values(), switch], choice.outputs, nodes=[choice], opset_imports=opsets, name="decoder"
    )
    return ir.Model(whole, ir_version=first.ir_version)


def _dummy(build: Builder, like: ir.Value, inputs: Mapping[str, ir.Value]) -> ir.Value:
    """An empty output, made of no rows of the same input. Of an empty constant, OpenVINO would not know the rank."""
    empty = build.op("Slice", inputs[past_of(str(like.name))], [0], [0], [0])
    empty.name, empty.type = like.name, like.type
    return empty
