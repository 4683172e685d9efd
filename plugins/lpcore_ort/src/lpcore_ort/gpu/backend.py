"""The shim for GPU targets."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from lpcore import Arrays, Model, Shipment, SpaceRequest, call_here
from lpcore.quantization import Plan
from lpcore_ort import Options, driver, probing, storage
from lpcore_ort.backend import GraphBackend
from lpcore_ort.gpu import operators
from lpcore_ort.gpu.half import HalfWriter
from lpcore_ort.gpu.model import GpuModel, gpu_config
from lpcore_ort.gpu.ranges import Ranges
from lpcore_ort.gpu.tensorrt import TensorRtWriter
from lpcore_ort.writer import Writer

MEASURED_BATCHES, TIMED_RUNS = 32, 10


class GpuBackend(GraphBackend):
    integer_weight_bits = 8
    model_class = GpuModel

    def __init__(self, original: Model, request: SpaceRequest, options: Options) -> None:
        super().__init__(original, request, options)
        self._ranges = functools.cache(self._measure)
        int8 = request.target == "tensorrt"
        self._adopt(*operators.find_operators(self._graphs["off"], self._ranges("off"), int8=int8))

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
        return kind(self._graphs[fusion].graph, self._operators, self._ranges(fusion))

    def conversion_seconds(self) -> float:
        return 0.0  # a GPU's kernels convert as they read

    def profile(self, plan: Plan, inputs: Arrays) -> tuple[Mapping[str, float], float]:
        request, is_here = self._request, self._request.call is call_here
        if is_here and request.target not in probing.gpus():
            return {}, 0.0
        # The very file that a trial has, so that they share an engine.
        (folder := request.work / "profiled").mkdir(exist_ok=True)
        files = storage.files_of(self.write(plan, folder))
        config = gpu_config(request.runtime, files if is_here else ())
        return {}, request.call(driver.least_seconds, Shipment(files), config, inputs, TIMED_RUNS)
