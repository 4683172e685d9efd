"""Turns a recipe into a plan of integers and scales, which the backend writes."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from lpcore import (
    GPU_TARGETS,
    Arrays,
    Batch,
    Coverage,
    InputError,
    Layout,
    Model,
    Recipe,
    Site,
    SiteCost,
    SpaceRequest,
)
from lpcore.cache.keys import key_of
from lpcore.data import raw
from lpcore.data.spool import entries
from lpcore.numerics import Grid, WeightFormat
from lpcore.quantization import drift, evidence, menu
from lpcore.quantization.calibration import Activation, Calibration, is_rounded
from lpcore.quantization.rounding import Rounder, Rounding, fitting_bias
from lpcore.quantization.shim import (
    CAST_OPTIONS,
    INTEGER_OPTIONS,
    ChecksKernels,
    DumpsTensors,
    Layer,
    LayerPlan,
    OpensPlans,
    Plan,
    Quantizable,
    Rescalable,
    Rewrites,
)
from lpcore.quantization.store import Store
from lpcore.quantization.survey import Offers, survey

INT4_BLOCK = 32
BYTES_PER_WEIGHT = {"float": 4, "float16": 2, "bfloat16": 2, "half": 2, "int4": 0.5 + 2 / INT4_BLOCK}
BYTES_PER_SITE = 150  # about what the operators and names of a quantized site add to a file
CALL_VALUES = 8000  # converting a tensor takes as long as this many more values, however small it is
FEWEST_BINS = 4
DECODES = "it decodes the model's answer, which it would round, and does next to no work"
NO_KERNEL = "the runtime found no integer kernel for it"


def _hurried(request: SpaceRequest) -> SpaceRequest:
    """The request for models of the same speed and size, whose accuracy gets no care."""
    repairs = dict.fromkeys(
        ("compensate", "correct_bias", "correct_drift", "clip_weights", "equalize"), False
    )
    (work := request.work / "sketch").mkdir(exist_ok=True)
    return evolve(
        request, work=work, calibration=request.calibration[:1], options=evolve(request.options, **repairs)
    )


def _lasting_key(backend: Quantizable, offers: Offers, shapes: object, request: SpaceRequest) -> str | None:
    """A hash of all that statistics and rounded weights depend on. The limits are no part of that."""
    if request.sketch or (model := request.model_key()) is None:
        return None
    # Which tensors are traced decides what a runtime fuses, and so the last bits of them all.
    traced = [(sorted(set(INTEGER_OPTIONS) & set(own)), is_rounded(own)) for own in offers.values()]
    groups = backend.channel_groups() if isinstance(backend, Rescalable) else ()
    batches = request.samples[:1], request.calibration
    data = [raw.digest(entries(evolve(batch, labels=None))) for batch in itertools.chain(*batches)]
    chosen = request.options, request.approach == "qat", request.seed, backend.integer_weight_bits
    return key_of(model, backend.layers, shapes, traced, groups, data, chosen)


class QuantizationSpace:
    """The quantization space over a backend's shim.

    Opening it surveys and calibrates the model, or finds that done under `request.work`.
    """

    def __init__(self, backend: Quantizable, request: SpaceRequest) -> None:
        self._backend, self._request = backend, (request := _hurried(request) if request.sketch else request)
        self._layers = {layer.name: layer for layer in backend.layers}
        self._users = Counter(key for layer in backend.layers for key in layer.weights)
        self._shapes = {key: backend.weight(key).shape for key in self._users}
        if not self._users:
            raise menu.nothing_to_quantize(backend.skipped)
        offers = menu.offers(backend, request)

        store = self._store = Store(request.work, _lasting_key(backend, offers, self._shapes, request))
        self._survey = survey(backend, offers, request, store)
        self._calibration = Calibration(backend, offers, self._survey.smoothing, request, store)
        self._rounder = Rounder(backend, self._calibration, self._survey.smoothing, request, store)

        convolutions = (layer for layer in backend.layers if layer.window and "static" in offers[layer.name])
        # It takes a pass over some samples for each model, so it is kept for the networks that it helps.
        self._corrects_drift = (
            request.options.correct_drift
            and request.approach != "qat"
            and any(map(self._calibration.is_lopsided, convolutions))
        )
        self._profile = functools.cache(self._profiled)

        self._left_out = {name: reason for name, (_, reason) in backend.skipped.items()}
        sites = []
        for layer in backend.layers:
            options, reason = offers[layer.name], "it has no form that serves this approach and goal"
            if any(
                override.options and override.matches(layer.name, layer.kind)
                for override in request.overrides
            ):
                reason = "an override keeps it there"
            if "static" in options and not self._calibration.has_ranges(layer):
                options = tuple(option for option in options if option != "static") or ("float",)
                reason = "calibration saw no values, or infinite ones such as a mask's"
            sites.append(Site(layer.name, layer.kind, options, forced=options[0] != "float"))
            if options == ("float",):
                self._left_out[sites.pop().name] = reason
        if request.target == menu.INTEGER_ONLY and self._left_out:
            raise menu.not_integer({n: (self._layers[n].kind, why) for n, why in self._left_out.items()})
        if not sites:
            reasons = "; ".join(sorted(set(self._left_out.values())))
            raise InputError(f"No layer is left to quantize ({reasons}). Try another --approach.")
        macs = {name: self._macs(layer) for name, layer in self._layers.items()}
        presets = menu.presets(sites, self._layers, macs, request)
        self._decoding = [site.name for site in sites if not site.forced and self._decodes(site.name)]
        presets = tuple(preset.with_choices(dict.fromkeys(self._decoding, "float")) for preset in presets)
        rewrites = isinstance(backend, Rewrites) and backend.rewrites
        knobs, builds = (*menu.knobs(request), *backend.knobs), request.target == "tensorrt"
        self.layout = Layout(tuple(sites), knobs, presets, rewrites, builds_engines=builds)
        if isinstance(backend, DumpsTensors):
            self.tensors = self._tensors  # so that the space is Inspectable just when its backend is

    def build(self, recipe: Recipe, folder: Path) -> Path:
        return self._backend.write(self._corrected_plan(recipe), folder)

    def preview(self, recipe: Recipe) -> Model | None:
        """The recipe's model if it is mostly float, as where a few sites are probed.

        It shares those weights on disk.
        """
        changed = sum(self._weight_count(self._layers[name]) for name in self.layout.changed(recipe))
        is_mostly_float = changed < sum(map(math.prod, self._shapes.values())) / 2
        if is_mostly_float and isinstance(self._backend, OpensPlans):
            return self._backend.opened(self._corrected_plan(recipe))
        return None

    def _corrected_plan(self, recipe: Recipe) -> Plan:
        plan = self._plan(recipe)
        if self._corrects_drift:
            return drift.corrected(self._backend, plan, self._layers, self._request.calibration)
        return plan

    def _tensors(self, recipe: Recipe, batch: Batch) -> Arrays:
        assert isinstance(self._backend, DumpsTensors)
        outputs = self._backend.layer_outputs(self._plan(recipe), batch)
        return {name: output for name, output in outputs.items() if name in recipe.choices}

    def costs(self, recipe: Recipe, *, timed: bool) -> Mapping[str, SiteCost]:
        macs = {name: self._counted(self._layers[name], option) for name, option in recipe.choices.items()}
        seconds, total = self._profile(recipe) if timed else ({}, 0.0)
        seconds = seconds or {name: total * own / (sum(macs.values()) or 1) for name, own in macs.items()}
        per_value = self._backend.conversion_seconds() if timed else 0.0
        costs = {}
        for name, option in recipe.choices.items():
            layer = self._layers[name]
            size = self._weight_count(layer) * BYTES_PER_WEIGHT.get(option, 1)
            if option != "float":
                size += BYTES_PER_SITE + 4 * sum(math.prod(self._shapes[key][:2]) for key in layer.weights)
            links = {earlier: tensor for earlier, tensor in layer.fed_by.items() if earlier in recipe.choices}
            costs[name] = SiteCost(
                bytes=size,
                macs=macs[name],
                seconds=seconds.get(name, 0.0),
                handover={
                    earlier: (self._survey.sizes[tensor] + CALL_VALUES) * per_value
                    for earlier, tensor in links.items()
                },
            )
        return costs

    def coverage(self, recipe: Recipe) -> Coverage:
        refused = {}
        if isinstance(self._backend, ChecksKernels):
            refused = dict.fromkeys(self._backend.float_kernels(self._plan(recipe)), NO_KERNEL)
        converted = [name for name in self.layout.changed(recipe) if name not in refused]
        seconds, total = self._mildest_profile(recipe)
        counts = {name: self._weight_count(layer) for name, layer in self._layers.items()}
        searched = {name: "the search chose that" for name in recipe.choices if name not in converted}
        searched |= {name: DECODES for name in self._decoding if name in searched}
        return Coverage(
            weight_share=sum(counts[name] for name in converted)
            / (sum(counts.values()) + self._backend.skipped_weights),
            time_share=sum(seconds.get(name, 0.0) for name in converted) / total
            if seconds and total
            else None,
            unconverted=searched | refused | self._left_out,
        )

    def illustrate(self, recipe: Recipe) -> Mapping[str, Any]:
        seconds, _ = self._mildest_profile(recipe)
        options, cases = evidence.judged_options(self.layout, self.layout.complete(recipe)), {}
        grids = self._grids([self._layers[n] for n, option in options.items() if option == "static"], recipe)
        for name, option in options.items():
            layer = self._layers[name]
            own = {key: grids[key] for key in self._calibration.activations(layer) if option == "static"}
            roundings = self._roundings(layer, option, recipe)
            cases[name] = evidence.Case(option, roundings, own, seconds.get(name, 0.0), self._macs(layer))
        return evidence.figures(cases, self._backend, self._survey.smoothing, self._store)

    def _decodes(self, name: str) -> bool:
        """Whether a layer only counts off a distribution's bins, as a detector does to find a box's edge."""
        weights = self._layers[name].weights
        if (
            len(weights) != 1
            or self._shapes[weights[0]][:2] != (1, 1)
            or self._shapes[weights[0]][2] < FEWEST_BINS
        ):
            return False
        steps = np.diff(self._backend.weight(weights[0]).ravel())
        return bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-2, atol=0))

    def _weight_count(self, layer: Layer) -> float:
        return sum(math.prod(self._shapes[key]) / self._users[key] for key in layer.weights)

    def _macs(self, layer: Layer) -> float:
        if layer.is_table or not layer.weights:
            return 0.0
        if layer.input is None:  # at least once
            return float(sum(math.prod(self._shapes[key]) for key in layer.weights))
        outputs = self._shapes[layer.weights[0]][1]
        taps = math.prod(layer.window.kernel) / math.prod(layer.window.strides) if layer.window else 1
        return float(self._survey.sizes[layer.input] * outputs * taps)

    def _counted(self, layer: Layer, option: str) -> float:
        """The multiply-adds, of which a narrower type does more at once."""
        at_once = dict.fromkeys(INTEGER_OPTIONS, 4 if "half" in layer.options else 2) | {"half": 2}
        at_once["bfloat16"] = 2 if self._request.target in GPU_TARGETS else 1
        return self._macs(layer) / at_once.get(option, 1)

    def _overridden(self, layer: Layer) -> dict[str, str]:
        matching = (o for o in self._request.overrides if o.matches(layer.name, layer.kind))
        return {name: value for override in matching for name, value in override.knobs.items()}

    def _mildest_profile(self, recipe: Recipe) -> tuple[Mapping[str, float], float]:
        return self._profile(self.layout.complete(self.layout.mildest.with_knobs(recipe.knobs)))

    def _profiled(self, recipe: Recipe) -> tuple[Mapping[str, float], float]:
        plan = self._plan(recipe)
        self._request.progress("Profiling", 0, 0)
        by_size = sorted(self._request.samples, key=lambda b: sum(array.size for array in b.inputs.values()))
        return self._backend.profile(plan, by_size[len(by_size) // 2].inputs)

    def _plan(self, recipe: Recipe) -> Plan:
        chosen = {name: option for name, option in recipe.choices.items() if option != "float"}
        roundings = {
            name: self._roundings(self._layers[name], option, recipe) for name, option in chosen.items()
        }
        self._rounder.prepare(rounding for each in roundings.values() for rounding in each)
        grids = self._grids(
            [self._layers[name] for name, option in chosen.items() if option == "static"], recipe
        )
        plans = {
            n: self._layer_plan(self._layers[n], option, roundings[n], grids) for n, option in chosen.items()
        }
        return Plan(plans, recipe.knobs)

    def _roundings(self, layer: Layer, option: str, recipe: Recipe) -> list[Rounding]:
        if option in CAST_OPTIONS:
            return []
        knobs, is_integer = {**recipe.knobs, **self._overridden(layer)}, option in INTEGER_OPTIONS
        per_channel, symmetric = knobs["granularity"] == "per_channel", knobs["weight_scheme"] == "symmetric"
        if option == "int4":
            form = WeightFormat(4, symmetric=symmetric, block=INT4_BLOCK)
        elif is_integer:
            symmetric |= layer.symmetric_weights or (per_channel and not layer.channel_zero_points)
            form = WeightFormat(self._backend.integer_weight_bits, per_channel, symmetric)
        else:
            form = WeightFormat(8, per_channel, symmetric)
        smoothed_for = layer.name if is_integer and layer.name in self._survey.smoothing else None
        corrects_bias = self._request.options.correct_bias and layer.takes_bias
        return [
            Rounding(key, form, smoothed_for, corrects_bias and self._users[key] == 1)
            for key in layer.weights
        ]

    def _grids(self, layers: list[Layer], recipe: Recipe) -> dict[Activation, Grid]:
        """Each activation's grid. Layers that touch one tensor share it, so an override at either holds for both."""
        knobs: dict[Activation, dict[str, str]] = {}
        for layer in layers:
            for key in self._calibration.activations(layer):
                whole = {"calibration": "minmax"} if key.tensor in layer.unclipped else {}
                knobs.setdefault(key, {**recipe.knobs, **whole}).update(self._overridden(layer))
                knobs[key] |= {"activation_scheme": "symmetric"} if key.tensor in layer.symmetric else {}
        return {
            key: self._calibration.grid(
                key, values["calibration"], values["activation_scheme"] == "symmetric"
            )
            for key, values in knobs.items()
        }

    def _layer_plan(
        self, layer: Layer, option: str, roundings: list[Rounding], grids: Mapping[Activation, Grid]
    ) -> LayerPlan:
        own_grids = (
            tuple(grids[key] for key in self._calibration.activations(layer)) if option == "static" else ()
        )
        if not roundings:
            return LayerPlan(option, grids=own_grids)
        weights, corrections = zip(*map(self._rounder.rounded, roundings), strict=True)
        bias = self._backend.bias(layer.name)
        if roundings[0].corrects_bias and corrections[0].any():
            bias = corrections[0] if bias is None else bias + corrections[0]
        if own_grids and layer.integer_bias and bias is not None:
            weights = (fitting_bias(weights[0], bias, float(own_grids[0].scale)),)
        scales = self._survey.smoothing[layer.name] if roundings[0].smoothed_for else None
        return LayerPlan(option, weights, own_grids, bias, scales)
