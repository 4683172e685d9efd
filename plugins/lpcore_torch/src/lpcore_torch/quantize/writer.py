"""Rewrites a copy of the float graph by a plan."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from lpcore.numerics import Grid
from lpcore.quantization import LayerPlan, Plan
from lpcore_torch import graphs
from lpcore_torch.graphs import Builder, Graph, Node, Value
from lpcore_torch.quantize import kernels, operators
from lpcore_torch.quantize.operators import Operator
from lpcore_torch.quantize.recording import Recorder
from lpcore_torch.quantize.stored import write_stored, write_table


class Writer:
    """Writes a plan for the CPU. Each layer's new operators go before its old ones, which are then dropped."""

    def __init__(
        self, graph: Graph, layers: Mapping[str, Operator], plan: Plan, *, timed: bool = False
    ) -> None:
        self.graph = graph.copy()
        self.outputs: dict[str, Value] = {}
        self._integers: dict[int, Value] = {}  # of float tensors that are decoded from them
        nodes, following = list(graphs.all_nodes(self.graph)), graphs.successors(self.graph)
        self._mutated = graphs.mutated(self.graph)
        self.clock = Recorder(self.graph, torch.IntType.get()) if timed else None
        shared: dict[Any, Any] = {}
        by_position = {operator.node: operator for operator in layers.values()}
        for position, node in enumerate(nodes):
            build = Builder(self.graph, node, shared)
            if operator := by_position.get(position):
                name, end = operator.layer.name, nodes[operator.end]
                self._tick(name, build)
                self.outputs[name] = self._write(build, node, end, operator, plan.layers.get(name))
                self._tick(name, Builder(self.graph, following[node]))
            elif node.kind() in operators.MOVES and (held := self._integers.get(node.inputsAt(0).unique())):
                self._publish(build, node, build.like(node, [held, *list(node.inputs())[1:]]).output())

    def _tick(self, name: str, build: Builder) -> None:
        if self.clock:
            self.clock.add(build, name, build("prim::TimePoint"))

    def _write(
        self, build: Builder, node: Node, end: Node, operator: Operator, plan: LayerPlan | None
    ) -> Value:
        """Returns the layer's output, after any ReLU."""
        if plan is None:
            return end.outputsAt(0)
        if plan.option == "static":
            return self._publish(build, end, self._static(build, node, operator, plan))
        if operator.layer.is_table:
            values = [write_table(build, node, plan)]
        elif plan.option == "bfloat16":
            values = [build("aten::to", narrowed(build, node, torch.bfloat16), torch.float32)]
        elif plan.option != "dynamic":
            values = list(write_stored(build, node, plan).outputs())
        elif operator.layer.kind == "Linear":
            source = smoothed(build, node.inputsAt(0), operator, plan)
            values = [_product(build, operator, kernels.dynamic_linear, source, plan.weights[0], plan.bias)]
        else:
            biases = [
                tensor for tensor in graphs.constant(operators.weight_operand(node)) if tensor.ndim == 1
            ]
            values = list(kernels.recurrent(build, node, plan.weights, biases).outputs())
        for old, new in zip(node.outputs(), values, strict=False):
            old.replaceAllUsesWith(new)
        return values[0] if end == node else end.output()

    def _static(self, build: Builder, node: Node, operator: Operator, plan: LayerPlan) -> Value:
        *grids, output = plan.grids
        inputs = [
            self._quantized(build, smoothed(build, value, operator, plan), grid)
            for value, grid in zip(operators.sources(node), grids, strict=True)
        ]
        if window := operator.layer.window:
            return kernels.convolution(build, inputs[0], plan.weights[0], plan.bias, window, output)
        if operator.layer.kind == "Linear":
            return _product(build, operator, kernels.linear, inputs[0], plan.weights[0], plan.bias, output)
        if operator.layer.kind == "Add":
            return kernels.add(build, inputs, output)
        return kernels.concatenate(build, inputs, node.inputsAt(1), output)

    def _quantized(self, build: Builder, value: Value, grid: Grid) -> Value:
        return self._integers.get(value.unique()) or kernels.quantize(build, value, grid)

    def _publish(self, build: Builder, old: Node, integers: Value) -> Value:
        floats = kernels.dequantize(build, integers)
        old.output().replaceAllUsesWith(floats)
        if old not in self._mutated:
            self._integers[floats.unique()] = integers
        return floats


def _product(
    build: Builder, operator: Operator, kernel: Callable[..., Value], value: Value, *rest: Any
) -> Value:
    if not operator.takes_vectors:
        return kernel(build, value, *rest)
    return build("aten::squeeze", kernel(build, build("aten::unsqueeze", value, 0), *rest), 0)


def smoothed(build: Builder, value: Value, operator: Operator, plan: LayerPlan) -> Value:
    if plan.input_scales is None:
        return value
    spread = [1] * len(window.kernel) if (window := operator.layer.window) else []
    factors = torch.tensor(1 / plan.input_scales, dtype=torch.float32)
    return build("aten::mul", value, factors.reshape(-1, *spread))


def narrowed(build: Builder, node: Node, kind: torch.dtype, source: Value = None) -> Value:
    """The output of a layer that computes in a 16-bit type. `source` is its input in that type, if there is one."""
    given: dict[str, Any] = graphs.operands(node)
    given["input"] = source or build("aten::to", given["input"], kind)
    given |= {n: t.to(kind) for n in ("weight", "bias") if (t := graphs.constant(given[n])) is not None}
    return build.like(node, list(given.values())).output()
