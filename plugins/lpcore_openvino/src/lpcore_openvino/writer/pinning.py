"""Keeps nodes in float32 on CPUs where OpenVINO would compute in bfloat16 or float16.

A node is marked as precise. The mark is lost where the runtime makes a new node on load, so the commonest patterns
that it would replace are written in a form that it leaves alone.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from openvino import opset1
from openvino import opset13 as ops

from lpcore_openvino import driver
from lpcore_openvino.attention import ATTENTION, spell_out
from lpcore_openvino.graphs import constant, insert_after, is_float32, kind, readers, stored, substitute

# Python cannot make the mark, so it is taken from a graph that has it.
MARKED = b"""<net version="11"><layers>
  <layer id="0" name="x" type="Parameter" version="opset1"><data shape="" element_type="f32"/>
    <rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:f16"/></rt_info>
    <output><port id="0" precision="FP32"/></output></layer>
  <layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""
LARGEST = float(np.finfo(np.float32).max)


def pin(graph: Any, nodes: Sequence[Any], integer: Container[str]) -> None:
    """Marks the nodes. Those named in `integer` keep their form, since it is what gets them an integer kernel."""
    free = {node.friendly_name for node in graph.get_ops()} - {node.friendly_name for node in nodes}
    for node in nodes:
        if kind(node) in REWRITES and node.friendly_name not in integer and is_float32(node.output(0)):
            REWRITES[kind(node)](node)
    (marked,) = driver.core().read_model(MARKED).get_parameters()
    ((name, mark),) = marked.get_rt_info().items()
    for node in graph.get_ops():
        if node.friendly_name not in free:
            node.set_rt_info(mark, name)


def _apart(tensor: Any) -> Any:
    """The same values, behind a node that keeps the runtime from merging what lies before and after it."""
    return ops.clamp(tensor, -LARGEST, LARGEST)


def _product(node: Any) -> None:
    insert_after(node.output(0), _apart)
    if kind(node.input_value(0).get_node()) == "Transpose" and stored(node.input_value(1)):
        node.input(0).replace_source_output(_apart(node.input_value(0)).output(0))


def _max_pool(node: Any) -> None:
    """Writes a MaxPool in the operator's first version, to which the runtime would convert it."""
    stated = node.get_attributes()
    is_plain = set(stated.get("dilations", ())) <= {1} and stated["rounding_type"] in ("floor", "ceil")
    if node.get_output_size() > 1 and is_plain and not readers(node.output(1)):
        window = [
            stated[name]
            for name in ("strides", "pads_begin", "pads_end", "kernel", "rounding_type", "auto_pad")
        ]
        substitute(node, opset1.max_pool(node.input_value(0), *window))


def _spread_scalar(node: Any) -> None:
    """Repeats a single number along an axis, since the runtime has a node of its own for arithmetic with one."""
    shape = node.output(0).get_partial_shape()
    lengths = [axis.get_length() if axis.is_static else 1 for axis in shape] if shape.rank.is_static else []
    axis = next(
        (axis for axis in (1, *range(len(lengths))) if axis < len(lengths) and lengths[axis] > 1), None
    )
    for port in node.inputs():
        if (
            axis is not None
            and (values := constant(port.get_source_output())) is not None
            and values.size == 1
        ):
            spread = np.full(
                [lengths[n] if n == axis else 1 for n in range(len(lengths))], values.item(), np.float32
            )
            port.replace_source_output(ops.constant(spread).output(0))


REWRITES: dict[str, Callable[[Any], None]] = {
    "MatMul": _product,
    ATTENTION: lambda node: spell_out(node, _apart),
    "MaxPool": _max_pool,
}
REWRITES |= dict.fromkeys(("Add", "Subtract", "Multiply"), _spread_scalar)
