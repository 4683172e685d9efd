"""A backend with no framework: a linear model whose sites add real error to its weights, at stated costs.

This module is also the plugin that provides the `toy` adaptor and timer, and the `toy-time` objective.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from attrs import Factory, evolve, field, frozen

import lpcore
from lpcore import (
    Array,
    Arrays,
    Batch,
    Candidate,
    Coverage,
    Estimate,
    InputError,
    Knob,
    Layout,
    Model,
    Recipe,
    Resource,
    Result,
    Runtime,
    Site,
    SiteCost,
    Space,
    SpaceRequest,
    TensorSpec,
    Timing,
    hookimpl,
    require_inputs,
)
from lpcore.config.values import plain, typed

FEATURES, CLASSES = 16, 8
BYTES_PER_COST = 1000
OPTIONS = {
    "quantization": {"float": (0.0, 1.0, 1.0), "int8": (1.0, 0.4, 0.25)},
    "pruning": {
        "keep": (0.0, 1.0, 1.0),
        "25%": (0.05, 0.75, 0.75),
        "50%": (0.3, 0.5, 0.5),
        "75%": (1.0, 0.25, 0.25),
    },
    "runtime": {"default": (0.0, 1.0, 1.0), "tuned": (0.0, 0.8, 1.0), "extreme": (0.0, 0.6, 1.0)},
}
CALIBRATIONS = {"minmax": 1.0, "percentile": 0.5, "entropy": 2.0}  # what each does to the damage


@frozen(kw_only=True)
class Toy:
    """A model to search on, whose sites are `site0`, `site1` and so on. Damage is in lost `fidelity`."""

    kind: Literal["quantization", "pruning", "runtime"] = "quantization"
    """Quantization has a `calibration` knob. Runtime has neither site costs nor tensors."""
    sites: int = 6
    options: Mapping[str, tuple[float, float, float]] = field(
        default=Factory(lambda toy: OPTIONS[toy.kind], takes_self=True)
    )
    """Mildest first, each with its share of a site's damage, time and size."""
    costs: tuple[float, ...] = field(default=Factory(lambda toy: (1.0,) * toy.sites, takes_self=True))
    """Milliseconds for each site as it is, and as many kilobytes."""
    damage: float = 0.002
    """Of all sites together, the fragile ones aside."""
    fragile: tuple[int, ...] = ()
    fragility: float = 0.05
    """The damage of each fragile site."""
    slower: tuple[int, ...] = ()
    slowdown: float = 2.0
    """The time of each `slower` site under its strongest option, as a share of its cost."""
    broken: tuple[int, ...] = ()
    """Sites whose strongest option fails to build."""
    handover: float = 0.0
    """Milliseconds added between neighbours whose options differ."""
    damages: Mapping[str, tuple[float, ...]] = field(factory=dict)
    """For an option, each site's damage, in place of what the fields above give."""
    times: Mapping[str, tuple[float, ...]] = field(factory=dict)
    """For an option, each site's time as a share of its cost, likewise."""
    lacks: Mapping[str, tuple[int, ...]] = field(factory=dict)
    """For an option, the sites that are not offered it."""
    presets: tuple[str, ...] = ()
    """For each of these options, a preset that takes it wherever it can, and elsewhere the strongest."""
    noise: float = 0.0
    """The deviation of the logarithm of each site's time in a profile."""
    rewritten: float | None = None
    """With this, the space rewrites the model exactly, and a site's mildest option takes this share of its time."""
    covered: bool = False
    """The space says what a recipe leaves as it is."""
    knows_damage: bool = False
    """The space states each site's damage with its costs."""
    fixed_batch: int | None = None
    seed: int = 0

    def data(self, samples: int = 64, *, labels: bool = False, seed: int = 0) -> dict[str, Array]:
        """Inputs, and if asked for, the original model's answers as labels."""
        x = np.random.default_rng([self.seed, seed, 1]).standard_normal((samples, FEATURES), np.float32)
        return {"x": x} | ({"labels": ToyModel(self).native(x).argmax(-1)} if labels else {})

    def save(self, folder: Path) -> Path:
        return ToyModel(self).save(folder)

    def tune(self, out: Path, *, plugins: Iterable[object] = (), **settings: Any) -> Result:
        """Searches the space of its `kind` in this process, by default on its stated costs, so nothing is timed."""
        defaults: dict[str, Any] = {"batch_size": self.fixed_batch or 32, "objective": "toy-time"}
        settings = {"data": self.data(), **defaults, **settings}
        if settings["objective"] == "toy-time":
            settings.setdefault("timer", "toy")
        data = settings["data"]
        is_bare = isinstance(data, np.ndarray) or (isinstance(data, Mapping) and data.keys() == {"x"})
        if is_bare and "eval_fn" not in settings:
            settings.setdefault("metric", "fidelity")
        return lpcore.optimize(
            self.kind, self, out=out, plugins=[sys.modules[__name__], *plugins], **settings
        )


