"""Networks of any size, for what no pretrained one shows."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.metrics import Array

HEAD = 64
ONE_FILE = 2**31 - 2**26


class Graph:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: dict[str, Array] = {}

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        self._weights[name := f"w{len(self._weights)}"] = np.asarray(values, dtype)
        return name

    def random(self, *shape: int, scale: float) -> str:
        return self.constant(self.rng.standard_normal(shape, np.float32) * np.float32(scale))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], f"{kind}_{name}", **attributes))
        return name

    def linear(self, x: str, inputs: int, outputs: int, gain: float = 1.0) -> str:
        product = self.op("MatMul", x, self.random(inputs, outputs, scale=gain / inputs**0.5))
        return self.op("Add", product, self.random(outputs, scale=0.02))

    def norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.constant(np.ones(width)), self.constant(np.zeros(width)))

    def save(self, path: Path, given: tuple[int, list[Any]], output: str) -> Path:
        """The last node gives the output."""
        self._nodes[-1].output[0] = output
        ends = [helper.make_tensor_value_info("x", *given)], [helper.make_empty_tensor_value_info(output)]
        model = helper.make_model(helper.make_graph(self._nodes, "made", *ends), ir_version=9)
        model.opset_import[0].version = 17
        model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
        is_large = sum(weight.nbytes for weight in self._weights.values()) > ONE_FILE
        for name in list(self._weights):
            model.graph.initializer.add().CopyFrom(numpy_helper.from_array(self._weights.pop(name), name))
        onnx.save(model, path, save_as_external_data=is_large, location=f"{path.name}.data")
        return path


def encoder(path: Path, width: int, layers: int, vocabulary: int = 4000, classes: int | None = None) -> Path:
    """A transformer with random weights. It gives a vector for each token, or logits for so many `classes`."""
    graph = Graph()
    x = graph.op("Gather", graph.random(vocabulary, width, scale=1), "x")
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
    x = graph.norm(x, width)
    if classes:
        graph.linear(x, width, classes)
    return graph.save(path, (TensorProto.INT64, ["batch", "tokens"]), "logits" if classes else "hidden")


def convolutional(path: Path, side: int, channels: int = 32, layers: int = 4) -> Path:
    graph, x, inputs = Graph(), "x", 3
    for _ in range(layers):
        weights = graph.random(channels, inputs, 3, 3, scale=(2 / 9 / inputs) ** 0.5)
        x, inputs = graph.op("Relu", graph.op("Conv", x, weights, pads=[1] * 4)), channels
    graph.linear(graph.op("Flatten", graph.op("GlobalAveragePool", x)), channels, 64)
    return graph.save(path, (TensorProto.FLOAT, ["batch", 3, side, side]), "embedding")


def perceptron(path: Path, layers: list[tuple[Array, Array]], output: str = "logits") -> Path:
    graph, x = Graph(), "x"
    for number, (weights, bias) in enumerate(layers):
        x = graph.op("Relu", x) if number else x
        x = graph.op("Add", graph.op("MatMul", x, graph.constant(weights)), graph.constant(bias))
    return graph.save(path, (TensorProto.FLOAT, ["batch", len(layers[0][0])]), output)


def trained(features: Array, labels: Array, width: int = 1024, epochs: int = 12) -> list[tuple[Array, Array]]:
    """The layers of a classifier with one hidden layer, by gradient descent."""
    rng, sizes = np.random.default_rng(0), (features.shape[1], width, labels.max() + 1)
    first, second = (rng.standard_normal((a, b), np.float32) / a**0.5 for a, b in itertools.pairwise(sizes))
    hidden_bias, bias = np.zeros(width, np.float32), np.zeros(sizes[-1], np.float32)
    for epoch in range(epochs):
        for rows in np.array_split(rng.permutation(len(labels)), len(labels) // 64):
            hidden = np.maximum(features[rows] @ first + hidden_bias, 0)
            logits = hidden @ second + bias
            error = np.exp(logits - logits.max(1, keepdims=True))
            error /= error.sum(1, keepdims=True)
            error[range(len(rows)), labels[rows]] -= 1
            error *= 0.1 * (1 - epoch / epochs) / len(rows)
            back = error @ second.T * (hidden > 0)
            first, hidden_bias = first - features[rows].T @ back, hidden_bias - back.sum(0)
            second, bias = second - hidden.T @ error, bias - error.sum(0)
    return [(first, hidden_bias), (second, bias)]


def residual(path: Path, blocks: int, channels: int = 16) -> Path:
    """Convolutions as Paddle exports them, with a scale and a shift after each, and hard-swish spelled out."""
    graph = Graph()
    x = graph.op("Conv", "x", graph.random(channels, 3, 3, 3, scale=0.2))
    for _ in range(blocks):
        inner = graph.op("Conv", x, graph.random(channels, channels, 3, 3, scale=0.08), pads=[1] * 4)
        inner = graph.op("Mul", inner, graph.constant(graph.rng.uniform(0.5, 1.5, (channels, 1, 1))))
        inner = graph.op("Add", inner, graph.random(channels, 1, 1, scale=0.1))
        gate = graph.op(
            "Clip", graph.op("Add", inner, graph.constant(3)), graph.constant(0), graph.constant(6)
        )
        inner = graph.op("Div", graph.op("Mul", inner, gate), graph.constant(6))
        x = graph.op(
            "Add", x, graph.op("Conv", inner, graph.random(channels, channels, 1, 1, scale=0.1 / blocks**0.5))
        )
    graph.linear(graph.op("Flatten", graph.op("GlobalAveragePool", x)), channels, 64)
    return graph.save(path, (TensorProto.FLOAT, ["batch", 3, 16, 16]), "embedding")
