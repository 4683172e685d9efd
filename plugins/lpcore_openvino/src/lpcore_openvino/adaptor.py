"""The backend's entry."""

from pathlib import Path
from typing import Any

from lpcore import Model, Runtime, Space, SpaceRequest
from lpcore_openvino import Options
from lpcore_openvino.model import OpenVinoModel


class OpenVinoAdaptor:
    def __init__(self, options: Options) -> None:
        self._options = options

    def load(self, source: Any, runtime: Runtime) -> Model:
        return OpenVinoModel.read(Path(source) if isinstance(source, str | Path) else source, runtime)

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        # Imported late, so that a process which only runs a model stays small when its memory is measured.
        from lpcore.quantization import QuantizationSpace
        from lpcore_openvino.backend import OpenVinoBackend
        from lpcore_openvino.runtime.space import RuntimeSpace

        assert isinstance(model, OpenVinoModel)
        if request.kind == "runtime":
            return RuntimeSpace(model, request, self._options)
        return QuantizationSpace(OpenVinoBackend(model, request, self._options), request)
