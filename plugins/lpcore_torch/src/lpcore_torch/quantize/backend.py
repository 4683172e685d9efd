"""The `Quantizable` shim: a frozen graph's layers and tensors, and the files that plans make of it."""

import contextlib
import functools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from attrs import evolve

from lpcore import Array, Arrays, Batch, InputError, Knob, LpcoreError, Model, SpaceRequest
from lpcore.quantization import ChannelGroup, Plan, least_seconds
from lpcore_torch import Options, graphs
from lpcore_torch.model import TorchModel
from lpcore_torch.quantize import equalize, kernels, operators
from lpcore_torch.quantize.clipping import visible_range
from lpcore_torch.quantize.recording import tracer
from lpcore_torch.quantize.writer import Writer
from lpcore_torch.session import inference, quiet

PROFILED_RUNS = 6  # TorchScript optimizes during the first two
LISTED_LAYERS = 3


def weight_bits(target: str) -> int:
    with quiet():
        return 7 if target != "host" or kernels.saturates() else 8


class TorchBackend:
    knobs: Sequence[Knob] = ()

    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        assert isinstance(original, TorchModel)
        kernels.require()
        self._request, self._signature = request, original.signature
        self._graph = graphs.of(original.source.module)
        equalize.unshare_biases(self._graph)
        self._nodes = list(graphs.all_nodes(self._graph))
        if not self._signature.layers:
            raise InputError(_why_no_layers(self._graph))
        has_bfloat16 = options.bfloat16 == "on" or (options.bfloat16 == "auto" and _has_bfloat16())
        found = operators.Finder(self._graph, self._signature.layers, bfloat16=has_bfloat16)
        if not found.operators:
            reasons = (f"\n  {n}: {found.skipped[n][1]}" for n in self._signature.layers[:LISTED_LAYERS])
            raise InputError(f"No layer of the model can be quantized.{''.join(reasons)}")
        in_order = sorted(found.operators.values(), key=lambda operator: operator.node)
        self._operators = {operator.layer.name: operator for operator in in_order}
        self._slots = {key: (o.node, slot) for o in in_order for slot, key in enumerate(o.layer.weights)}
        self._visible = self._visible_ranges()
        self._note_vectors()
        self.layers = [operator.layer for operator in in_order]
        self._regions = equalize.find_regions(self._graph, {self._nodes[o.node]: o.layer for o in in_order})
        self.skipped, self.skipped_weights = found.skipped, found.skipped_weights
        self.integer_weight_bits = weight_bits(request.target)
        self.conversion_seconds = functools.cache(self._conversion_seconds)

    def _visible_ranges(self) -> dict[str, tuple[float, float] | None]:
        """The bounds of each layer's output. An answer is clipped only where nothing at all would change."""
        return {
            o.layer.quantized[-1]: visible_range(self._nodes[o.end].output(), exact=o.layer.rounds_answer)
            for o in self._operators.values()
            if o.layer.quantized
        }

    def _note_vectors(self) -> None:
        """Marks the products whose input has one axis on a single sample, where `squeeze` takes the batch axis too."""
        linears = [operator for operator in self._operators.values() if operator.layer.kind == "Linear"]
        inputs = self._request.samples[0].inputs
        cut = {
            s.name: inputs[s.name][:1] for s in self._signature.inputs if s.shape and s.shape[0] == "batch"
        }
        with contextlib.suppress(RuntimeError, torch.jit.Error):  # the model takes no single sample
            ((_, traced),) = self.trace([Batch({**inputs, **cut})], [str(o.layer.input) for o in linears])
            for operator in (o for o in linears if traced[str(o.layer.input)].ndim == 1):
                self._operators[operator.layer.name] = evolve(operator, takes_vectors=True)

    def weight(self, key: str) -> Array:
        position, slot = self._slots[key]
        node = self._nodes[position]
        return np.asarray(operators.to_matrix(operators.weights(node)[slot], node))

    def bias(self, layer: str) -> Array | None:
        operator = self._operators[layer]
        held = graphs.constant(self._nodes[operator.node].inputsAt(2)) if operator.layer.takes_bias else None
        return None if held is None else held.numpy()

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        graph = self._graph.copy()
        values = dict(graphs.all_values(graph))
        trace = tracer(graph, {name: values[name] for name in tensors})
        for batch in batches:
            with inference(self._request.threads):
                traced = trace(*self._signature.fed(batch.inputs))
            yield batch, {name: _clipped(array, self._visible.get(name)) for name, array in traced.items()}

    def channel_groups(self) -> Sequence[ChannelGroup]:
        return [region.group for region in self._regions.values()]

    def rescale(self, scales: Mapping[str, Array]) -> None:
        for name, each in scales.items():
            equalize.rescale(self._regions[name], each)

    def _written(self, plan: Plan, *, timed: bool = False) -> Writer:
        with quiet():
            return Writer(self._graph, self._operators, plan, timed=timed)

    def write(self, plan: Plan, folder: Path) -> Path:
        graph = self._written(plan).graph
        graphs.passes._jit_pass_dce(graph)
        planned = sum(layer.option in ("static", "dynamic") for layer in plan.layers.values())
        if (found := kernels.count_integer_operators(graph)) < planned:
            raise LpcoreError(f"{planned} layers were to run in integers, and only {found} do.")
        return graphs.save(graph, evolve(self._signature, layers=()), folder / "model.pt")

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        clock = self._written(plan, timed=True).clock
        assert clock is not None
        run, totals, runs = clock.runnable(), [], []
        with inference(self._request.threads):
            for _ in range(PROFILED_RUNS):
                arguments = self._signature.fed(inputs)
                start, ticks = time.perf_counter(), run(*arguments)
                totals.append(time.perf_counter() - start)
                runs.append({name: (sum(t[1::2]) - sum(t[::2])) / 1e9 for name, t in ticks.items()})
        # The least, since a busy machine only ever adds time.
        return {name: min(seconds[name] for seconds in runs) for name in runs[0]}, min(totals)

    def _conversion_seconds(self) -> float:
        values = torch.ones(1, 64, 56, 56)
        with inference(self._request.threads), quiet():
            return least_seconds(lambda: kernels.round_trip(values), 20) / 2 / values.numel()

    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays:
        written = self._written(plan)
        with inference(self._request.threads):
            traced = tracer(written.graph, written.outputs)(*self._signature.fed(batch.inputs))
        return {name: array for name, array in traced.items() if array.size}


def _clipped(array: Array, bounds: tuple[float, float] | None) -> Array:
    return array if bounds is None else array.clip(*bounds)


def _why_no_layers(graph: graphs.Graph) -> str:
    if count := kernels.count_integer_operators(graph):
        return f"The model is quantized already: {count} of its operators run on integers. Give its float original."
    # Only a result has layers, and has lost their names.
    if any(node.kind() in operators.KINDS for node in graphs.all_nodes(graph)):
        return "The model is a result of `lpcore tune`. Give its float original."
    return "The model has no convolution, product with a constant matrix, LSTM, GRU or embedding to quantize."


def _has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
