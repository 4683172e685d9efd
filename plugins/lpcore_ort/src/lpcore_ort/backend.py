"""ONNX graphs as lpcore's quantization space sees them."""

import abc
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore import Array, Arrays, Batch, InputError, Knob, Model, SpaceRequest
from lpcore.quantization import ChannelGroup, Plan, unload
from lpcore_ort import Options, drift, equalize, profiling, storage, tracing
from lpcore_ort.dialect import Dialect
from lpcore_ort.graphs import constant, operand, tidy
from lpcore_ort.integer_only import operators as integer_only
from lpcore_ort.integer_only.writer import IntegerWriter
from lpcore_ort.links import gated_by
from lpcore_ort.model import OrtModel
from lpcore_ort.operators import Operator, bias_operand, find_operators
from lpcore_ort.preparing import prepared
from lpcore_ort.probing import saturates
from lpcore_ort.rewriting import REWRITTEN
from lpcore_ort.session import sums_exactly
from lpcore_ort.writer import KernelWriter, Writer, Written, write_plan
from lpcore_ort.writer.links import SILU
from lpcore_ort.writer.products import INPUT_RANGES


class GraphBackend(abc.ABC):
    """What the shims for CPUs and for GPUs share. Each `_adopt`s its operators."""

    model_class = OrtModel

    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        if options.rounding and request.target != "integer-only":
            raise InputError(
                "--rounding is the arithmetic of a device without floats, and other targets round as their "
                "kernels do. Add --target integer-only, or leave out --rounding."
            )
        self._original, self._request = original, request
        self._dialect = Dialect.of(request.runtime, standard=options.standard_ops)
        self._graphs = prepared(original, request, options, self._dialect)
        self._nodes = {node.name: node for node in self._graphs["off"].graph.all_nodes()}
        fusions = (options.fusion,) if options.fusion else ("on", "off")
        self.can_fuse = "on" in self._graphs
        self.knobs = [Knob("fusion", fusions, affects_cost=True)] if self.can_fuse else []
        self.rewrites = self.can_fuse or REWRITTEN in self._graphs["off"].metadata_props

    def _adopt(self, operators: dict[str, Operator], skipped: dict[str, tuple[str, str]]) -> None:
        self._operators, self.skipped = operators, skipped
        self.layers = [operator.layer for operator in operators.values()]
        self._slots = {
            key: (name, slot)
            for name, operator in operators.items()
            for key, slot in zip(operator.layer.weights, operator.slots, strict=True)
        }
        skipped_inputs = {value for name in skipped for value in self._nodes[name].inputs}
        held = (array for value in skipped_inputs if (array := constant(value)) is not None)
        self.skipped_weights = sum(array.size for array in held if array.dtype.kind == "f" and array.ndim > 1)

    @abc.abstractmethod
    def _writer(self, fusion: str) -> Writer:
        """A writer for one model, from the graph with that value of the knob."""

    def _float_model(self, plan: Plan, fusion: str) -> ir.Model:
        return self._graphs[fusion]

    def _written(self, plan: Plan) -> Written:
        fusion = plan.knobs.get("fusion", "off")
        return write_plan(
            self._float_model(plan, fusion), self._operators, plan, self._writer(fusion), (), self._dialect
        )

    def weight(self, key: str) -> Array:
        name, slot = self._slots[key]
        return slot.to_matrix(np.asarray(constant(self._nodes[name].inputs[slot.index])))

    def bias(self, layer: str) -> Array | None:
        operator = self._operators[layer]
        place = bias_operand(self._nodes[layer], self._nodes.get(operator.tail))
        return constant(operand(*place)) if place and operator.layer.takes_bias else None

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        bounds = tracing.visible_ranges(self._graphs["off"]) if self._request.options.clip_hidden else {}
        for answer in (tensor for layer in self.layers for tensor in layer.unclipped):
            bounds.pop(answer, None)  # a last sigmoid's scores are ranked, however near to 0 or 1
        model = tracing.without_hidden_negatives(self._graphs["off"])
        for batch, traced in self._trace(model, batches, tensors):
            yield batch, {n: np.clip(a, *bounds[n]) if n in bounds else a for n, a in traced.items()}

    def _trace(
        self, model: ir.Model, batches: Iterable[Batch], tensors: Sequence[str]
    ) -> Iterator[tuple[Batch, Arrays]]:
        unload(self._original)
        return tracing.trace(model, batches, tensors, self._request.working, self._request.work)

    def write(self, plan: Plan, folder: Path) -> Path:
        return storage.write(self._written(plan).model, folder)

    def opened(self, plan: Plan) -> Model:
        unload(self._original)
        path = storage.write_beside(self._written(plan).model, self._request.work / "preview.onnx")
        return self.model_class(path, self._request.working)

    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays:
        graph = self._graphs["off"].graph
        ends = {name: self._nodes[operator.tail or name] for name, operator in self._operators.items()}
        tensors = {
            name: str(end.outputs[0].name)
            for name, end in ends.items()
            if end.graph is graph and end.outputs[0].name
        }
        model = write_plan(
            self._graphs["off"],
            self._operators,
            plan,
            self._writer("off"),
            list(tensors.values()),
            self._dialect,
        ).model
        ((_, traced),) = self._trace(model, [batch], list(tensors.values()))
        return {name: traced[tensor] for name, tensor in tensors.items()}


