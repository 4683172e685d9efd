"""The integer kernels of `torch.ao`, which is deprecated. Nothing else names them, so a successor goes here."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from lpcore import Array, InputError
from lpcore.numerics import Grid, Window
from lpcore.quantization import QuantizedWeight
from lpcore_torch import graphs
from lpcore_torch.graphs import Builder, Graph, Node, Value

NEEDED = "linear_prepack"
PREFIXES = ("quantized::", "aten::quantized_", "aten::_int_mm")


def require() -> None:
    if not hasattr(torch.ops.quantized, NEEDED) or torch.backends.quantized.engine == "none":
        raise InputError(
            f"PyTorch {torch.__version__} has no integer kernels here (torch.ao). Add --via onnx to tune the "
            "model under ONNX Runtime."
        )


def count_integer_operators(graph: Graph) -> int:
    kinds = (node.kind() for node in graphs.all_nodes(graph))
    return sum(kind.startswith(PREFIXES) and "make_" not in kind for kind in kinds)


@functools.cache
def saturates() -> bool:
    """Whether integer products overflow, as on x86 without VNNI, which sums pairs of them in 16 bits."""
    weight = torch._make_per_tensor_quantized_tensor(torch.full((16, 64), 127, dtype=torch.int8), 1.0, 0)
    sums = torch.ops.quantized.linear_dynamic(torch.ones(4, 64), torch.ops.quantized.linear_prepack(weight))
    return bool(sums.min() < 0.9 * 127 * 64)


def round_trip(values: torch.Tensor) -> torch.Tensor:
    return torch.quantize_per_tensor(values, 0.1, 0, torch.quint8).dequantize()


def _tensor(weight: QuantizedWeight, shape: Sequence[int]) -> torch.Tensor:
    integers = torch.tensor(weight.integers).reshape(*shape)
    scale, zero_point = torch.tensor(weight.scale).flatten(), torch.tensor(weight.zero_point).flatten()
    if len(scale) == 1:
        return torch._make_per_tensor_quantized_tensor(integers, float(scale), int(zero_point))
    return torch._make_per_channel_quantized_tensor(integers, scale.double(), zero_point.long(), 0)


def _bias(bias: Array | None) -> torch.Tensor | None:
    return None if bias is None else torch.tensor(np.asarray(bias, np.float32))


def _packed(build: Builder, weight: QuantizedWeight, bias: Any, window: Window | None = None) -> Any:
    """A layer's weight and bias, packed for its kernel.

    A module that is called twice is packed once, and so stored once.
    """
    key = (weight.key, None if bias is None else np.asarray(bias).tobytes(), window)
    if key not in build.shared:
        groups, outputs, _ = weight.integers.shape
        operands: list[Any] = [
            _tensor(weight, (groups * outputs, -1, *(window.kernel if window else ()))),
            _bias(bias),
        ]
        if window:
            operands += [window.strides, [pad for pad, _ in window.pads], window.dilations, groups]
        kind = f"conv{len(window.kernel)}d" if window else "linear"
        build.shared[key] = getattr(torch.ops.quantized, f"{kind}_prepack")(*operands)
    return build.shared[key]


def _grid(grid: Grid) -> tuple[float, int]:
    return float(grid.scale), int(grid.zero_point)


def quantize(build: Builder, value: Value, grid: Grid) -> Value:
    return build("aten::quantize_per_tensor", value, *_grid(grid), torch.quint8)


def dequantize(build: Builder, value: Value) -> Value:
    return build("aten::dequantize", value)


def linear(build: Builder, value: Value, weight: QuantizedWeight, bias: Array | None, grid: Grid) -> Value:
    return build("quantized::linear", value, _packed(build, weight, bias), *_grid(grid))


def dynamic_linear(build: Builder, value: Value, weight: QuantizedWeight, bias: Array | None) -> Value:
    # Inputs keep all 8 bits, since the weights are what is kept from saturating.
    return build("quantized::linear_dynamic", value, _packed(build, weight, bias), False)


def convolution(
    build: Builder, value: Value, weight: QuantizedWeight, bias: Array | None, window: Window, grid: Grid
) -> Value:
    packed = _packed(build, weight, bias, window)
    return build(f"quantized::conv{len(window.kernel)}d", value, packed, *_grid(grid))


def add(build: Builder, values: Sequence[Value], grid: Grid) -> Value:
    return build("quantized::add", *values, *_grid(grid))


def concatenate(build: Builder, values: Sequence[Value], axis: Value, grid: Grid) -> Value:
    return build("quantized::cat", build.list(list(values)), axis, *_grid(grid))


def recurrent(build: Builder, node: Node, weights: Sequence[QuantizedWeight], biases: Sequence[Any]) -> Node:
    """Adds a dynamically quantized LSTM or GRU.

    Weights and biases come in pairs, for the input and the state, of each layer and direction.
    """
    packed = [_packed(build, weight, bias) for weight, bias in zip(weights, biases, strict=True)]
    cells = [
        build.value(
            torch.ops.quantized.make_quantized_cell_params_dynamic(
                *packed[n : n + 2], *biases[n : n + 2], False
            )
        )
        for n in range(0, len(packed), 2)
    ]
    given = graphs.operands(node) | {"params": build.list(cells, cells[0].type())}
    dynamic = [torch.qint8, True] if node.kind() == "aten::lstm" else []
    return build.like(node, [*given.values(), *dynamic], node.kind().replace("::", "::quantized_"))


def summed_rows(build: Builder, node: Node, weight: QuantizedWeight) -> Value:
    """An EmbeddingBag that sums. Each row of its table ends in a scale and an offset."""
    (rows,), given = weight.integers, graphs.operands(node)
    scale, zero_point = (np.broadcast_to(a[0], (len(rows), 1)) for a in (weight.scale, weight.zero_point))
    ends = np.hstack([scale, -scale * (128.0 + zero_point)]).astype(np.float32).view(np.uint8)
    table = torch.from_numpy(np.hstack([rows.view(np.uint8) ^ 128, ends]))
    lookup = (given["indices"], given["offsets"], False, 0, False, given["per_sample_weights"], None)
    return build(
        "quantized::embedding_bag_byte_rowwise_offsets", table, *lookup, given["include_last_offset"]
    )