class ToyModel:
    def __init__(self, toy: Toy, recipe: Recipe | None = None, path: Path | None = None) -> None:
        self.toy, self.recipe, self.calls = toy, recipe or Recipe({}), 0
        self.files = [path] if path else []
        self.inputs = [TensorSpec("x", "float32", (toy.fixed_batch or "batch", FEATURES))]
        self.outputs = [TensorSpec("scores", "float32", (toy.fixed_batch or "batch", CLASSES))]
        mildest = next(iter(toy.options))
        self.chosen = {name: self.recipe.choices.get(name, mildest) for name in _site_names(toy)}

    @cached_property
    def damages(self) -> list[float]:
        """Of each site, before calibration."""
        toy = self.toy
        full = [toy.fragility if n in toy.fragile else toy.damage / toy.sites for n in range(toy.sites)]
        shares = [toy.options[option][0] for option in self.chosen.values()]
        stated = [toy.damages.get(option) for option in self.chosen.values()]
        return [each[n] if each else full[n] * shares[n] for n, each in enumerate(stated)]

    @cached_property
    def parts(self) -> Array:
        """The original weights, and then the error that each site adds to them."""
        parts = np.random.default_rng(self.toy.seed).standard_normal((self.toy.sites + 1, FEATURES, CLASSES))
        damage = np.array(self.damages) * CALIBRATIONS[self.recipe.knobs.get("calibration", "minmax")]
        scales = np.sqrt([1, *damage])[:, None, None] / np.linalg.norm(parts, axis=1, keepdims=True)
        return np.asarray(parts * scales, np.float32)

    @cached_property
    def _weights(self) -> Array:
        return np.asarray(self.parts.sum(0))

    def native(self, x: Array) -> Array:
        self.calls += 1
        if self.toy.fixed_batch not in (None, len(x)):
            raise ValueError(f"the model takes batches of {self.toy.fixed_batch}, not {len(x)}")
        return np.asarray(x @ self._weights)

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        return {"scores": self.native(inputs["x"])}

    def costs(self) -> dict[str, SiteCost]:
        toy, names, strongest = self.toy, list(self.chosen), list(self.toy.options)[-1]
        costs = {}
        for n, (name, option) in enumerate(self.chosen.items()):
            _, time, size = toy.options[option]
            time = toy.times[option][n] if option in toy.times else time
            ms = toy.costs[n] * (toy.slowdown if n in toy.slower and option == strongest else time)
            if self.recipe.choices and option == next(iter(toy.options)):
                ms *= toy.rewritten or 1
            handover = {names[n - 1]: toy.handover / 1000} if n and toy.handover else {}
            cost = SiteCost(BYTES_PER_COST * toy.costs[n] * size, 1e6 * ms, ms / 1000, handover)
            costs[name] = evolve(cost, damage=self.damages[n]) if toy.knows_damage else cost
        return costs

    @property
    def milliseconds(self) -> float:
        return 1000 * sum(
            cost.seconds + sum(s for o, s in cost.handover.items() if self.chosen[o] != self.chosen[name])
            for name, cost in self.costs().items()
        )

    def save(self, folder: Path) -> Path:
        filling = " " * round(sum(cost.bytes for cost in self.costs().values()))
        (path := folder / "model.toy").write_text(json.dumps(plain([self.toy, self.recipe])) + filling)
        return path


def _site_names(toy: Toy) -> list[str]:
    return [f"site{number}" for number in range(toy.sites)]


