"""ONNX graphs as lpcore's quantization space sees them."""

import functools
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore import Array, Arrays, Batch, InputError, Knob, Model, Runtime, SpaceRequest
from lpcore.quantization import ChannelGroup, Plan, mismatch
from lpcore_ort import Options, drift, equalize, profiling, storage, tracing
from lpcore_ort.cleanup import WAS_HALF, clean
from lpcore_ort.fusion import fuse
from lpcore_ort.graphs import constant, operand, tidy
from lpcore_ort.integer_only import operators as integer_only
from lpcore_ort.integer_only.writer import IntegerWriter
from lpcore_ort.links import gated_by
from lpcore_ort.model import OrtModel
from lpcore_ort.operators import bias_operand, find_operators
from lpcore_ort.rewriting import REWRITTEN, rewrite
from lpcore_ort.saturation import saturates
from lpcore_ort.writer import KernelWriter, Writer, Written, write_plan
from lpcore_ort.writer.links import SILU
from lpcore_ort.writer.products import INPUT_RANGES

log = logging.getLogger("lpcore")


class OrtBackend:
    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        self._request, self._runtime = request, Runtime(request.threads, request.target)
        is_integer_only = request.target == "integer-only"
        if options.rounding and not is_integer_only:
            raise InputError(
                "--rounding is the arithmetic of a device without floats, and other targets round as their "
                "kernels do. Add --target integer-only, or leave out --rounding."
            )
        if is_integer_only:
            options = evolve(options, fusion="off", rewrite=False)  # fused operators compute in float
        ready = request.work / "prepared.json"  # written last, so that half-made graphs are made again
        if not ready.exists():
            ready.with_suffix(".partial").write_text(json.dumps(self._prepare(original, options)))
            ready.with_suffix(".partial").replace(ready)
        # By the value of the fusion knob. Both have the same layers, and share a file of weights.
        self._graphs = {
            fusion: storage.read(request.work / name)
            for fusion, name in json.loads(ready.read_text()).items()
        }
        self._writer: Writer
        if is_integer_only:
            tensors = self._tensors()
            self._operators, self.skipped = integer_only.find_operators(self._graphs["off"], tensors)
            self._writer = IntegerWriter(options.rounding or "upward", tensors)
        else:
            self._operators, self.skipped = find_operators(self._graphs["off"])
            self._writer = KernelWriter()
        self._nodes = {node.name: node for node in self._graphs["off"].graph.all_nodes()}
        self._slots = {
            key: (name, slot)
            for name, operator in self._operators.items()
            for key, slot in zip(operator.layer.weights, operator.slots, strict=True)
        }
        skipped_inputs = {value for name in self.skipped for value in self._nodes[name].inputs}
        held = (array for value in skipped_inputs if (array := constant(value)) is not None)
        self.skipped_weights = sum(array.size for array in held if array.dtype.kind == "f" and array.ndim > 1)
        self._regions = equalize.find_regions(self._graphs["off"], self._operators)
        self._scales: Mapping[str, Array] = {}
        self.layers = [operator.layer for operator in self._operators.values()]
        fusions = (options.fusion,) if options.fusion else ("on", "off")
        self.can_fuse = "on" in self._graphs
        self.knobs = [Knob("fusion", fusions, affects_cost=True)] if self.can_fuse else []
        if any("dynamic" in layer.options for layer in self.layers):
            self.knobs.append(INPUT_RANGES)
        sigmoids = (self._nodes[layer.name] for layer in self.layers if layer.kind == "Sigmoid")
        if not is_integer_only and any(gated_by(node, node.inputs[0]) for node in sigmoids):
            self.knobs.append(SILU)
        self.rewrites = self.can_fuse or REWRITTEN in self._graphs["off"].metadata_props
        self.integer_weight_bits = (
            7 if request.target == "portable" or (request.target == "host" and saturates()) else 8
        )
        self.conversion_seconds = functools.cache(lambda: profiling.conversion_seconds(self._runtime))

    def _prepare(self, original: Model, options: Options) -> dict[str, str]:
        work, samples = self._request.work, self._request.samples
        self._request.progress("Cleaning the graph", 0, 0)
        clean(original, samples, self._runtime, work / "clean.onnx")
        if options.rewrite:
            self._rewrite(original)
        if options.fusion == "off":
            return {"off": "clean.onnx"}
        self._request.progress("Fusing", 0, 0)
        plain, fused = storage.read(work / "clean.onnx"), storage.read(work / "clean.onnx")
        if not (
            counts := fuse(fused, lambda names: (seen for _, seen in self._trace(plain, samples[:3], names)))
        ):
            return {"off": "clean.onnx"}
        ir.save(fused, work / "fused.onnx")
        before, after = find_operators(plain)[0], find_operators(fused)[0]
        problem = "it changed the layers" if before != after else None
        if problem := problem or self._mismatch(original, work / "fused.onnx"):
            log.warning("Transformer fusion is not used, since %s.", problem)
            return {"off": "clean.onnx"}
        log.info(
            "Fused %s.",
            ", ".join(f"{count} {pattern.replace('_', ' ')}" for pattern, count in counts.items()),
        )
        return {"off": "clean.onnx", "on": "fused.onnx"}

    def _rewrite(self, original: Model) -> None:
        """Replaces the clean graph by the rewritten one, if that gives the original's outputs."""
        request, path = self._request, self._request.work / "rewritten.onnx"
        model = storage.read(path.with_name("clean.onnx"))
        counts = rewrite(model, widens="seconds" in request.resources)
        # Weights that were listed as inputs kept the runtime from folding and fusing anything.
        had_open_weights = len(storage.read(original.files[0]).graph.inputs) > len(model.graph.inputs)
        if not (counts or had_open_weights):
            return
        model.metadata_props[REWRITTEN] = "1"
        ir.save(model, path)
        if problem := self._mismatch(original, path):
            log.warning("The float model is not rewritten, since %s.", problem)
            return
        path.replace(path.with_name("clean.onnx"))
        if counts:
            log.info("Rewrote %s.", ", ".join(f"{count} {kind}" for kind, count in counts.items()))

    def _mismatch(self, original: Model, path: Path) -> str | None:
        loose = (
            any(spec.dtype == "float16" for spec in original.outputs)
            or WAS_HALF in storage.read(path).metadata_props
        )
        try:
            return mismatch(original, OrtModel(path, self._runtime), self._request.samples, loose=loose)
        except InputError as error:
            return f"it fails ({error})"

    def _tensors(self) -> dict[str, integer_only.Tensor]:
        graph = (model := self._graphs["off"]).graph
        values = (*graph.inputs, *(value for node in graph for value in node.outputs))
        ((_, seen),) = self._trace(model, self._request.samples[:1], [v.name for v in values if v.name])
        return {
            n: integer_only.Tensor(a.dtype, a.shape) for n, a in seen.items() if isinstance(a, np.ndarray)
        }

    def weight(self, key: str) -> Array:
        name, slot = self._slots[key]
        return slot.to_matrix(np.asarray(constant(self._nodes[name].inputs[slot.index])))

    def bias(self, layer: str) -> Array | None:
        operator = self._operators[layer]
        place = bias_operand(self._nodes[layer], self._nodes.get(operator.tail))
        return constant(operand(*place)) if place and operator.layer.takes_bias else None

    def channel_groups(self) -> Sequence[ChannelGroup]:
        return [region.group for region in self._regions.values()]

    def rescale(self, scales: Mapping[str, Array]) -> None:
        self._scales = scales
        for model in self._graphs.values():
            equalize.rescale(model, self._operators, self._regions, scales)
            tidy(model)

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        bounds = tracing.visible_ranges(self._graphs["off"]) if self._request.options.clip_hidden else {}
        for batch, traced in self._trace(
            tracing.without_hidden_negatives(self._graphs["off"]), batches, tensors
        ):
            yield batch, {n: np.clip(a, *bounds[n]) if n in bounds else a for n, a in traced.items()}

    def _trace(
        self, model: ir.Model, batches: Iterable[Batch], tensors: Sequence[str]
    ) -> Iterator[tuple[Batch, Arrays]]:
        return tracing.trace(model, batches, tensors, self._runtime, self._request.work)

    def input_errors(self, plan: Plan, layers: Sequence[str], batches: Iterable[Batch]) -> Iterator[Arrays]:
        model, work = self._graphs["off"], self._request.work
        if not isinstance(self._writer, KernelWriter):
            return iter(())
        return drift.input_errors(model, self._operators, plan, layers, batches, self._runtime, work)

    def _written(self, plan: Plan) -> Written:
        model = self._graphs[plan.knobs.get("fusion", "off")]
        if idle := [
            name for name in equalize.idle_regions(self._regions, plan.layers) if name in self._scales
        ]:
            model = model.clone()
            equalize.rescale(model, self._operators, self._regions, {n: 1 / self._scales[n] for n in idle})
        return write_plan(model, self._operators, plan, self._writer)

    def write(self, plan: Plan, folder: Path) -> Path:
        return storage.write(self._written(plan).model, folder)

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        return profiling.profile(self._written(plan), inputs, self._runtime, self._request.work)

    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays:
        graph = self._graphs["off"].graph
        ends = {name: self._nodes[operator.tail or name] for name, operator in self._operators.items()}
        tensors = {
            name: str(end.outputs[0].name)
            for name, end in ends.items()
            if end.graph is graph and end.outputs[0].name
        }
        model = write_plan(
            self._graphs["off"], self._operators, plan, self._writer, keep=list(tensors.values())
        ).model
        ((_, traced),) = self._trace(model, [batch], list(tensors.values()))
        return {name: traced[tensor] for name, tensor in tensors.items()}
