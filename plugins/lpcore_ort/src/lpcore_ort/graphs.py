"""Small tools for reading and editing graphs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass, RemoveUnusedOpsetsPass

from lpcore import Array
from lpcore_ort.tensors import lazy

SMALLEST_LAZY = 2**22
CONTRIB = "com.microsoft"  # the domain of ONNX Runtime's own operators
NORM_OPSET = 17  # from which LayerNormalization is a standard operator
AXES_AS_INPUT = 18  # the opset from which reductions take them so


def op(node: ir.Node | None) -> str | None:
    """The operator's name, if it is a standard one."""
    return node.op_type if node is not None and node.domain in ("", "ai.onnx") else None


def operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def made_by(value: ir.Value | None) -> str | None:
    return None if value is None else op(value.producer())


def constant(value: ir.Value | None) -> Array | None:
    if value is None or value.const_value is None or not value.is_initializer():
        return None
    return value.const_value.numpy()


def reader(value: ir.Value | None) -> Callable[[], Array]:
    """What gives a constant's array, also once the constant has left its graph."""
    assert value is not None and value.const_value is not None  # noqa: PT018
    return value.const_value.numpy


def attribute(node: ir.Node, name: str, default: Any) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def only_consumer(value: ir.Value) -> ir.Node | None:
    """The one node that reads a value, if nothing else can see the value."""
    uses = list(value.uses())
    if len(uses) != 1 or value.is_graph_output() or uses[0].node.graph is not value.graph:
        return None
    return uses[0].node


def _unused(stem: str, taken: set[str]) -> str:
    name, number = stem, 0
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def name_nodes(model: ir.Model) -> None:
    """Gives each node a name of its own, from its place in the graph alone. Unique names are kept."""
    nodes = list(model.graph.all_nodes())
    taken, seen = {node.name for node in nodes if node.name}, set()
    for index, node in enumerate(nodes):
        if not node.name or node.name in seen:
            node.name = _unused(node.name or f"{node.op_type}_{index}", taken)
        seen.add(node.name)


class Editor:
    """Adds constants and nodes to a model, under names that nothing else has."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.nodes = {str(node.name): node for node in model.graph.all_nodes()}
        self.added: list[ir.Node] = []
        self._unread: list[ir.Value | None] = []  # perhaps, since they lost a reader
        self._taken = {str(value.name) for node in model.graph.all_nodes() for value in node.outputs}
        for graph in model.graphs():
            self._taken |= {*graph.initializers, *(str(value.name) for value in graph.inputs)}

    def fresh(self, stem: str) -> str:
        return _unused(stem, self._taken)

    def constant(self, array: Array | np.generic, stem: str) -> ir.Value:
        """Adds a constant. A large view, such as a transpose, is laid out only when it is written."""
        return self.computed(lambda: np.asarray(array), stem)

    def computed(self, compute: Callable[[], Array], stem: str) -> ir.Value:
        """A constant which, if it is large, is computed again whenever it is used, and so holds no memory."""
        name, array = self.fresh(stem), compute()
        if array.nbytes < SMALLEST_LAZY:
            tensor = ir.tensor(np.asarray(array, order="C"), name=name)
        else:
            tensor = lazy(compute, (like := ir.Tensor(array, name=name)).dtype, like)
        self.model.graph.register_initializer(value := ir.val(name, const_value=tensor))
        return value

    def add(
        self,
        before: ir.Node,
        op_type: str,
        inputs: Iterable[ir.Value | None],
        attributes: Mapping[str, Any] | None = None,
        *,
        domain: str = "",
        outputs: int = 1,
    ) -> ir.Value:
        """Inserts a node, and returns its first output."""
        node = ir.node(op_type, list(inputs), attributes, domain=domain, num_outputs=outputs)
        for output in node.outputs:
            output.name = self.fresh(f"lp{len(self.added)}")
        node.name = f"{op_type}_{node.outputs[0].name}"
        before.prepend(node)
        self.added.append(node)
        if domain:
            self.model.opset_imports.setdefault(domain, 1)
        return node.outputs[0]

    def add_like(
        self,
        before: ir.Node,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        attributes: Mapping[str, Any] | None = None,
    ) -> ir.Value:
        """Inserts a node whose output has the type and shape of its first input."""
        output = self.add(before, op_type, inputs, attributes)
        if first := inputs[0]:
            output.type, output.shape = first.type, first.shape
        return output

    def set_input(self, node: ir.Node, index: int, value: ir.Value | None) -> None:
        if index >= len(node.inputs):
            node.resize_inputs(index + 1)
        self._unread.append(node.inputs[index])
        node.replace_input_with(index, value)

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Gives `new` the name and the uses of `old`, whose node is left for dead."""
        name, old.name = old.name, self.fresh(f"{new.name}_replaced")
        new.name, new.type, new.shape = name, old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        self._unread.append(old)

    def drop_dead(self, last: ir.Node) -> None:
        """Removes what the edits up to a node left without readers, in a time that does not grow with the graph."""
        self._unread += last.outputs
        while self._unread:
            node = value.producer() if (value := self._unread.pop()) is not None else None
            if node is None or node.graph is None:
                continue
            if not any(output.uses() or output.is_graph_output() for output in node.outputs):
                self._unread += node.inputs
                node.graph.remove(node, safe=True)

    def copy(self, node: ir.Node, inputs: Iterable[ir.Value | None]) -> ir.Value:
        """The same operator on other inputs. It takes over the node's name."""
        attributes, count = dict(node.attributes), len(node.outputs)
        output = self.add(node, node.op_type, inputs, attributes, domain=node.domain, outputs=count)
        self.take_name(node)
        return output

    def take_name(self, node: ir.Node) -> None:
        """The node that was added last takes over another's name, which is also that of its site."""
        self.added[-1].name, node.name = node.name, self.added[-1].name


def forget_types(model: ir.Model) -> None:
    """Drops the types and shapes of inner values, which rewriting outdates."""
    for value in (value for node in model.graph.all_nodes() for value in node.outputs):
        if not value.is_graph_output():
            value.type = value.shape = None


def tidy(model: ir.Model) -> None:
    """Drops what is dead."""
    RemoveUnusedNodesPass()(model)
    RemoveUnusedOpsetsPass()(model)
