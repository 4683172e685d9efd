"""The `Quantizable` shim: a .tflite file's layers and tensors, and the files that plans make of it."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import evolve

from lpcore import Array, Arrays, Batch, InputError, Knob, SpaceRequest
from lpcore.quantization import ChannelGroup, Plan
from lpcore_tf import flatbuffer, metadata, packing
from lpcore_tf.flatbuffer import Program
from lpcore_tf.lite import LiteModel
from lpcore_tf.quantize import clipping, equalize, tracing
from lpcore_tf.quantize.kernels import PRODUCTS, has_integer_weights
from lpcore_tf.quantize.operators import CHANNELS_FIRST, Finder
from lpcore_tf.quantize.rewrites import rewritten, without_end_casts
from lpcore_tf.quantize.writer import GraphWriter


class LiteBackend:
    knobs: Sequence[Knob] = ()
    integer_weight_bits = 8  # LiteRT's kernels sum in 32 bits on every CPU

    def __init__(self, original: LiteModel, request: SpaceRequest) -> None:
        self._request, self._integer_only = request, request.target == "integer-only"
        program = metadata.without_stale(flatbuffer.read(original.content))
        self._files = metadata.zipped_files(original.content)
        self._signature = program.signature(original.signature)
        self._main = self._signature.graph
        program = evolve(program, graphs=tuple(map(packing.unpacked, program.graphs)))
        graph = rewritten(program.graphs[self._main])
        self._adopt(program.with_graph(self._main, without_end_casts(graph) if self._integer_only else graph))
        if not self._slots and any(has_integer_weights(n) for graph in program.graphs for n in graph.nodes):
            raise InputError(
                "The model's weights are quantized already. Give the float model that it was made of."
            )
        self.layers = [operator.layer for operator in self._operators.values()]
        self.skipped, self.skipped_weights = self._found.skipped, self._found.skipped_weights
        self._regions = equalize.find_regions(self._program.graphs[self._main], self._found)
        self.conversion_seconds = functools.cache(lambda: tracing.conversion_seconds(request))

    def _adopt(self, program: Program) -> None:
        self._program, self._found = program, Finder(program, self._main, integer_only=self._integer_only)
        self._operators = {operator.layer.name: operator for operator in self._found.operators.values()}
        self._slots = {
            key: (operator.node, slot)
            for operator in self._operators.values()
            for key, slot in zip(operator.layer.weights, operator.slots, strict=True)
        }

    def weight(self, key: str) -> Array:
        node, slot = self._slots[key]
        tensor = node.inputs[slot.index]
        return slot.to_matrix(np.asarray(tensor and tensor.floats))

    def bias(self, layer: str) -> Array | None:
        node = self._operators[layer].node
        tensor = node.operand(PRODUCTS[node.kind][1]) if node.kind in PRODUCTS else None
        return None if tensor is None else tensor.floats

    def channel_groups(self) -> Sequence[ChannelGroup]:
        return [region.group for region in self._regions]

    def rescale(self, scales: Mapping[str, Array]) -> None:
        chosen = {
            region: scales[region.group.name] for region in self._regions if region.group.name in scales
        }
        graph = equalize.rescaled(self._program.graphs[self._main], self._found, chosen)
        self._adopt(self._program.with_graph(self._main, graph))

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        by_key = {key: tensor for tensor, key in self._found.keys.items()}
        wanted = {name: by_key[name.removesuffix(CHANNELS_FIRST)] for name in tensors}
        tracer = tracing.Tracer(self._program, self._signature, wanted.values(), self._request.cores)
        visible = clipping.visible_ranges(self._program.graphs[self._main])
        for batch in batches:
            found = tracer(batch.inputs)
            found |= {t: values.clip(*visible[t]) for t, values in found.items() if t in visible}
            yield (
                batch,
                {
                    name: np.moveaxis(found[tensor], -1, 1)
                    if name.endswith(CHANNELS_FIRST)
                    else found[tensor]
                    for name, tensor in wanted.items()
                },
            )

    def _written(self, plan: Plan) -> tuple[Program, GraphWriter]:
        """The finished program, and the writer of its main graph."""
        writers = [
            GraphWriter(graph, self._found, plan, integer_ends=self._integer_only and index == self._main)
            for index, graph in enumerate(self._program.graphs)
        ]
        return evolve(self._program, graphs=tuple(w.finished() for w in writers)), writers[self._main]

    def write(self, plan: Plan, folder: Path) -> Path:
        program = self._written(plan)[0]
        if self._integer_only:
            program = metadata.with_integer_bounds(program, self._program)
        (path := folder / "model.tflite").write_bytes(
            metadata.with_files(flatbuffer.write(program), self._files)
        )
        return path

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        request = self._request
        program, writer = self._written(plan)
        operands = (tensor for nodes in writer.layers.values() for tensor in tracing.operands(nodes))
        whole = program.with_graph(self._main, writer.whole)
        values = tracing.Tracer(whole, self._signature, operands, request.cores)(inputs)
        seconds = tracing.seconds_alone(writer.layers.values(), values, request)
        total = tracing.seconds_together(program, self._signature, inputs, request)
        return dict(zip(writer.layers, seconds, strict=True)), max(total, sum(seconds))

    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays:
        program, writer = self._written(plan)
        outputs = {name: self._operators[name].node.outputs[0] for name in writer.layers}
        whole = program.with_graph(self._main, writer.whole)
        found = tracing.Tracer(whole, self._signature, outputs.values(), self._request.cores)(batch.inputs)
        return {name: found[tensor] for name, tensor in outputs.items()}
