"""OpenVINO's graphs as lpcore's quantization space sees them."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from attrs import evolve

from lpcore import Array, Arrays, Batch, Knob, Runtime, Shipment, SpaceRequest, call_here
from lpcore.quantization import Plan, mismatch
from lpcore_openvino import Options, driver, probing, storage
from lpcore_openvino.cleanup import cleaned
from lpcore_openvino.graphs import constant, key
from lpcore_openvino.kernels import Kernel
from lpcore_openvino.layers import bias_input, find_operators
from lpcore_openvino.model import OpenVinoModel
from lpcore_openvino.sizes import single_positions
from lpcore_openvino.writer import BESIDE_INT8, write_plan

log = logging.getLogger("lpcore")


class OpenVinoBackend:
    def __init__(self, original: OpenVinoModel, request: SpaceRequest, options: Options) -> None:
        self._request = request
        request.progress("Cleaning the graph", 0, 0)
        self._graph = self._clean(original)
        self._nodes = {node.friendly_name: node for node in self._graph.get_ops()}
        is_fast = probing.default_precision(request.device) == "bf16"
        has_bfloat16 = options.bfloat16 == "on" or (options.bfloat16 == "auto" and is_fast)
        self._operators, self.skipped = find_operators(self._graph, ("bfloat16",) * has_bfloat16)
        self._users = {weight: name for name, o in self._operators.items() for weight in o.layer.weights}
        self.layers = [operator.layer for operator in self._operators.values()]
        if any(layer.window for layer in self.layers):
            single = single_positions(self._graph, request.samples[0].inputs)
            self.layers = [
                evolve(a, can_smooth=False) if a.window and a.input in single else a for a in self.layers
            ]
        unweighted = (*self.skipped, *(layer.name for layer in self.layers if not layer.weights))
        held = (constant(tensor) for name in unweighted for tensor in self._nodes[name].input_values())
        self.skipped_weights = sum(array.size for array in held if array is not None and array.ndim > 1)
        floats = ("bfloat16", "float32") if has_bfloat16 else ("float32",)
        self.knobs = [Knob(BESIDE_INT8, floats, ("static",), affects_cost=True)]
        self.integer_weight_bits = (
            7 if request.target == "portable" or probing.saturates(request.device) else 8
        )

    def _clean(self, original: OpenVinoModel) -> Any:
        runtime, samples = Runtime(self._request.cores), self._request.samples
        try:
            graph = cleaned(original.graph, folds=True)
            problem = mismatch(original.exact(), OpenVinoModel(graph, None, runtime).exact(), samples)
        except RuntimeError as error:  # OpenVINO's passes have faults of their own
            problem = storage.cause(error)
        if not problem:
            return graph
        log.warning("Constants and batch norms are not folded, since %s.", problem)
        return cleaned(original.graph, folds=False)

    def weight(self, key: str) -> Array:
        slot = self._operators[name := self._users[key]].slot
        assert slot
        return slot.to_matrix(np.asarray(constant(self._nodes[name].input_value(slot.index))))

    def bias(self, layer: str) -> Array | None:
        add = self._operators[layer].bias_add
        return (
            np.ravel(np.asarray(constant(bias_input(self._nodes[add]).get_source_output()))) if add else None
        )

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        return self._trace(self._graph, batches, tensors)

    def _trace(
        self, graph: Any, batches: Iterable[Batch], tensors: Sequence[str]
    ) -> Iterator[tuple[Batch, Arrays]]:
        graph = graph.clone()
        found = {key(tensor): tensor for node in graph.get_ops() for tensor in node.outputs()}
        traced = ov.Model([found[name] for name in tensors], graph.get_sinks(), graph.get_parameters())
        request = driver.compile_model(
            traced, self._request.cores, **{driver.PRECISION: "f32"}
        ).create_infer_request()
        names = list(map(storage.name_of, graph.inputs))
        for batch in batches:
            request.infer([batch.inputs[name] for name in names])
            yield batch, {name: request.get_output_tensor(n).data.copy() for n, name in enumerate(tensors)}

    def _written(self, plan: Plan) -> tuple[Any, Mapping[str, str]]:
        return write_plan(self._graph, self._operators, plan, self.integer_weight_bits)

    def write(self, plan: Plan, folder: Path) -> Path:
        return storage.write(self._written(plan)[0], folder)

    def _kernels(self, plan: Plan, inputs: Arrays | None = None) -> tuple[list[Kernel], Mapping[str, str]]:
        """The kernels that run where the model is timed, and the layer that each node belongs to."""
        (graph, owner), request = self._written(plan), self._request
        if request.call is not call_here:
            graph = Shipment(storage.files_of(storage.write(graph, request.work / "profiled")))
        return [
            Kernel(**found) for found in request.call(driver.profile, graph, request.threads, inputs)
        ], owner

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        (kernels, owner), spent, layer = self._kernels(plan, inputs), defaultdict[str, float](float), None
        for kernel in kernels:
            named = [name for name in kernel.nodes if name in owner]
            # A kernel that the runtime adds, such as a change of layout, counts for the layer before it.
            layer = owner[min(named, key=lambda name: name not in self._operators)] if named else layer
            if layer:
                spent[layer] += kernel.seconds
        return spent, sum(kernel.seconds for kernel in kernels)

    def conversion_seconds(self) -> float:
        return 0.0  # a layer rounds its output for the next as it writes it

    def float_kernels(self, plan: Plan) -> list[str]:
        kernels, owner = self._kernels(plan)
        floats = (k for k in kernels if k.multiplies and not k.is_integer)
        names = {owner[name] for kernel in floats for name in kernel.nodes if name in owner}
        return [
            name
            for name, own in plan.layers.items()
            if own.option == "static" and own.weights and name in names
        ]

    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays:
        graph = self._written(plan)[0]
        present = {node.friendly_name for node in graph.get_ops()}
        ends = {name: o.bias_add if o.bias_add in present else name for name, o in self._operators.items()}
        tensors = {name: f"{end}:0" for name, end in ends.items() if end in present}
        ((_, traced),) = self._trace(graph, [batch], list(tensors.values()))
        return {name: traced[tensor] for name, tensor in tensors.items()}
