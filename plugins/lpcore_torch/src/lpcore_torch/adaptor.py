"""The backend's entry."""

from typing import Any

from lpcore import Model, Runtime, Space, SpaceRequest
from lpcore_torch import Options, sources, support
from lpcore_torch.model import OpenModel, TorchModel
from lpcore_torch.session import quiet


class TorchAdaptor:
    def __init__(self, options: Options) -> None:
        self._options = options
        support.choose_engine()

    def load(self, source: Any, runtime: Runtime) -> Model:
        with quiet():
            found = sources.load(source, self._options)
        if found.signature and runtime.target == "cuda":
            from lpcore_torch.gpu.model import GpuModel

            return GpuModel(found, runtime)
        return TorchModel(found, found.signature, runtime) if found.signature else OpenModel(found, runtime)

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        # Imported late, so that a process which only runs a model stays small when its memory is measured.
        if request.kind == "pruning":
            from lpcore.pruning import open_pruning
            from lpcore_torch.prune.backend import TorchPrunable

            runtime = Runtime(request.threads, request.target)
            return open_pruning(TorchPrunable(request, lambda path: self.load(path, runtime)), request)
        from lpcore.quantization import QuantizationSpace
        from lpcore_torch.gpu.backend import GpuBackend
        from lpcore_torch.quantize.backend import TorchBackend

        backend = GpuBackend if request.target == "cuda" else TorchBackend
        return QuantizationSpace(backend(model, request, self._options), request)
