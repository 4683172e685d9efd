"""A model's graphs, with the weights that can be quantized taken out of them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common
from attrs import evolve, frozen

from lpcore import Array

DOMAIN, MICROSOFT = "lpcore", "com.microsoft"
PRODUCT, LOOKUP = "Product", "Lookup"
"""The operators that stand for a weight's uses. Each has one input, and the weight's name as its `site`."""


def site_of(node: ir.Node) -> str | None:
    return node.attributes.get_string("site") if node.domain == DOMAIN else None


@frozen(eq=False)
class Weight:
    tensor: Any
    is_transposed: bool

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.tensor.shape.numpy()
        return (columns, rows) if self.is_transposed else (rows, columns)

    def matrix(self) -> Array:
        """[outputs, inputs], or a table's rows. It is mapped from its file, and so takes memory only while in use."""
        array = array_of(self.tensor)
        return array.T if self.is_transposed else array


def array_of(tensor: Any) -> Array:
    if isinstance(tensor, ir.ExternalTensor) and tensor.size:
        return np.asarray(
            np.memmap(tensor.path, tensor.dtype.numpy(), "r", tensor.offset or 0, tensor.shape.numpy())
        )
    return np.asarray(tensor.numpy())


@frozen(eq=False)
class Network:
    encoder: ir.Model | None
    first: ir.Model
    """The decoder's first step, which can read a whole text. Without `later`, it serves all steps."""
    later: ir.Model | None
    weights: Mapping[str, Weight]
    """By site, in the order of their first use."""
    settings: Mapping[str, Any]
    """Those of generation."""

    @property
    def models(self) -> list[ir.Model]:
        return [model for model in (self.encoder, self.first, self.later) if model]

    def uses(self) -> Iterator[tuple[str, ir.Node]]:
        return ((site, node) for model in self.models for node in model.graph if (site := site_of(node)))

    def products(self) -> set[str]:
        return {site for site, node in self.uses() if node.op_type == PRODUCT}

    def tables(self) -> set[str]:
        return {site for site, node in self.uses() if node.op_type == LOOKUP}

    def copy(self) -> "Network":
        encoder, later = (model and model.clone() for model in (self.encoder, self.later))
        return evolve(self, encoder=encoder, first=self.first.clone(), later=later)


class Builder:
    """Adds operators to a graph. It is for `tidy` to put them in order."""

    def __init__(self, graph: ir.Graph) -> None:
        self.graph, self.opset = graph, graph.opset_imports[""]
        graph.opset_imports.setdefault(MICROSOFT, 1)

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> ir.Value:
        return self.node(kind, *inputs, domain=domain, **attributes).outputs[0]

    def node(self, kind: str, *inputs: Any, domain: str = "", outputs: int = 1, **attributes: Any) -> ir.Node:
        """Adds a node. Inputs that are not values become constants."""
        values = [
            each if each is None or isinstance(each, ir.Value) else self.constant(each) for each in inputs
        ]
        node = ir.node(kind, values, attributes, domain=domain, num_outputs=outputs)
        self.graph.append(node)
        return node

    def constant(self, given: Any, name: str | None = None) -> ir.Value:
        """Adds a constant. Those with one name are stored once."""
        if name is None:
            return self.op("Constant", value=ir.tensor(np.asarray(given)))
        if name not in self.graph.initializers:
            tensor = given if isinstance(given, ir.LazyTensor) else ir.tensor(np.ascontiguousarray(given))
            self.graph.register_initializer(
                ir.val(name, tensor.dtype, tensor.shape.numpy(), const_value=tensor)
            )
        return self.graph.initializers[name]


def replace(old: ir.Value, new: ir.Value) -> None:
    """Has every reader of one value read another. An output of the graph keeps its name and shape."""
    if old.is_graph_output():
        new.name, new.type, new.shape, old.name = old.name, old.type, old.shape, f"{old.name}.replaced"
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    """Sorts the operators, drops those that nothing reads, and makes names unique."""
    passes = ir.passes.common
    model.graph.sort()
    passes.RemoveUnusedNodesPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.NameFixPass()(model)
