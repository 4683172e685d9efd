"""A transformer encoder with random weights, for a size that no pretrained model here has."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.metrics import Array

HEAD, VOCABULARY = 64, 4000


class Graph:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: dict[str, Array] = {}

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        self._weights[name := f"w{len(self._weights)}"] = np.asarray(values, dtype)
        return name

    def random(self, *shape: int, scale: float) -> str:
        return self.constant(self._rng.standard_normal(shape, np.float32) * np.float32(scale))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], f"{kind}_{name}", **attributes))
        return name

    def linear(self, x: str, inputs: int, outputs: int, gain: float = 1.0) -> str:
        product = self.op("MatMul", x, self.random(inputs, outputs, scale=gain / inputs**0.5))
        return self.op("Add", product, self.random(outputs, scale=0.02))

    def norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.constant(np.ones(width)), self.constant(np.zeros(width)))

    def save(self, path: Path) -> Path:
        """The input is `x`, and the last node gives the output. The weights go into a file of their own."""
        self._nodes[-1].output[0] = "hidden"
        tokens = helper.make_tensor_value_info("x", TensorProto.INT64, ["batch", "tokens"])
        ends = [tokens], [helper.make_empty_tensor_value_info("hidden")]
        model = helper.make_model(helper.make_graph(self._nodes, "encoder", *ends), ir_version=9)
        model.opset_import[0].version = 17
        model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
        for name in list(self._weights):
            model.graph.initializer.add().CopyFrom(numpy_helper.from_array(self._weights.pop(name), name))
        onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
        return path


def write(path: Path, width: int, layers: int) -> Path:
    graph = Graph()
    x = graph.op("Gather", graph.random(VOCABULARY, width, scale=1), "x")
    for _ in range(layers):
        normed, heads = graph.norm(x, width), graph.constant([0, 0, width // HEAD, HEAD], np.int64)
        query, key, value = (
            graph.op("Transpose", graph.op("Reshape", graph.linear(normed, width, width), heads), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = graph.op(
            "Softmax", graph.op("Mul", graph.op("MatMul", query, key), graph.constant(HEAD**-0.5))
        )
        mixed = graph.op("Transpose", graph.op("MatMul", scores, value), perm=[0, 2, 1, 3])
        mixed = graph.op("Reshape", mixed, graph.constant([0, 0, width], np.int64))
        x = graph.op("Add", x, graph.linear(mixed, width, width, 0.3))
        inner = graph.op("Relu", graph.linear(graph.norm(x, width), width, 4 * width))
        x = graph.op("Add", x, graph.linear(inner, 4 * width, width, 0.3))
    graph.norm(x, width)
    return graph.save(path)
