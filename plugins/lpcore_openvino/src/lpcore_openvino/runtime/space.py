"""A recipe of settings becomes the model, or its INT8 form, with a file of settings beside it."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import Layout, Recipe, Site, SpaceRequest
from lpcore.quantization import QuantizationSpace
from lpcore.serving import (
    at_most,
    description,
    for_quantizing,
    serving_settings,
    setting,
    thread_counts,
    thread_shares,
    write_settings,
)
from lpcore_openvino import Options, driver, probing, storage
from lpcore_openvino.backend import OpenVinoBackend
from lpcore_openvino.graphs import is_quantized
from lpcore_openvino.model import OpenVinoModel
from lpcore_openvino.runtime.options import RuntimeOptions
from lpcore_openvino.runtime.settings import Settings, file_beside

NO_DATA = "there is no data to measure its loss on"


class RuntimeSpace:
    def __init__(self, model: OpenVinoModel, request: SpaceRequest, options: Options) -> None:
        self._model, self._request, self._options = model, request, options
        self._skipped: dict[str, str] = {}
        wishes: RuntimeOptions = request.options
        limit, serves = request.threads, request.objective == "throughput"
        sites = (
            *([Site("int8", "Rewrite", ("off", "on"))] if self._offers_int8() else ()),
            setting("precision", self._precisions(), wishes.precision),
            setting(
                "intra_threads", thread_counts(limit), at_most(limit, "intra_threads", wishes.intra_threads)
            ),
            *(serving_settings(model, limit, wishes.request_workers, wishes.request_batch) if serves else ()),
        )
        self.layout = Layout(sites)
        self.layout = evolve(self.layout, presets=self._presets())

    def _precisions(self) -> list[str]:
        """The float types to try, the baseline's first: the CPU's default for an IR file, and float32 for ONNX."""
        default = probing.default_precision(self._request.device)
        if self._model.files[0].suffix.lower() == ".xml":
            return list(dict.fromkeys([default, "f32"]))
        if default != "f32" and not self._request.calibration:
            self._skipped[driver.FLOATS[default]] = NO_DATA
            return ["f32"]
        return list(dict.fromkeys(["f32", default]))

    def _offers_int8(self) -> bool:
        if self._request.options.int8 == "off":
            return False
        if is_quantized(self._model.graph):
            self._skipped["int8"] = "the model is quantized already"
        elif not self._request.calibration:
            self._skipped["int8"] = NO_DATA
        elif not any("static" in layer.options and layer.weights for layer in self._backend.layers):
            self._skipped["int8"] = "no layer has an integer kernel"
        return "int8" not in self._skipped

    def _presets(self) -> tuple[Recipe, ...]:
        """The likeliest recipes, and those that changing one setting at a time would miss."""
        options = {site.name: site.options for site in self.layout.sites}
        narrow = {"precision": min(options["precision"], key="f32".__eq__)}
        formats = [*([narrow | {"int8": "on"}] if "int8" in options else []), narrow]
        shares = thread_shares(options, self._request.threads)[::-1] or [{}]
        return tuple(
            dict.fromkeys(self.layout.complete(Recipe(form | share)) for share in shares for form in formats)
        )

    @cached_property
    def _backend(self) -> OpenVinoBackend:
        return OpenVinoBackend(self._model, for_quantizing(self._request), self._options)

    @cached_property
    def _quantization(self) -> QuantizationSpace:
        return QuantizationSpace(self._backend, for_quantizing(self._request))

    def _settings(self, recipe: Recipe) -> Settings:
        counts = {name: int(recipe.choices.get(name, 1)) for name in ("intra_threads", "workers", "batch")}
        return Settings(precision=recipe.choices["precision"], streams=counts.pop("workers"), **counts)

    def build(self, recipe: Recipe, folder: Path) -> Path:
        if recipe.choices.get("int8") == "on":
            layout = self._quantization.layout
            path = self._quantization.build(layout.complete(layout.presets[0]), folder)
        else:
            path = self._model.save(folder)
        write_settings(settings := self._settings(recipe), file_beside(path))
        path.with_suffix(".runtime.py").write_text(settings.snippet(path.name))
        return path

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        settings = self._settings(recipe)
        return description(self.layout, recipe, settings, settings.snippet(storage.MODEL), self._skipped)
