"""Rewrites a copy of the float graph for a GPU. What lies between two narrow layers stays narrow where that is safe."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from lpcore.quantization import LayerPlan, Plan
from lpcore_torch import graphs
from lpcore_torch.graphs import Builder, Graph, Node, Value
from lpcore_torch.quantize.operators import Operator
from lpcore_torch.quantize.stored import write_table
from lpcore_torch.quantize.writer import narrowed, smoothed
from lpcore_torch.session import quiet

TYPES = {"half": torch.float16, "bfloat16": torch.bfloat16}
ATTENTION = "aten::scaled_dot_product_attention"
_UNARY = """
    reshape view permute transpose contiguous flatten unflatten squeeze unsqueeze select slice expand dropout relu relu6
    hardtanh leaky_relu gelu silu hardswish hardsigmoid sigmoid tanh max_pool1d max_pool2d avg_pool2d
    adaptive_avg_pool2d upsample_nearest2d
"""
# How many leading operands of each must be narrow. None of them makes values much larger.
FOLLOWERS = {f"aten::{kind}": 1 for kind in _UNARY.split()} | {"aten::add": 2, "aten::size": 1, ATTENTION: 3}


def narrow_mask(mask: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Casts an additive mask to 16 bits. Its fill stays finite, so that a row which is all masked gives no NaN."""
    return mask.clamp(min=-30000.0).to(like.dtype) if mask.is_floating_point() else mask


def int8_linear(
    x: torch.Tensor, weight: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    """An int8 product with a range for each row. The kernel needs more than 16 rows, so it gets 16 of zeros too."""
    rows = x.reshape(-1, x.size(-1))
    steps = rows.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
    integers = torch.constant_pad_nd((rows / steps).round().to(torch.int8), [0, 0, 0, 16])
    sums = torch._int_mm(integers, weight.t())[: rows.size(0)]
    shape = list(x.size())
    shape[-1] = weight.size(0)
    return (sums * steps * scales + bias).reshape(shape)


@functools.cache
def _scripted(function: Callable[..., Any]) -> Graph:
    with quiet():
        return torch.jit.script(function).inlined_graph


class GpuWriter:
    """Writes a plan for a GPU. Each layer's new operators go before its old ones, which are then dropped."""

    def __init__(self, graph: Graph, layers: Mapping[str, Operator], plan: Plan) -> None:
        self.graph = graph.copy()
        self.outputs: dict[str, Value] = {}
        self._narrow: dict[int, tuple[Value, torch.dtype]] = {}  # of float32 tensors that are cast from them
        nodes, self._mutated = list(graphs.all_nodes(self.graph)), graphs.mutated(self.graph)
        by_position = {operator.node: operator for operator in layers.values()}
        for position, node in enumerate(nodes):
            build = Builder(self.graph, node)
            if operator := by_position.get(position):
                own = plan.layers.get(operator.layer.name)
                self.outputs[operator.layer.name] = (
                    self._write(build, node, operator, own) if own else node.outputsAt(0)
                )
            elif node.kind() in FOLLOWERS and node not in self._mutated:
                self._follow(build, node)

    def _write(self, build: Builder, node: Node, operator: Operator, plan: LayerPlan) -> Value:
        if operator.layer.is_table:
            value = write_table(build, node, plan)
        elif plan.option == "dynamic":
            (weight,), source = plan.weights, smoothed(build, node.inputsAt(0), operator, plan)
            bias = torch.zeros(()) if plan.bias is None else torch.tensor(plan.bias, dtype=torch.float32)
            stored = torch.tensor(weight.integers[0]), torch.tensor(weight.scale).flatten(), bias
            value = build.inline(_scripted(int8_linear), source, *stored)
        else:
            kind = TYPES[plan.option]
            held, held_kind = self._narrow.get(node.inputsAt(0).unique(), (None, None))
            value = narrowed(build, node, kind, held if held_kind == kind else None)
            return self._publish(build, node, value, kind)
        node.outputsAt(0).replaceAllUsesWith(value)
        return value

    def _follow(self, build: Builder, node: Node) -> None:
        given, count = list(node.inputs()), FOLLOWERS[node.kind()]
        held = [self._narrow.get(value.unique()) for value in given[:count]]
        if None in held or len({each[1] for each in held if each}) != 1:
            return
        given[:count], (kind, *_) = zip(*filter(None, held), strict=True)
        if node.kind() == ATTENTION and not given[3].node().mustBeNone():
            if given[3].type() != torch.TensorType.get() and not given[3].isCompleteTensor():
                return
            given[3] = build.inline(_scripted(narrow_mask), given[3], given[0])
        value = build.like(node, given).output()
        if node.kind() == "aten::size":
            node.output().replaceAllUsesWith(value)
        else:
            self._publish(build, node, value, kind)

    def _publish(self, build: Builder, old: Node, value: Value, kind: torch.dtype) -> Value:
        floats = build("aten::to", value, torch.float32)
        old.output().replaceAllUsesWith(floats)
        if old not in self._mutated:
            self._narrow[floats.unique()] = value, kind
        return floats