class BareSpace:
    def __init__(self, toy: Toy, request: SpaceRequest) -> None:
        self.toy, sites = toy, []
        for number, name in enumerate(_site_names(toy)):
            allowed: Sequence[str] = [o for o in toy.options if number not in toy.lacks.get(o, ())]
            for override in request.overrides:
                allowed = (override.matches(name, "Toy") and override.options) or allowed
            options = tuple(option for option in toy.options if option in allowed)
            sites.append(Site(name, "Toy", options, forced=next(iter(toy.options)) not in options))
        knob = Knob("calibration", tuple(CALIBRATIONS), applies_to=tuple(toy.options)[1:])
        knobs = (knob,) if toy.kind == "quantization" else ()
        presets = (
            Recipe({s.name: o if o in s.options else s.options[-1] for s in sites}) for o in toy.presets
        )
        facts = {"rewrites": toy.rewritten is not None, "knows_damage": toy.knows_damage}
        self.layout = Layout(tuple(sites), knobs, tuple(presets), **facts)

    def build(self, recipe: Recipe, folder: Path) -> Path:
        for number in self.toy.broken:
            if recipe.choices[f"site{number}"] == list(self.toy.options)[-1]:
                raise RuntimeError(f"site{number} has no kernel for its strongest option")
        return ToyModel(self.toy, recipe).save(folder)


class ToySpace(BareSpace):
    def costs(self, recipe: Recipe, *, timed: bool) -> Mapping[str, SiteCost]:
        costs = ToyModel(self.toy, recipe).costs()
        errors = np.random.default_rng([self.toy.seed, int(recipe.key, 16)]).normal(
            0, self.toy.noise, len(costs)
        )
        pairs = zip(costs.items(), np.exp(errors).tolist(), strict=True)
        return {name: evolve(cost, seconds=cost.seconds * error) for (name, cost), error in pairs}

    def tensors(self, recipe: Recipe, batch: Batch) -> Arrays:
        parts = ToyModel(self.toy, recipe).parts
        return dict(zip(_site_names(self.toy), batch.inputs["x"] @ (parts[0] + parts[1:]), strict=True))


class CoveredSpace(ToySpace):
    def coverage(self, recipe: Recipe) -> Coverage:
        costs, changed = dict(zip(recipe.choices, self.toy.costs, strict=True)), self.layout.changed(recipe)
        share = sum(costs[name] for name in changed) / sum(costs.values())
        return Coverage(
            share, share, {name: "the search chose that" for name in costs if name not in changed}
        )


class ToyAdaptor:
    def load(self, source: Any, runtime: Runtime) -> Model:
        if isinstance(source, Toy):
            return ToyModel(source)
        try:
            toy, recipe = typed(json.loads(Path(source).read_bytes()), tuple[Toy, Recipe], "model")
        except (OSError, ValueError) as error:
            raise InputError(f"{source} is not a toy model: {error}") from error
        return ToyModel(toy, recipe, Path(source))

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        assert isinstance(model, ToyModel)
        space = BareSpace if model.toy.kind == "runtime" else CoveredSpace if model.toy.covered else ToySpace
        return space(model.toy, request)


class ToyTime:
    unit = "ms"
    higher_is_better = False
    resource: Resource = "seconds"

    def measure(self, candidate: Candidate) -> Estimate:
        assert isinstance(candidate.model, ToyModel)
        return Estimate.exact(candidate.model.milliseconds)


@frozen
class ToyTimer:
    request: lpcore.TimerRequest

    def compare(self, models: Sequence[ToyModel], *, final: bool, to_beat: float) -> list[Timing]:
        times = [model.milliseconds for model in models]
        return [Timing(ms, Estimate.exact(times[0] / ms), (ms,)) for ms in times]


@hookimpl
def lpcore_adaptors() -> list[lpcore.AdaptorDescriptor]:
    return [
        lpcore.AdaptorDescriptor(
            "toy",
            "A linear model, for tests.",
            ToyAdaptor,
            accepts=lambda source: isinstance(source, Toy) or getattr(source, "suffix", "") == ".toy",
            spaces=dict.fromkeys(OPTIONS),
            targets=("portable", "host", "integer-only"),
            approaches=("auto", "static"),
        )
    ]


@hookimpl
def lpcore_objectives() -> list[lpcore.Descriptor]:
    return [lpcore.Descriptor("toy-time", "The time that a toy model states.", ToyTime)]


@hookimpl
def lpcore_timers() -> list[lpcore.TimerDescriptor]:
    return [lpcore.TimerDescriptor("toy", "Gives the time that a toy model states.", ToyTimer)]
