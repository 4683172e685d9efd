"""Writes a plan into a simplified graph. With an empty plan, that gives the fused float model."""

from collections.abc import Mapping, Sequence

from attrs import evolve, frozen

from lpcore.quantization import LayerPlan
from lpcore_mxnet.graph import Graph, Node, Tensor
from lpcore_mxnet.quantize import floats, integers
from lpcore_mxnet.quantize.context import Context
from lpcore_mxnet.quantize.operators import Finder
from lpcore_mxnet.simplify import NORM_WITH_RELU, simplified

FLOAT = LayerPlan("float")


@frozen
class Written:
    whole: Graph
    """With the nodes that no output needs, such as the float form of each integer tensor."""
    floats: Mapping[Tensor, Tensor]
    """Where the tensors of the simplified graph have gone, if anywhere."""
    nodes: Mapping[str, Sequence[str]]
    """Those of each layer."""

    def computing(self, tensors: Sequence[Tensor]) -> Graph:
        return self.whole.computing(self.floats.get(tensor, tensor) for tensor in tensors)


def fused(graph: Graph) -> Graph:
    plain = simplified(graph)
    return write(plain, Finder(plain), {}, saturates=True).whole.pruned()


def write(graph: Graph, found: Finder, plans: Mapping[str, LayerPlan], *, saturates: bool) -> Written:
    new, readers, owned = Context(graph, found.signed(saturates)), graph.readers(), {}
    by_end = {operator.result.node: operator for operator in found.operators.values()}
    members = {member.name for operator in by_end.values() for member in operator.members}
    for name, node in graph.nodes.items():
        if operator := by_end.get(name):
            plan, before = plans.get(operator.node.name, FLOAT), len(new.nodes)
            if plan.option != "static":
                floats.write(operator, plan, new)
            elif operator.node.op == "Convolution":
                integers.convolution(operator, plan, new)
            else:
                integers.fully_connected(operator, plan, new)
            owned[operator.node.name] = list(new.nodes)[before:]
        elif name in found.carried and all(tensor in new.integers for tensor in node.inputs):
            integers.carry(node, new)
        elif _is_relu_of_norm(node, graph) and len(readers[node.inputs[0]]) == 1:
            norm = new.nodes[node.inputs[0].node]
            new.nodes[name] = evolve(norm, name=name, op=NORM_WITH_RELU)
        elif name not in members:
            new.keep(node)
    return Written(new.whole(), new.replaced, owned)


def _is_relu_of_norm(node: Node, graph: Graph) -> bool:
    """Whether it is a ReLU after a batch norm, as where a network has no layer to fold its norms into."""
    if node.op != "Activation" or node.get("act_type") != "relu":
        return False
    before = graph.nodes[node.inputs[0].node]
    return before.op == "BatchNorm" and before.get("axis", 1) == 1 and not before.get("output_mean_var")
