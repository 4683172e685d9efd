"""A recipe of settings becomes the model, or its fused or INT8 form, with a file of settings beside it."""

import functools
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import Layout, LpcoreError, Model, Recipe, Site, SpaceRequest, call_here
from lpcore.quantization import Plan, QuantizationSpace
from lpcore.serving import description, for_quantizing, thread_shares, write_settings
from lpcore_ort import Options, profiling, storage
from lpcore_ort.backend import OrtBackend
from lpcore_ort.dialect import Dialect
from lpcore_ort.gpu.backend import GpuBackend
from lpcore_ort.operators import QUANTIZED
from lpcore_ort.runtime import menu
from lpcore_ort.runtime.settings import VARIABLES, Settings, file_beside

SWITCH = ("off", "on")


class RuntimeSpace:
    def __init__(self, model: Model, request: SpaceRequest, options: Options) -> None:
        self._model, self._request, self._options = model, request, Options(standard_ops=options.standard_ops)
        self._quantization = functools.cache(self._open_quantization)
        sites, knobs, self._skipped = menu.settings(model, request)
        rewrites = [Site(name, "Rewrite", SWITCH) for name in self._rewrites()]
        builds = any(provider.startswith("tensorrt") for provider in sites[0].options)
        self.layout = Layout((*rewrites, *sites), tuple(knobs), builds_engines=builds)
        self.layout = evolve(self.layout, presets=tuple(self._presets()))

    def _rewrites(self) -> list[str]:
        options, found = self._request.options, []
        kinds = {node.op_type for node in storage.read(self._model.files[0]).graph.all_nodes()}
        if any(map(QUANTIZED.search, kinds)):
            self._skipped["int8 and fusion"] = "the model is quantized already"
            return []
        if options.int8 == "auto" and not self._request.calibration:
            self._skipped["int8"] = "there is no data to measure its loss on"
        elif options.int8 != "off":
            usable = {"dynamic", "static"} if self._request.calibration else {"dynamic"}
            if any(usable.intersection(layer.options) for layer in self._backend.layers):
                found.append("int8")
            else:
                self._skipped["int8"] = "no layer has an integer kernel that works with the data given"
        if options.fusion != "off" and "MatMul" in kinds and self._backend.can_fuse:
            found.append("fusion")
        elif options.fusion != "off":
            self._skipped["fusion"] = "the model has no transformer pattern to fuse"
        return found

    def _presets(self) -> list[Recipe]:
        """The likeliest recipes, and those that changing one setting at a time would miss."""
        options = {site.name: site.options for site in self.layout.sites}
        pairs = thread_shares(options, self._request.threads)
        rewritten = {site.name: "on" for site in self.layout.sites if site.kind == "Rewrite"}
        presets = [
            *(rewritten | pair for pair in pairs or [{}]),
            *pairs,
            *({"provider": name} for name in options["provider"][1:]),  # each does its own fusing
            *({"intra_threads": count} for count in options["intra_threads"][1:2] if not pairs),
        ]
        complete = dict.fromkeys(self.layout.complete(Recipe(choices)) for choices in presets)
        # With none, a study would start from the last value of every setting at once.
        single = [Recipe({name: values[1]}) for name, values in options.items() if values[1:]]
        return [recipe for recipe in complete if self.layout.changed(recipe)] or single[:1]

    def _for_layers(self, gpu: str | None = None) -> SpaceRequest:
        request = for_quantizing(self._request)
        if gpu:
            (work := request.work / gpu).mkdir(exist_ok=True)
            request = evolve(request, target=gpu, work=work, model_key=lambda: None)
        return request

    @cached_property
    def _backend(self) -> OrtBackend:
        return OrtBackend(self._model, self._for_layers(), self._options)

    def _open_quantization(self, gpu: str | None) -> QuantizationSpace:
        """Opens a quantization space on a backend of its own, since it rescales the float graph."""
        request = self._for_layers(gpu)
        return QuantizationSpace(
            (GpuBackend if gpu else OrtBackend)(self._model, request, self._options), request
        )

    def _variant(self, recipe: Recipe) -> Path:
        int8, fusion = (recipe.choices.get(name, "off") for name in ("int8", "fusion"))
        settings = self._settings(recipe)
        # TensorRT has a form of int8 of its own, in which the rest is float16.
        is_narrow = settings.provider.endswith("-fp16") or (settings.gpu, int8) == ("tensorrt", "on")
        gpu = settings.gpu if is_narrow else None
        folder = self._request.work / f"int8-{int8}-fusion-{fusion}{f'-{gpu}' if gpu else ''}"
        if not folder.exists():
            shutil.rmtree(partial := self._request.work / "partial", ignore_errors=True)
            partial.mkdir()
            if int8 == "on" or gpu:
                layout = (space := self._quantization(gpu)).layout
                preset = layout.presets[0 if int8 == "on" else -1]
                if int8 == "on" and set(preset.choices.values()).isdisjoint(("static", "dynamic")):
                    raise LpcoreError(
                        f"The provider {settings.provider} has no int8 that works with the data given."
                    )
                knobs = {knob.name: fusion for knob in layout.knobs if knob.name == "fusion"}
                space.build(layout.complete(preset.with_knobs(knobs)), partial)
            elif fusion == "on" or self._needs_rewriting:
                self._backend.write(Plan({}, {"fusion": fusion}), partial)
            else:
                self._model.save(partial)
            partial.rename(folder)
        return folder

    @cached_property
    def _needs_rewriting(self) -> bool:
        """Whether the model as it is has versions or operators that the result must not have."""
        dialect = Dialect.of(self._request.runtime, standard=self._options.standard_ops)
        return dialect.fit(storage.read(self._model.files[0]))

    def _settings(self, recipe: Recipe) -> Settings:
        chosen = recipe.choices
        # ONNX Runtime would round the biases to int32, which TensorRT refuses.
        is_raw = chosen["provider"].startswith("tensorrt") and chosen.get("int8") == "on"
        return Settings(
            provider=chosen["provider"],
            intra_threads=int(chosen["intra_threads"]),
            inter_threads=int(recipe.knobs["inter_threads"]) if chosen["execution"] == "parallel" else 1,
            execution=chosen["execution"],
            optimization="disable" if is_raw else chosen["optimization"],
            spinning=chosen["spinning"] == "on",
            environment={
                name: chosen[name] for name in VARIABLES if chosen.get(name, menu.UNSET) != menu.UNSET
            },
            workers=int(chosen.get("workers", 1)),
            batch=int(chosen.get("batch", 1)),
        )

    def build(self, recipe: Recipe, folder: Path) -> Path:
        settings, path = self._settings(recipe), folder / storage.MODEL
        for file in self._variant(recipe).iterdir():
            try:  # most candidates share one model, and the runtime refuses external data that is linked
                (os.link if file.name == storage.MODEL else shutil.copyfile)(file, folder / file.name)
            except OSError:
                shutil.copyfile(file, folder / file.name)
        if settings.provider != "cpu" and not self._share_of_provider(recipe):
            raise LpcoreError(
                f"The provider {settings.provider} took none of the graph, and left it to the CPU."
            )
        write_settings(settings, file_beside(path))
        path.with_suffix(".runtime.py").write_text(settings.snippet(path.name, self._request.device))
        return path

    def _share_of_provider(self, recipe: Recipe) -> float:
        request, settings = self._request, self._settings(recipe)
        is_here, files = request.call is call_here, storage.files_of(self._variant(recipe) / storage.MODEL)
        config = settings.config(request.runtime, files if is_here else ())
        options = settings.options(request.runtime, config) if is_here else None
        return profiling.share_of_provider(files, config, request, options)[0]

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        settings = self._settings(recipe)
        snippet = settings.snippet(storage.MODEL, self._request.device)
        return description(self.layout, recipe, settings, snippet, self._skipped) | {
            "fusion": recipe.choices.get("fusion") == "on",
            "provider_share": 1.0 if settings.provider == "cpu" else self._share_of_provider(recipe),
        }
