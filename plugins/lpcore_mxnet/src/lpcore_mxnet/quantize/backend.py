"""The `Quantizable` shim: a symbol's layers and tensors, and the files that plans make of it."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from lpcore import Array, Arrays, Batch, InputError, Knob, SpaceRequest
from lpcore.quantization import Plan
from lpcore_mxnet import storage
from lpcore_mxnet.engine import Executor
from lpcore_mxnet.graph import Tensor
from lpcore_mxnet.model import MxModel
from lpcore_mxnet.quantize import measure, writer
from lpcore_mxnet.quantize.operators import FLATTENED, Finder
from lpcore_mxnet.simplify import simplified, without_losses


class MxBackend:
    knobs: Sequence[Knob] = ()

    def __init__(self, original: MxModel, request: SpaceRequest) -> None:
        if original.integer_operators():
            raise InputError("The model is quantized already. Give its float original.")
        self._request, self._interface = request, original.interface
        self._graph = simplified(original.graph)
        self._found = Finder(self._graph)
        self._saturates = request.target != "host" or measure.saturates(request.threads)
        self.layers = [operator.layer for operator in self._found.operators.values()]
        self.skipped, self.skipped_weights = self._found.skipped, self._found.skipped_weights
        self.integer_weight_bits = 7 if self._saturates else 8
        self.conversion_seconds = functools.cache(lambda: measure.conversion_seconds(request.threads))

    def weight(self, key: str) -> Array:
        groups, _, name = key.partition(":")
        weight = self._graph.params[name]
        return weight.reshape(int(groups), len(weight) // int(groups), -1)

    def bias(self, layer: str) -> Array | None:
        operator = self._found.operators[layer]
        held = operator.node.inputs[2:] if operator.layer.takes_bias else ()
        return self._graph.params[held[0].node] if held else None

    def trace(self, batches: Iterable[Batch], tensors: Sequence[str]) -> Iterator[tuple[Batch, Arrays]]:
        places = (name.removesuffix(FLATTENED).rpartition(":") for name in tensors)
        wanted = [Tensor(node, int(output)) for node, _, output in places]
        executor = self._executor(Plan({}, {}), wanted) if wanted else None
        for batch in batches:
            arrays = zip(tensors, executor.run(batch.inputs) if executor else (), strict=True)
            yield (
                batch,
                {name: a.reshape(len(a), -1) if name.endswith(FLATTENED) else a for name, a in arrays},
            )

    def write(self, plan: Plan, folder: Path) -> Path:
        return storage.write(self._written(plan).whole.pruned(), self._interface, folder / "model")

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        written = self._written(plan)
        return measure.profile(without_losses(written.whole), written.nodes, inputs, self._request.threads)

    def layer_outputs(self, plan: Plan, batch: Batch) -> Arrays:
        results = {name: operator.result for name, operator in self._found.operators.items()}
        return dict(zip(results, self._executor(plan, list(results.values())).run(batch.inputs), strict=True))

    def _written(self, plan: Plan) -> writer.Written:
        return writer.write(self._graph, self._found, plan.layers, saturates=self._saturates)

    def _executor(self, plan: Plan, tensors: Sequence[Tensor]) -> Executor:
        return Executor(without_losses(self._written(plan).computing(tensors)), self._request.threads)
