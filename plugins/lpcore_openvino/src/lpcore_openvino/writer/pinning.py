"""Keeps nodes in float32 on CPUs where OpenVINO would compute in bfloat16 or float16.

A node is marked as precise. The mark is lost where the runtime makes a new node on load, so the patterns that
it would replace are broken up or written in the form that it wants.
"""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from openvino import opset13 as ops

from lpcore_openvino.graphs import insert_after, is_float32, kind

MARK = "precise_0"
LARGEST = float(np.finfo(np.float32).max)


def pin(graph: Any, nodes: Sequence[Any], integer: Container[str]) -> None:
    names = {node.friendly_name for node in graph.get_ops()}
    for node in nodes:
        if kind(node) == "MatMul" and node.friendly_name not in integer and is_float32(node.output(0)):
            insert_after(node.output(0), _barrier)
    pinned = {node.friendly_name for node in nodes}
    for node in graph.get_ops():
        if node.friendly_name in pinned or node.friendly_name not in names:
            node.get_rt_info()[MARK] = ""


def _barrier(tensor: Any) -> Any:
    return ops.clamp(tensor, -LARGEST, LARGEST)
