"""A symbol with its parameters, as plain values that can be rewritten."""

import ast
import json
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from attrs import evolve, field, frozen

from lpcore import Array

VARIABLE = "null"
MXNET_VERSION = {"mxnet_version": ["int", 10901]}  # without it, MXNet upgrades the file as an ancient one
TYPE_CODES = {"float32": 0, "float64": 1, "float16": 2, "uint8": 3, "int32": 4, "int8": 5, "int64": 6}


class Tensor(NamedTuple):
    node: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.output}"


@frozen
class Node:
    name: str
    op: str
    inputs: tuple[Tensor, ...] = ()
    attrs: Mapping[str, str] = field(factory=dict)
    subgraphs: Sequence[Any] = ()
    """As JSON."""

    @property
    def result(self) -> Tensor:
        return Tensor(self.name)

    def get(self, attribute: str, default: Any = None) -> Any:
        """The attribute as a Python value."""
        text = self.attrs.get(attribute, "None")
        try:
            value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            return text
        return default if value in (None, (), []) else value


@frozen(eq=False)
class Graph:
    nodes: Mapping[str, Node]
    """Each after those that it reads."""
    heads: tuple[Tensor, ...]
    params: Mapping[str, Array]
    head_names: tuple[str, ...] = ()
    """What the heads' nodes are called in a file, so that outputs keep their names through any rewrite."""

    @property
    def free_variables(self) -> list[str]:
        return [name for name, node in self.nodes.items() if node.op == VARIABLE and name not in self.params]

    def readers(self) -> Mapping[Tensor, list[Node | None]]:
        """The nodes that read each tensor. None stands for an output of the model."""
        readers: dict[Tensor, list[Node | None]] = defaultdict(list)
        for node in self.nodes.values():
            for tensor in node.inputs:
                readers[tensor].append(node)
        for head in self.heads:
            readers[head].append(None)
        return readers

    def pruned(self) -> "Graph":
        needed = {head.node for head in self.heads}
        for node in reversed(list(self.nodes.values())):
            if node.name in needed:
                needed.update(tensor.node for tensor in node.inputs)
        nodes = {name: node for name, node in self.nodes.items() if name in needed}
        return evolve(self, nodes=nodes, params={n: p for n, p in self.params.items() if n in needed})

    def computing(self, tensors: Iterable[Tensor]) -> "Graph":
        return evolve(self, heads=tuple(tensors), head_names=()).pruned()

    def to_dict(self) -> dict[str, Any]:
        numbers = {name: number for number, name in enumerate(self.nodes)}
        renamed = dict(zip((head.node for head in self.heads), self.head_names, strict=False))

        def entries(tensors: Iterable[Tensor]) -> list[list[int]]:
            return [[numbers[tensor.node], tensor.output, 0] for tensor in tensors]

        def entry(node: Node) -> dict[str, Any]:
            attrs = dict(node.attrs)
            if (param := self.params.get(node.name)) is not None:
                # Stated, since MXNet cannot infer them through a cast or an integer kernel.
                attrs = {"__shape__": str(param.shape), "__dtype__": str(TYPE_CODES[param.dtype.name])}
            name = renamed.get(node.name, node.name)
            found = {"op": node.op, "name": name, "attrs": attrs, "inputs": entries(node.inputs)}
            return found | ({"subgraphs": node.subgraphs} if node.subgraphs else {})

        return {
            "nodes": [entry(node) for node in self.nodes.values()],
            "arg_nodes": [numbers[node.name] for node in self.nodes.values() if node.op == VARIABLE],
            "heads": entries(self.heads),
            "attrs": MXNET_VERSION,
        }


def fresh(name: str, taken: Container[str]) -> str:
    """The name, or else `name#2`, `name#3` and so on."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}#{number}"
    return candidate


def parse(symbol: str | Mapping[str, Any], params: Mapping[str, Array]) -> Graph:
    """The graph of a symbol's JSON.

    Operators may share a name in MXNet, and get their own here. Variables of one name are one variable.
    """
    stored = json.loads(symbol) if isinstance(symbol, str) else symbol
    taken = {entry["name"] for entry in stored["nodes"] if entry["op"] == VARIABLE}
    names: list[str] = []
    nodes = {}
    for entry in stored["nodes"]:
        names.append(name := entry["name"] if entry["op"] == VARIABLE else fresh(entry["name"], taken))
        taken.add(name)
        inputs = tuple(Tensor(names[number], output) for number, output, *_ in entry["inputs"])
        nodes[name] = Node(name, entry["op"], inputs, entry.get("attrs", {}), entry.get("subgraphs", ()))
    heads = tuple(Tensor(names[number], output) for number, output, *_ in stored["heads"])
    head_names = tuple(stored["nodes"][number]["name"] for number, *_ in stored["heads"])
    return Graph(nodes, heads, params, head_names).pruned()


class Builder:
    """Makes a new graph from an old one. Whatever no output needs is dropped at the end."""

    def __init__(self, source: Graph) -> None:
        self._source = source
        self.nodes: dict[str, Node] = {}
        self.params = dict(source.params)
        self.replaced: dict[Tensor, Tensor] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.nodes or name in self._source.nodes

    def current(self, tensor: Tensor) -> Tensor:
        return self.replaced.get(tensor, tensor)

    def keep(self, node: Node) -> None:
        """Keeps a node of the old graph, which now reads whatever has replaced its inputs."""
        self.nodes[node.name] = evolve(node, inputs=tuple(map(self.current, node.inputs)))

    def put(self, node: Node) -> Tensor:
        name = fresh(node.name, self)
        self.nodes[name] = evolve(node, name=name)
        return Tensor(name)

    def add(self, name: str, op: str, *inputs: Tensor, **attrs: object) -> Tensor:
        return self.put(Node(name, op, inputs, {key: str(value) for key, value in attrs.items()}))

    def constant(self, name: str, array: Array) -> Tensor:
        tensor = self.add(name, VARIABLE)
        self.params[tensor.node] = array
        return tensor

    def whole(self) -> Graph:
        heads = tuple(map(self.current, self._source.heads))
        return Graph(self.nodes, heads, self.params, self._source.head_names)

    def finished(self) -> Graph:
        return self.whole().pruned()
