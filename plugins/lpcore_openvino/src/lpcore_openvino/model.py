"""A model under OpenVINO."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from lpcore import (
    Arrays,
    Deployment,
    InputError,
    Model,
    Opening,
    Runtime,
    Shipment,
    TensorSpec,
    require_inputs,
)
from lpcore.serving import read_settings
from lpcore_openvino import driver, storage
from lpcore_openvino.graphs import is_quantized
from lpcore_openvino.kernels import Kernel
from lpcore_openvino.runtime.settings import Settings, file_beside

OTHER_CPUS = {
    "f32": "on CPUs that compute in float32",
    "bf16": "on CPUs with bfloat16",
    "f16": "on Arm CPUs with float16",
}


def _spec(port: Any) -> TensorSpec:
    kind, shape = port.get_element_type(), port.get_partial_shape()
    axes = (
        tuple(axis.get_length() if axis.is_static else None for axis in shape)
        if shape.rank.is_static
        else None
    )
    name = storage.name_of(port)
    if kind.is_dynamic() or kind.get_type_name() == "bf16" or 1 < kind.bitwidth < 8:
        raise InputError(f"The model's {name} has the type {kind.get_type_name()}, which NumPy lacks.")
    return TensorSpec(name, "str" if kind.get_type_name() == "string" else kind.to_dtype().name, axes)


class OpenVinoModel:
    """`native` is an `openvino.CompiledModel`, and `graph` the `openvino.Model` that it is compiled from."""

    def __init__(
        self,
        graph: Any,
        path: Path | None,
        runtime: Runtime,
        settings: Settings | None = None,
        **options: object,
    ) -> None:
        """`options` go before OpenVINO's defaults, and before the `settings` that the model carries."""
        self.graph, self._path, self._runtime = graph, path, runtime
        self._settings, self._options = settings, options
        self.inputs, self.outputs = list(map(_spec, graph.inputs)), list(map(_spec, graph.outputs))
        self.deployment = (
            Deployment(workers=settings.streams, batch=settings.batch) if settings else Deployment()
        )
        self._made: driver.Requests | None = None
        self._compiling = threading.Lock()

    @classmethod
    def read(cls, source: Any, runtime: Runtime) -> "OpenVinoModel":
        path = source if isinstance(source, Path) else None
        carries = path and path.suffix.lower() == ".xml" and file_beside(path).is_file()
        return cls(
            storage.read(source),
            path,
            runtime,
            read_settings(Settings, file_beside(path)) if path and carries else None,
        )

    @cached_property
    def native(self) -> Any:
        options = self._stated(self._runtime.threads)
        try:
            return driver.compile_model(self.graph, self._runtime.threads, **options)
        except RuntimeError as error:
            raise InputError(
                f"OpenVINO cannot compile {self._path or 'the model'}: {storage.cause(error)}"
            ) from error

    @cached_property
    def files(self) -> Sequence[Path]:
        if self._path is None:
            return []
        return [*storage.files_of(self._path), *([file_beside(self._path)] if self._settings else [])]

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        return self._requests.run(inputs)

    @property
    def _requests(self) -> driver.Requests:
        with self._compiling:
            self._made = self._made or driver.Requests(self.native, *self._names)
        return self._made

    @property
    def _names(self) -> list[list[str]]:
        return [[spec.name for spec in side] for side in (self.inputs, self.outputs)]

    def _stated(self, threads: int) -> dict[str, object]:
        return (self._settings.options(threads) if self._settings else {}) | self._options

    def opening(self, runtime: Runtime, work: Path) -> Opening:
        assert self._path
        model, threads = Shipment(storage.files_of(self._path)), runtime.threads
        return Opening("lpcore_openvino.driver:opened", (model, threads, self._stated(threads), *self._names))

    def _with(self, **options: object) -> "OpenVinoModel":
        return OpenVinoModel(self.graph, self._path, self._runtime, self._settings, **self._options | options)

    def single_threaded(self) -> Model:
        return self._with(NUM_STREAMS=self._runtime.threads, INFERENCE_NUM_THREADS=self._runtime.threads)

    def exact(self) -> Model:
        return self if self._precision == "f32" else self._with(**{driver.PRECISION: "f32"})

    @property
    def _precision(self) -> str:
        stated = self._options.get(driver.PRECISION) or (self._settings and self._settings.precision)
        return str(stated or driver.default_precision())

    def _in_memory(self, precision: str) -> Model:
        """The model in that precision, and without files, which a worker would load in its own CPU's precision."""
        options = self._options | {driver.PRECISION: precision}
        return OpenVinoModel(self.graph, None, self._runtime, self._settings, **options)

    def variants(self) -> Mapping[str, Model | None]:
        if self._runtime.target == "host":
            return {}
        # Settings name one type for all CPUs, of which one without that type falls back to float32.
        possible = (
            {"f32", self._settings.precision} if self._settings and self._settings.precision else OTHER_CPUS
        )
        found: dict[str, Model | None] = {
            where: self._in_memory(kind) if driver.computes_in(kind) else None
            for kind, where in OTHER_CPUS.items()
            if kind in possible and kind != self._precision
        }
        if is_quantized(self.graph):
            found[f"on the integer kernels of {'x86' if driver.is_arm() else 'Arm'} CPUs"] = None
        return found

    def integer_operators(self) -> int:
        kernels = (Kernel(**found) for found in driver.kernels_of(self.native))
        return sum(kernel.multiplies and kernel.is_integer for kernel in kernels)

    def save(self, folder: Path) -> Path:
        return storage.write(self.graph, folder)
