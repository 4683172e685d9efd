"""Small tools for reading and editing OpenVINO's graphs. A tensor is an `openvino.Output`."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from lpcore import Array

FLOAT_TYPES = ("f32", "f16", "bf16")


def kind(node: Any) -> str:
    return str(node.get_type_name())


def key(tensor: Any) -> str:
    """A name that finds the tensor in any copy of the graph."""
    return f"{tensor.get_node().friendly_name}:{tensor.get_index()}"


def is_float32(tensor: Any) -> bool:
    return bool(tensor.get_element_type().get_type_name() == "f32")


def is_quantized(graph: Any) -> bool:
    return any(kind(node) == "FakeQuantize" for node in graph.get_ops())


def place(port: Any) -> tuple[str, int]:
    """Tells one input of a node from any other."""
    return port.get_node().friendly_name, port.get_index()


def readers(tensor: Any) -> list[Any]:
    """The inputs that need the tensor's values and not only its shape, in a fixed order."""
    ports = (port for port in tensor.get_target_inputs() if kind(port.get_node()) != "ShapeOf")
    return sorted(ports, key=place)


def only_reader(tensor: Any) -> Any:
    """The one node that reads a tensor, or None."""
    ports = readers(tensor)
    return ports[0].get_node() if len(ports) == 1 else None


def stored(tensor: Any) -> Any:
    """The Constant behind a float32 tensor, which may hold it in 16 bits. None for any other tensor."""
    node = tensor.get_node()
    node = node.input_value(0).get_node() if kind(node) == "Convert" else node
    is_float = kind(node) == "Constant" and node.get_output_element_type(0).get_type_name() in FLOAT_TYPES
    return node if is_float and is_float32(tensor) else None


def constant(tensor: Any) -> Array | None:
    """The values of a `stored` tensor."""
    if (node := stored(tensor)) is None:
        return None
    if node.get_output_element_type(0).get_type_name() == "bf16":
        return np.asarray(node.get_data(dtype=np.float32, copy=True))
    return np.asarray(node.data, np.float32)


def insert_after(tensor: Any, make: Callable[[Any], Any]) -> None:
    """Gives the tensor's readers what `make` computes from it."""
    ports, made = readers(tensor), make(tensor).output(0)
    for port in ports:
        port.replace_source_output(made)


def substitute(node: Any, new: Any) -> None:
    """Gives `new` the node's name, and the readers of its first output."""
    for port in node.output(0).get_target_inputs():
        port.replace_source_output(new.output(0))
    new.friendly_name = node.friendly_name


def is_unnamed(node: Any) -> bool:
    """Whether it has only the name that OpenVINO makes from a counter of the whole process."""
    return bool(node.friendly_name == node.name)


def name_nodes(graph: Any, kept: Container[str], stem: str = "") -> None:
    """Gives each node a name of its own: one that is `kept`, or else one from its place in the graph."""
    nodes, seen = graph.get_ordered_ops(), set()
    for index, node in enumerate(nodes):
        if node.friendly_name not in kept or node.friendly_name in seen:
            node.friendly_name = f"{kind(node)}#{stem}{index}"
        seen.add(node.friendly_name)
