"""An ONNX model under ONNX Runtime."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import Arrays, Deployment, InputError, Opening, Runtime, TensorSpec, require_inputs
from lpcore.serving import read_settings
from lpcore_ort import driver
from lpcore_ort.gpu.providers import GPU_PROVIDERS
from lpcore_ort.runtime.settings import Settings, file_beside
from lpcore_ort.session import open_session, session_config, session_options

log = logging.getLogger("lpcore")

DTYPES = {"float": "float32", "double": "float64", "string": "str"}
LARGEST_PARSED = 2**27
MAPS = "seq(map("  # a ZipMap's probabilities, which are measured as [samples, classes], in the keys' order


def _spec(argument: Any) -> TensorSpec:
    if argument.type.startswith(MAPS):
        return TensorSpec(argument.name, "float32", (None, None))
    element = argument.type.removeprefix("tensor(").removesuffix(")")
    return TensorSpec(argument.name, DTYPES.get(element, element), tuple(argument.shape))


class OrtModel:
    """`native` is an `onnxruntime.InferenceSession`."""

    _has_twins = False  # nodes of one name, for which the runtime refuses a file

    def __init__(self, source: Any, runtime: Runtime) -> None:
        self._source, self._runtime, self._earlier_calls = source, runtime, 0
        self._name = str(source) if isinstance(source, Path) else "The model"
        if isinstance(source, Path) and not source.is_file():
            raise InputError(
                f"The model {source} {'is not a file' if source.exists() else 'does not exist'}."
            )
        carries = isinstance(source, Path) and file_beside(source).is_file()
        self._settings = settings = read_settings(Settings, file_beside(source)) if carries else None
        self.deployment = (
            Deployment(settings.environment, settings.workers, settings.batch) if settings else Deployment()
        )
        try:
            self._session = self._open(runtime)
        except MemoryError:
            raise
        except Exception as error:
            from lpcore_ort.causes import why_unloadable

            raise InputError(
                f"{self._name} cannot be loaded: {why_unloadable(source, str(error))}"
            ) from error
        if odd := [
            argument for argument in self.native.get_inputs() if not argument.type.startswith("tensor(")
        ]:
            raise InputError(
                f"{self._name} takes {odd[0].name} as a {odd[0].type}, and only tensors can be fed."
            )
        self.outputs = [
            _spec(output) for output in self.native.get_outputs() if output.type.startswith(("tensor(", MAPS))
        ]
        self._output_names = [spec.name for spec in self.outputs]
        if not self.outputs:
            raise InputError(
                f"{self._name} has no output that can be measured: a tensor, or the maps of a ZipMap."
            )

    @property
    def native(self) -> Any:
        if self._session is None:
            self._session = self._open(self._runtime)
        return self._session

    def unload(self) -> None:
        self._earlier_calls, self._session = self.calls, None

    def _config(self, runtime: Runtime) -> dict[str, Any]:
        """The driver's config, as a device gets it."""
        return self._settings.config(runtime, ()) if self._settings else session_config(runtime)

    def _open(self, runtime: Runtime) -> Any:
        source, options = self._source, session_options(runtime)
        if settings := self._settings:
            unset = [f"{k}={v}" for k, v in settings.environment.items() if os.environ.get(k) != v]
            if unset and runtime.alone:
                log.warning("The model was timed with %s, to be set before Python starts.", " ".join(unset))
            if runtime.device and not settings.is_installed:  # its outputs are checked on the device
                settings = evolve(settings, provider="cpu")
            config = settings.config(runtime, self.files)
            return open_session(source, settings.options(runtime, config), config["providers"])
        if isinstance(source, Path):
            try:
                return self._open_file(source, options)
            except Exception as error:
                if "same node name" not in str(error):
                    raise
        from lpcore_ort import storage

        self._has_twins = True
        return storage.open_in_memory(source, options)

    def _open_file(self, path: Path, options: Any) -> Any:
        """Opens a session, with a large file's weights mapped.

        A model that is alone is opened as its user will open it, since its memory may be measured.
        """
        if not self._runtime.alone and path.stat().st_size > LARGEST_PARSED:
            from lpcore_ort import storage

            with contextlib.suppress(Exception):  # the runtime says best what is wrong with the file itself
                if len(self.files) == 1:
                    return storage.open_mapped(path, session_options(self._runtime))
        return open_session(path, options)

    @cached_property
    def inputs(self) -> Sequence[TensorSpec]:
        specs = [_spec(argument) for argument in self.native.get_inputs()]
        if any(spec.shape == () for spec in specs):  # which is also how the runtime shows an unknown rank
            from lpcore_ort import storage

            unranked = {
                value.name for value in storage.read(self._source).graph.inputs if value.shape is None
            }
            specs = [TensorSpec(s.name, s.dtype, None) if s.name in unranked else s for s in specs]
        return specs

    @cached_property
    def optional_inputs(self) -> Sequence[str]:
        """The inputs that have a default, apart from the weights that old exporters list among them."""
        if not self.native.get_overridable_initializers():
            return []
        from lpcore_ort import storage
        from lpcore_ort.cleanup.defaults import freeze_weights

        freeze_weights(model := storage.read(self._source))
        return [str(value.name) for value in model.graph.inputs if value.is_initializer()]

    @cached_property
    def files(self) -> Sequence[Path]:
        from lpcore_ort import storage

        if not isinstance(self._source, Path):
            return []
        return [*storage.files_of(self._source), *([file_beside(self._source)] if self._settings else [])]

    @property
    def calls(self) -> int:
        return self._earlier_calls + (int(self._session.calls) if self._session else 0)

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        outputs = self.native.run(self._output_names, inputs)
        return dict(zip(self._output_names, map(driver.plain, outputs), strict=True))

    def ready(self, inputs: Arrays) -> Callable[[], object]:
        return driver.ready(self.native, self._output_names, inputs, driver.memory_of(self.native, inputs))

    def opening(self, runtime: Runtime, work: Path) -> Opening:
        from lpcore_ort import shipping

        paths = [path for path in self.files if path != file_beside(self._source)]
        config = self._config(runtime)
        model = shipping.loadable(paths, runtime, work, has_twins=self._has_twins)
        on_gpu = driver.provider_names(config["providers"])[0] in GPU_PROVIDERS.values()
        arguments = model, config, self._output_names
        return Opening("lpcore_ort.driver:Runner", arguments, self.deployment.environment, on_gpu)

    def single_threaded(self) -> "OrtModel":
        return type(self)(self._source, evolve(self._runtime, threads=1, alone=False))

    def save(self, folder: Path) -> Path:
        from lpcore_ort import storage
        from lpcore_ort.graphs import name_nodes

        folder.mkdir(parents=True, exist_ok=True)
        model = storage.read(self._source)
        name_nodes(model)  # the runtime refuses a file in which two share a name
        return storage.write(model, folder)
