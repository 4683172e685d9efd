"""A folder of weights, of which only the config is read until it is exported."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lpcore import Arrays, Batch, Conversion, InputError, LpcoreError, Progress, Runtime, TensorSpec
from lpcore.hub import read_object
from lpcore_generation import folders
from lpcore_generation.model import TEXT, interface
from lpcore_generation.options import Options
from lpcore_generation.rules import Rules, read_settings

CHECKED_SAMPLES = 3
ONLY_EXPORTED = "The weights are only exported, and the export is what runs."


def _speech(config: dict[str, Any]) -> TensorSpec | None:
    if "num_mel_bins" in config:
        shape = ("batch", config["num_mel_bins"], 2 * config["max_source_positions"])
        return TensorSpec("input_features", "float32", shape)
    return (
        TensorSpec("input_values", "float32", ("batch", "samples"))
        if config["model_type"] == "moonshine"
        else None
    )


class Weights:
    def __init__(self, folder: Path, runtime: Runtime, options: Options) -> None:
        self._folder, self._runtime, self._options = folder, runtime, options
        self.files = [folder / folders.CONFIG]
        self._rules, config = (
            Rules(read_settings(folder)).checked(greedy=options.greedy),
            read_object(self.files[0]),
        )
        speech = _speech(config)
        has_encoder = bool(
            speech or config.get("is_encoder_decoder") or "ForConditional" in config["architectures"][0]
        )
        self.inputs, self.outputs = interface([speech] if speech else TEXT, has_encoder=has_encoder)

    def export(self, examples: Sequence[Batch], folder: Path, progress: Progress) -> Callable[[], Conversion]:
        from lpcore_generation.export import checking, original, tracing
        from lpcore_generation.graphs import writing

        if not examples:
            raise InputError("Exporting a model that generates takes examples. Give --data.")
        progress("Loading the model", 0, 0)
        module, samples = original.load(self._folder), [batch.inputs for batch in examples[:CHECKED_SAMPLES]]
        progress("Running the source", 0, 0)
        expected = [original.answer(module, sample) for sample in samples]
        try:
            path = writing.write(tracing.trace(module, samples[0], self._rules, progress), {}, folder)
        except (MemoryError, OSError, LpcoreError):
            raise
        except Exception as error:  # exporters raise every kind
            raise InputError(
                f"The model could not be exported with its cache: {original.cause(error)}"
            ) from error
        return functools.partial(checking.conversion, path, expected, self._runtime, self._options)

    @property
    def native(self) -> Any:
        raise LpcoreError(ONLY_EXPORTED)

    def run(self, inputs: Arrays) -> Arrays:
        raise LpcoreError(ONLY_EXPORTED)

    def save(self, folder: Path) -> Path:
        raise LpcoreError(ONLY_EXPORTED)
