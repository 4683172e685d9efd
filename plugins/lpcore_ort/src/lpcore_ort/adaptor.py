"""The backend's entry."""

from pathlib import Path
from typing import Any

from lpcore import GPU_TARGETS, Model, Runtime, Space, SpaceRequest
from lpcore_ort import Options
from lpcore_ort.model import OrtModel


class OrtAdaptor:
    def __init__(self, options: Options) -> None:
        self._options = options

    def load(self, source: Any, runtime: Runtime) -> Model:
        source = Path(source) if isinstance(source, str | Path) else source
        if runtime.target not in GPU_TARGETS:
            return OrtModel(source, runtime)
        from lpcore_ort.gpu.model import GpuModel

        return GpuModel(source, runtime)

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        # Imported late, so that a process which only runs a model stays small when its memory is measured.
        from lpcore.quantization import QuantizationSpace
        from lpcore_ort.backend import OrtBackend
        from lpcore_ort.gpu.backend import GpuBackend
        from lpcore_ort.runtime.space import RuntimeSpace

        if request.kind == "runtime":
            return RuntimeSpace(model, request, self._options)
        backend = GpuBackend if request.target in GPU_TARGETS else OrtBackend
        return QuantizationSpace(backend(model, request, self._options), request)
