"""Weights that are stored small and used as floats. TorchScript decodes constants once, on the first call."""

from collections.abc import Iterator

import torch

from lpcore.quantization import LayerPlan
from lpcore_torch import graphs
from lpcore_torch.graphs import Builder, Node, Value, constant
from lpcore_torch.quantize import kernels, operators


def _parts(plan: LayerPlan, node: Node) -> Iterator[list[torch.Tensor]]:
    """For each weight: its values, and for integers a scale and any zero point."""
    if not plan.weights:
        yield from ([weight.half()] for weight in operators.weights(node))
    for weight in plan.weights:
        arrays = [weight.integers, weight.scale, *[weight.zero_point] * bool(weight.zero_point.any())]
        yield [torch.tensor(array) for array in arrays]


def _decoded(build: Builder, values: Value, scale: Value = None, zero_point: Value = None) -> Value:
    if zero_point is not None:
        values = build("aten::sub", build("aten::to", values, torch.float32), zero_point)
    return build("aten::to", values, torch.float32) if scale is None else build("aten::mul", values, scale)


def _whole(build: Builder, node: Node, parts: list[torch.Tensor], shape: torch.Size) -> Value:
    value = _decoded(build, *map(build.value, parts))
    if len(parts) > 1 and operators.is_transposed(node):
        value = build("aten::reshape", value, [operators.groups(node), shape[1], -1, *shape[2:]])
        value = build("aten::transpose", value, 1, 2)
    value = build("aten::reshape", value, list(shape))
    if len(shape) == 4:  # channels last
        value = build(
            "aten::permute",
            build("aten::contiguous", build("aten::permute", value, [0, 2, 3, 1])),
            [0, 3, 1, 2],
        )
    return value


def write_stored(build: Builder, node: Node, plan: LayerPlan) -> Node:
    given, shapes = graphs.operands(node), (weight.shape for weight in operators.weights(node))
    decoded = (
        _whole(build, node, parts, shape) for parts, shape in zip(_parts(plan, node), shapes, strict=True)
    )
    if "params" in given:
        given["params"] = build.list([next(decoded) if t.ndim == 2 else t for t in constant(given["params"])])
    else:
        given["weight"] = next(decoded)
    if plan.bias is not None:
        given["bias"] = torch.tensor(plan.bias, dtype=torch.float32)
    return build.like(node, list(given.values()))


def write_table(build: Builder, node: Node, plan: LayerPlan) -> Value:
    """Writes an embedding with a narrow table.

    Only the rows that are looked up are decoded, so the table stays small in memory too.
    """
    given = graphs.operands(node)
    skips_rows = "padding_idx" in given and constant(given["padding_idx"]) is not None
    if "mode" in given and constant(given["mode"]) == 0 and plan.weights and not skips_rows:
        return kernels.summed_rows(build, node, plan.weights[0])
    if "mode" in given and skips_rows:  # the bag must see the original indices
        return write_stored(build, node, plan).outputsAt(0)
    (parts,) = _parts(plan, node)
    tables = (part.reshape(part.shape[-2:]) for part in parts)
    looked_up = (
        build("aten::embedding", t, given["indices"]) if t.numel() > 1 else build.value(t[0, 0])
        for t in tables
    )
    rows = _decoded(build, *looked_up)
    if "mode" not in given:
        return rows
    ones = build("aten::ones_like", given["indices"])
    in_order = build("aten::sub", build("aten::cumsum", ones, 0), ones)
    return build.like(node, list((given | {"weight": rows, "indices": in_order}).values())).outputsAt(0)