class OrtBackend(GraphBackend):
    """The shim for CPUs."""

    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        is_integer_only = request.target == "integer-only"
        # Fused operators compute in float.
        super().__init__(
            original, request, evolve(options, fusion="off", rewrite=False) if is_integer_only else options
        )
        self._kernels: Writer
        if is_integer_only:
            tensors = self._tensors()
            self._adopt(*integer_only.find_operators(self._graphs["off"], tensors))
            self._kernels = IntegerWriter(options.rounding or "upward", tensors)
        else:
            operators, skipped = find_operators(self._graphs["off"])
            self._adopt({name: self._in_dialect(operator) for name, operator in operators.items()}, skipped)
            self._kernels = KernelWriter(shares_filters=not sums_exactly(request.runtime))
        regions = equalize.find_regions(self._graphs["off"], self._operators).items()
        self._regions = {name: each for name, each in regions if not (is_integer_only and each.adds_nodes)}
        self._scales: Mapping[equalize.Region, Array] = {}
        if any("dynamic" in layer.options for layer in self.layers):
            self.knobs.append(INPUT_RANGES)
        sigmoids = (self._nodes[layer.name] for layer in self.layers if layer.kind == "Sigmoid")
        if (
            not is_integer_only
            and self._dialect.has("silu")
            and any(gated_by(n, n.inputs[0]) for n in sigmoids)
        ):
            self.knobs.append(SILU)
        is_here = request.target == "host" and request.device is None
        is_safe = not saturates() if is_here else is_integer_only or sums_exactly(request.runtime)
        self.integer_weight_bits = 8 if is_safe else 7
        self.conversion_seconds = functools.cache(lambda: profiling.conversion_seconds(request))

    def _in_dialect(self, operator: Operator) -> Operator:
        features = {"int4": "int4", "dynamic": "lstm" if operator.layer.kind == "LSTM" else ""}
        options = tuple(each for each in operator.layer.options if self._dialect.has(features.get(each, "")))
        return evolve(operator, layer=evolve(operator.layer, options=options))

    def _writer(self, fusion: str) -> Writer:
        return self._kernels

    def _tensors(self) -> dict[str, integer_only.Tensor]:
        graph = (model := self._graphs["off"]).graph
        values = (*graph.inputs, *(value for node in graph for value in node.outputs))
        ((_, seen),) = self._trace(model, self._request.samples[:1], [v.name for v in values if v.name])
        return {
            n: integer_only.Tensor(a.dtype, a.shape) for n, a in seen.items() if isinstance(a, np.ndarray)
        }

    def channel_groups(self) -> Sequence[ChannelGroup]:
        # Unless speed is a goal, gates stay in float, where even a hard one needs a Mul for its scales.
        gates_in_float = "seconds" not in self._request.resources
        return [
            evolve(region.group, costs_time=True) if gates_in_float and region.adds_nodes else region.group
            for region in self._regions.values()
        ]

    def rescale(self, scales: Mapping[str, Array]) -> None:
        self._scales = {self._regions[name]: each for name, each in scales.items()}
        for model in self._graphs.values():
            equalize.rescale(model, self._operators, self._scales)
            tidy(model)

    def input_errors(self, plan: Plan, layers: Sequence[str], batches: Iterable[Batch]) -> Iterator[Arrays]:
        model, work = self._graphs["off"], self._request.work
        if not isinstance(self._kernels, KernelWriter):
            return iter(())
        unload(self._original)
        return drift.input_errors(model, self._operators, plan, layers, batches, self._request.working, work)

    def _float_model(self, plan: Plan, fusion: str) -> ir.Model:
        model = self._graphs[fusion]
        if idle := {region: each for region, each in self._scales.items() if region.is_idle(plan.layers)}:
            model = model.clone()
            equalize.restore(model, self._operators, idle)
        return model

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        return profiling.profile(self._written(plan), inputs, self._request)
