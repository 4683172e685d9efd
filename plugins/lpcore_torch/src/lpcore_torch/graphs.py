"""Reads, edits, runs and saves TorchScript graphs."""

import io
import itertools
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import torch

from lpcore_torch.session import quiet
from lpcore_torch.signature import NOTE, Signature

# PyTorch's stubs cover little of these.
Graph: TypeAlias = Any
Node: TypeAlias = Any
Value: TypeAlias = Any
passes: Any = torch._C

# These hold the paths and call stacks of one process, and the bytes of a model must not depend on those.
LEFT_OUT = (".debug_pkl", "/serialization_id")


def of(module: Any) -> Graph:
    """A copy of a frozen module's graph, as a plain function with its constants folded."""
    graph = module.inlined_graph
    if any(node.kind() == "prim::SetAttr" for node in all_nodes(graph)):
        raise ValueError("it changes its own attributes as it runs")
    if uses := next(graph.inputs()).uses():
        reader = uses[0].user
        part = f"its attribute {reader.s('name')}" if reader.hasAttribute("name") else "the module itself"
        raise ValueError(f"PyTorch cannot make a constant of {part}")
    graph.eraseInput(0)
    passes._jit_pass_constant_propagation_immutable_types(graph)
    passes._jit_pass_dce(graph)
    return graph


def all_nodes(block: Graph) -> Iterator[Node]:
    """The nodes in running order, those of branches and loops too. A copy of the graph gives the same order."""
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from all_nodes(inner)


def successors(block: Graph) -> dict[Node, Node]:
    """What comes after each node, and after each block's parameters."""
    is_graph = isinstance(block, torch.Graph)
    first, last = (
        (block.param_node(), block.return_node()) if is_graph else (block.paramNode(), block.returnNode())
    )
    following = dict(itertools.pairwise([first, *block.nodes(), last]))
    for inner in (inner for node in block.nodes() for inner in node.blocks()):
        following |= successors(inner)
    return following


def all_values(block: Graph) -> Iterator[tuple[str, Value]]:
    """Every value, under a name that it has in any copy of the graph too."""
    parts = [block, *(inner for node in all_nodes(block) for inner in node.blocks())]
    outputs = (value for node in all_nodes(block) for value in node.outputs())
    for number, value in enumerate([*(value for part in parts for value in part.inputs()), *outputs]):
        yield str(number), value


def operands(node: Node) -> dict[str, Value]:
    names = (argument.name for argument in passes.parse_schema(node.schema()).arguments)
    return dict(zip(names, node.inputs(), strict=True))


def constant(value: Value) -> Any:
    """The Python object that a value holds, or None if it is computed."""
    if value.node().kind() == "prim::ListConstruct":
        items = [constant(item) for item in value.node().inputs()]
        return None if any(item is None for item in items) else items
    return value.toIValue()


def is_constant(value: Value) -> bool:
    return value.node().kind() == "prim::Constant" or constant(value) is not None


def only_user(value: Value) -> Node | None:
    uses = value.uses()
    return uses[0].user if len(uses) == 1 else None


def mutated(graph: Graph) -> set[Node]:
    """The nodes whose outputs are changed in place later on."""
    aliases = graph.alias_db()
    return {node for node in all_nodes(graph) if any(map(aliases.has_writers, node.outputs()))}


class Builder:
    """Adds operators before one node. Their arguments are values, or Python objects that become constants."""

    def __init__(self, graph: Graph, before: Node, shared: dict[Any, Any] | None = None) -> None:
        self._graph, self._before = graph, before
        self.shared = {} if shared is None else shared
        """Objects that the builders of one graph have in common."""

    def value(self, item: Any) -> Value:
        if isinstance(item, torch.Value):
            return item
        with self._graph.insert_point_guard(self._before):
            return self._graph.insertConstant(item)

    def __call__(self, kind: str, *arguments: Any) -> Value:
        """Adds an operator. The overload is chosen, and defaults are filled in, as in TorchScript code."""
        values = [self.value(argument) for argument in arguments]
        with self._graph.insert_point_guard(self._before):
            return self._graph.insert(kind, values)

    def node(self, kind: str, arguments: list[Any], *types: Any) -> Node:
        """Adds an operator with every argument given."""
        node = self._graph.create(kind, [self.value(argument) for argument in arguments], len(types))
        for output, kind_of_output in zip(node.outputs(), types, strict=True):
            output.setType(kind_of_output)
        return node.insertBefore(self._before)

    def like(self, node: Node, arguments: list[Any], kind: str | None = None) -> Node:
        return self.node(kind or node.kind(), arguments, *(output.type() for output in node.outputs()))

    def inline(self, function: Graph, *arguments: Any) -> Value:
        """The operators of a scripted function that returns one tensor."""
        values = [self.value(argument) for argument in arguments]
        with self._graph.insert_point_guard(self._before):
            return self._graph.insertGraph(function, values)[0]

    def list(self, items: list[Any], element: Any = None) -> Value:
        values = [self.value(item) for item in items]
        return self.node(
            "prim::ListConstruct", values, torch.ListType(element or torch.TensorType.get())
        ).output()


def runnable(graph: Graph) -> Any:
    passes._jit_pass_dce(graph)
    return passes._create_function_from_graph("forward", graph)


def named(graph: Graph, signature: Signature) -> Graph:
    """A tidy copy whose parameters have the names of the original's."""
    passes._jit_pass_dce(graph)
    graph = passes._jit_pass_canonicalize(graph, False)
    for value, name in zip(graph.inputs(), signature.parameters, strict=True):
        value.setDebugName(name)
    return graph


def save(graph: Graph, signature: Signature, path: Path) -> Path:
    """Saves the graph as an ordinary TorchScript archive, with its signature."""
    with quiet():
        torch.jit.save(runnable(named(graph, signature)), saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as archive:
        for member in source.infolist():
            if not member.filename.endswith(LEFT_OUT):
                entry = zipfile.ZipInfo(member.filename)
                entry.file_size, entry.compress_type = member.file_size, member.compress_type
                with source.open(member) as content, archive.open(entry, "w") as file:
                    shutil.copyfileobj(content, file, 2**20)
        archive.writestr(zipfile.ZipInfo(f"archive/extra/{NOTE}"), signature.to_json())
    return path
