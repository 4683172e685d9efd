"""Rewrites a clean graph as a plan says."""

from collections.abc import Mapping
from typing import Any

from lpcore.quantization import Plan
from lpcore_openvino.attention import ATTENTION, spell_out
from lpcore_openvino.graphs import kind, name_nodes
from lpcore_openvino.layers import Operator, owners
from lpcore_openvino.writer.pinning import pin
from lpcore_openvino.writer.quantizers import add_quantizers
from lpcore_openvino.writer.weights import WeightWriter

BESIDE_INT8 = "beside_int8"  # the knob for the float type of what lies between integer layers


def write_plan(
    clean: Any, operators: Mapping[str, Operator], plan: Plan, bits: int
) -> tuple[Any, dict[str, str]]:
    """The graph, and the layer that each of its nodes works for."""
    graph = clean.clone()
    nodes = {node.friendly_name: node for node in graph.get_ordered_ops()}
    weights = WeightWriter(nodes)
    for name, layer_plan in plan.layers.items():
        weights.write(operators[name], layer_plan)
    add_quantizers(nodes, operators, plan, bits)
    for name in (name for name in plan.layers if kind(nodes[name]) == ATTENTION):
        spell_out(nodes[name])
    name_nodes(graph, nodes, "plan")
    owner = owners(graph, operators)
    narrow = {"bfloat16", *["static"] * (plan.knobs.get(BESIDE_INT8) == "bfloat16")}
    free = {name for name, layer_plan in plan.layers.items() if layer_plan.option in narrow}
    integer = {name for name, layer_plan in plan.layers.items() if layer_plan.option == "static"}
    pinned = [node for node in graph.get_ordered_ops() if owner.get(node.friendly_name) not in free]
    pin(graph, pinned, integer)
    name_nodes(graph, owner.keys() | nodes.keys(), "pin")
    # Or some CPUs would round the inputs of layers whose weights are stored as integers.
    graph.set_rt_info("0", ["runtime_options", "DYNAMIC_QUANTIZATION_GROUP_SIZE"])
    return graph, owners(graph, operators)
