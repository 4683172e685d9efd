"""The backends' entries."""

from pathlib import Path
from typing import Any

from lpcore import Model, Runtime, Space, SpaceRequest
from lpcore_generation import engines
from lpcore_generation.model import Generator
from lpcore_generation.options import Options


class OnOnnxRuntime:
    engine: type[engines.Engine] = engines.OnnxRuntime

    def __init__(self, options: Options) -> None:
        self._options = options

    def load(self, source: Any, runtime: Runtime) -> Model:
        return Generator(Path(source), self.engine, runtime, self._options)

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        from lpcore_generation.tuning.space import BlockSpace

        assert isinstance(model, Generator)
        return BlockSpace(model, request)


class OnOpenVino(OnOnnxRuntime):
    engine = engines.OpenVino


class FromWeights(OnOnnxRuntime):
    def load(self, source: Any, runtime: Runtime) -> Model:
        from lpcore_generation.export.source import Weights

        return Weights(Path(source), runtime, self._options)
