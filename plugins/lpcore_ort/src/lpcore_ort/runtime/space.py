"""A recipe of settings becomes the model, or its fused or INT8 form, with a file of settings beside it."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
from attrs import evolve

from lpcore import InputError, Layout, LpcoreError, Model, Recipe, Runtime, Site, SpaceRequest
from lpcore.quantization import Plan, QuantizationOptions, QuantizationSpace
from lpcore.serving import thread_shares, write_settings
from lpcore_ort import Options, storage
from lpcore_ort.backend import OrtBackend
from lpcore_ort.runtime import menu
from lpcore_ort.runtime.settings import PROVIDERS, VARIABLES, Settings, file_beside
from lpcore_ort.session import open_session, session_options

SWITCH = ("off", "on")
QUANTIZED = re.compile("[qQ]uantize|Integer|QLinear|QGemm|QAttention|NBits")


class RuntimeSpace:
    def __init__(self, model: Model, request: SpaceRequest) -> None:
        if request.overrides:
            raise InputError(
                "`sites` are for layers. Limit runtime settings with --set runtime.OPTION=VALUES."
            )
        self._model, self._request = model, request
        sites, knobs, self._skipped = menu.settings(model, request)
        rewrites = [Site(name, "Rewrite", SWITCH) for name in self._rewrites()]
        self.layout = Layout((*rewrites, *sites), tuple(knobs))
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

    def _for_layers(self) -> SpaceRequest:
        request = evolve(self._request, kind="quantization", resources=frozenset({"seconds"}))
        return evolve(request, options=QuantizationOptions())

    @cached_property
    def _backend(self) -> OrtBackend:
        return OrtBackend(self._model, self._for_layers(), Options())

    @cached_property
    def _quantization(self) -> QuantizationSpace:
        # With a backend of its own, since it rescales the float graph.
        return QuantizationSpace(OrtBackend(self._model, self._for_layers(), Options()), self._for_layers())

    def _variant(self, recipe: Recipe) -> Path:
        int8, fusion = (recipe.choices.get(name, "off") for name in ("int8", "fusion"))
        folder = self._request.work / f"int8-{int8}-fusion-{fusion}"
        if not folder.exists():
            shutil.rmtree(partial := self._request.work / "partial", ignore_errors=True)
            partial.mkdir()
            if int8 == "on":
                layout = self._quantization.layout
                knobs = {"fusion": fusion} if self._backend.can_fuse else {}
                self._quantization.build(layout.complete(layout.presets[0].with_knobs(knobs)), partial)
            elif fusion == "on":
                self._backend.write(Plan({}, {"fusion": fusion}), partial)
            else:
                self._model.save(partial)
            partial.rename(folder)
        return folder

    def _settings(self, recipe: Recipe) -> Settings:
        chosen = recipe.choices
        return Settings(
            provider=chosen["provider"],
            intra_threads=int(chosen["intra_threads"]),
            inter_threads=int(recipe.knobs["inter_threads"]) if chosen["execution"] == "parallel" else 1,
            execution=chosen["execution"],
            optimization=chosen["optimization"],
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
        path.with_suffix(".runtime.py").write_text(settings.snippet(path.name))
        return path

    def _share_of_provider(self, recipe: Recipe) -> float:
        """Of the run time. The runtime says nothing when a provider takes no operator."""
        settings, options = self._settings(recipe), session_options(Runtime(self._request.threads))
        settings.apply(options)
        options.enable_profiling, options.profile_file_prefix = True, str(self._request.work / "provider")
        session = open_session(self._variant(recipe) / storage.MODEL, options, settings.providers)
        session.run(None, self._request.samples[0].inputs)
        profile, times = Path(session.end_profiling()), Counter[str]()
        for event in json.loads(profile.read_text(encoding="utf-8", errors="replace"), strict=False):
            if provider := event.get("args", {}).get("provider"):
                times[provider] += event["dur"] + 1
        profile.unlink()
        return times[PROVIDERS[settings.provider]] / (times.total() or 1)

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        settings = self._settings(recipe)
        return {
            "settings": attrs.asdict(settings),
            "changed": {name: recipe.choices[name] for name in self.layout.changed(recipe)},
            "int8": recipe.choices.get("int8") == "on",
            "fusion": recipe.choices.get("fusion") == "on",
            "provider_share": 1.0 if settings.provider == "cpu" else self._share_of_provider(recipe),
            "snippet": settings.snippet(storage.MODEL),
            "skipped": self._skipped,
        }
