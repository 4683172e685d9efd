"""The shim for GPU targets."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lpcore import Arrays, InputError, LpcoreError, Model, Shipment, SpaceRequest, call_here
from lpcore.quantization import Plan
from lpcore_ort import Options, driver, probing, profiling, storage
from lpcore_ort.backend import GraphBackend
from lpcore_ort.gpu import operators
from lpcore_ort.gpu.half import HalfWriter
from lpcore_ort.gpu.model import GpuModel, gpu_config
from lpcore_ort.gpu.ranges import Ranges
from lpcore_ort.gpu.tensorrt import TensorRtWriter
from lpcore_ort.writer import Writer

MEASURED_BATCHES, TIMED_RUNS = 32, 10
QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


class GpuBackend(GraphBackend):
    integer_weight_bits = 8
    model_class = GpuModel

    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        super().__init__(original, request, options)
        self._ranges = functools.cache(self._measure)
        self._is_half = operators.computes_in_half(storage.read(original.files[0]))
        offered = ("half",) * (not self._is_half) + ("static",) * (request.target == "tensorrt")
        if not offered:
            raise InputError(
                "The model computes in float16 already. For int8 on a GPU, try --target tensorrt."
            )
        self._adopt(*operators.find_operators(self._graphs["off"], self._ranges("off"), offered))

    def _measure(self, fusion: str) -> Ranges:
        request, model = self._request, self._graphs[fusion]
        batches = (request.calibration or request.samples)[:MEASURED_BATCHES]

        def trace(names: Sequence[str]) -> Iterator[Arrays]:
            for number, (_, seen) in enumerate(self._trace(model, batches, names)):
                request.progress("Measuring ranges", number, len(batches))
                yield seen

        return Ranges(model.graph, trace)

    def _writer(self, fusion: str) -> Writer:
        kind = TensorRtWriter if self._request.target == "tensorrt" else HalfWriter
        return kind(self._graphs[fusion].graph, self._operators, self._ranges(fusion), self._is_half)

    def conversion_seconds(self) -> float:
        return 0.0  # a GPU's kernels convert as they read

    def _config(self, files: Sequence[Path]) -> Mapping[str, Any] | None:
        """The driver's config for those files on the GPU, or None if there is none to reach."""
        request = self._request
        if request.call is not call_here:
            return gpu_config(request.runtime, ())
        return gpu_config(request.runtime, files) if request.target in probing.gpus() else None

    def write(self, plan: Plan, folder: Path) -> Path:
        files = storage.files_of(path := super().write(plan, folder))
        if config := self._config(files):
            share, left = profiling.share_of_provider(files, config, self._request)
            if refused := "the graph" if not share else ", ".join(sorted(left.intersection(QUANTIZERS))):
                raise LpcoreError(
                    f"{self._request.target} did not take {refused}, and left that to another provider."
                )
        return path

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        if self._config(()) is None:
            return {}, 0.0
        # The very file that a trial has, so that they share an engine.
        (folder := self._request.work / "profiled").mkdir(exist_ok=True)
        files = storage.files_of(super().write(plan, folder))
        return {}, self._request.call(
            driver.least_seconds, Shipment(files), self._config(files), inputs, TIMED_RUNS
        )
