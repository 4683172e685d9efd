"""MXNet graphs as lpcore's models."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import lpcore
from lpcore import Arrays, Batch, Runtime, TensorSpec, require_inputs
from lpcore_mxnet import interface, storage
from lpcore_mxnet.engine import Executor
from lpcore_mxnet.graph import Graph
from lpcore_mxnet.interface import Interface
from lpcore_mxnet.native import Runnable
from lpcore_mxnet.simplify import without_losses
from lpcore_mxnet.sources import Source

Routes = Mapping[str, Callable[[Path, Arrays], Path]]
INTEGER_PREFIX = "_contrib_quantized_"


class MxModel:
    def __init__(self, source: Source, found: Interface, runtime: Runtime) -> None:
        self._source, self._runtime = source, runtime
        self.graph, self.files = source.graph, source.files
        self.interface, self.inputs, self.outputs = found, found.inputs, found.outputs

    @functools.cached_property
    def native(self) -> Runnable:
        return Runnable(self.graph, [spec.name for spec in self.inputs], self._runtime.threads)

    @property
    def calls(self) -> int:
        return self.native.calls if "native" in vars(self) else 0

    @functools.cached_property
    def _executor(self) -> Executor:
        return Executor(without_losses(self.graph), self._runtime.threads)

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        return dict(zip((spec.name for spec in self.outputs), self._executor.run(inputs), strict=True))

    def save(self, folder: Path) -> Path:
        graph = self.graph if self._source.interface else self._fused()
        return storage.write(graph, self.interface, folder / "model")

    def routes(self, to: str | None) -> Routes:
        if to is not None:
            from lpcore_mxnet import to_onnx

            return to_onnx.routes(self.graph, self.interface)
        if self._source.interface:
            return {}
        return {"fusion": lambda stem, _: storage.write(self._fused(), self.interface, stem)}

    def integer_operators(self) -> int:
        nodes = self.graph.nodes.values()
        return sum(node.op.startswith(INTEGER_PREFIX) or bool(node.get("quantized")) for node in nodes)

    def _fused(self) -> Graph:
        from lpcore_mxnet.quantize.writer import fused

        return fused(self.graph)


class OpenModel(lpcore.OpenModel):
    """A model that has yet to see its data. It only tells readers what it can."""

    def __init__(self, source: Source, data_shapes: str | None, runtime: Runtime) -> None:
        self._source, self._runtime, self.files = source, runtime, source.files
        self._declared = interface.declared_inputs(data_shapes, source.graph, source.input_names)
        self.inputs = self._declared or [TensorSpec(name, "any", None) for name in source.input_names]

    @functools.cached_property
    def outputs(self) -> Sequence[TensorSpec]:
        return self.bound(()).outputs if self._declared else ()

    @functools.cached_property
    def native(self) -> Runnable:
        return Runnable(self._source.graph, self._source.input_names, self._runtime.threads)

    def bound(self, examples: Sequence[Batch]) -> MxModel:
        graph, names = without_losses(self._source.graph), self._source.input_names
        data = [batch.inputs for batch in examples]
        found = interface.find(graph, names, self._declared, data, self._runtime.threads)
        return MxModel(self._source, found, self._runtime)
