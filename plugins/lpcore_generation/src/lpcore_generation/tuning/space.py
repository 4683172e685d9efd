"""Turns a format for each site into a folder that generates."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from attrs import evolve

from lpcore import Coverage, InputError, Layout, Recipe, Site, SiteCost, SpaceRequest
from lpcore.quantization import Store, numeric_pool, return_memory
from lpcore_generation import formats
from lpcore_generation.decoding import ENCODER_MASK
from lpcore_generation.formats import FLOAT, INT8, Rounded
from lpcore_generation.graphs import reading, rewriting, writing
from lpcore_generation.graphs.network import PRODUCT, site_of
from lpcore_generation.graphs.walking import Route, Walk
from lpcore_generation.model import COUNT, Generator, Text
from lpcore_generation.tuning import damage, genai, rounding, samples, survey, timing
from lpcore_generation.tuning.moments import Moments

DAMAGE = (
    "Damage is the KL divergence of the next token's probabilities that a site causes when it alone is rounded, "
    "measured on a few samples. A site that stayed in float has the damage that it would do."
)


class BlockSpace:
    """The formats that a model's weights can take.

    Opening it rounds each weight in each format, or finds that done under `request.work`.
    """

    def __init__(self, model: Generator, request: SpaceRequest) -> None:
        self._model, self._request, self._options = model, request, request.options
        if not request.calibration:
            raise InputError("Tuning a model that generates takes text or recordings. Give --data.")
        self._store = Store(request.work)
        self._network = network = reading.read(model)
        if not network.weights:
            raise InputError(
                "The model has no float weights to quantize. Give the model that it was made from."
            )
        if self._options.fuse and model.engine.has_onnxruntime_kernels:
            self._network = rewriting.fused(network, model, model.answers(request.samples[0].inputs)[0])
        self._tables, self._products = network.tables(), network.products()
        self.layout = self._layout().within(request.overrides)
        self._offers = {site.name: [o for o in site.options if o != FLOAT] for site in self.layout.sites}
        self._pace = functools.cache(self._timed)
        if not request.sketch and "rounded" not in self._store:
            self._round_all()

    def _layout(self) -> Layout:
        sites, can_range = [], self._model.engine.has_onnxruntime_kernels
        for name, weight in self._network.weights.items():
            options = formats.offered(weight.shape[1], dynamic=can_range and name not in self._tables)
            sites += [Site(name, "MatMul" if name in self._products else "Gather", options)] * (
                len(options) > 1
            )
        presets = (
            Recipe({site.name: next(o for o in (option, INT8, FLOAT) if o in site.options) for site in sites})
            for option in (formats.DYNAMIC, formats.INT4, INT8)
        )
        return Layout(tuple(sites), (), tuple(dict.fromkeys(presets)), knows_damage=True)

    @functools.cached_property
    def _texts(self) -> samples.Texts:
        if "texts" not in self._store:
            self._store["texts"] = samples.packed(
                samples.texts(self._model, self._request.calibration, self._request.progress)
            )
        return samples.divided(samples.unpacked(self._store["texts"]))

    @contextmanager
    def _walking(self, texts: Sequence[Text], *, to_the_end: bool = False) -> Iterator[Walk]:
        self._model.unload()
        return_memory()
        network = self._network
        route = Route(
            [m for m in (network.encoder, network.first) if m], network.first.graph.outputs[: int(to_the_end)]
        )
        with numeric_pool(self._request.cores) as pool:
            yield Walk(route, [route.start(samples.feeds(self._model, text)) for text in texts], pool.map)

    def _round(self, site: str, moments: Moments | None, option: str) -> None:
        # Scales that suit the head would leave too few steps to some columns of the table that it is too.
        is_plain = site in self._tables and option != INT8
        options = evolve(self._options, smooth=False) if is_plain else self._options
        rounded = rounding.rounded(self._network.weights[site].matrix(), option, moments, options)
        self._store[site, option] = {
            name: array for name, array in attrs.asdict(rounded).items() if array is not None
        }

    def _round_all(self) -> None:
        with self._walking(self._texts.fitted) as walk:
            tables = ((site, None) for site in self._tables - self._products)
            for number, (site, moments) in enumerate(
                itertools.chain(tables, survey.float_moments(self._network, walk))
            ):
                self._request.progress("Rounding weights", number, len(self._network.weights))
                list(walk.each(functools.partial(self._round, site, moments), self._offers.get(site, ())))
        self._store["rounded"] = {}

    def _rounded(self, site: str, option: str) -> Rounded:
        if self._request.sketch:
            return rounding.rounded(
                self._network.weights[site].matrix(), option, None, evolve(self._options, clip_weights=False)
            )
        return Rounded(**self._store[site, option])

    def build(self, recipe: Recipe, folder: Path) -> Path:
        path = self._written(recipe, folder)
        return_memory()
        return path

    def _written(self, recipe: Recipe, folder: Path) -> Path:
        rounded = {
            site: self._rounded(site, option) for site, option in recipe.choices.items() if option != FLOAT
        }
        path = writing.write(self._network, rounded, folder)
        if self._model.engine.has_onnxruntime_kernels:
            genai.write_config(self._model, self._network, folder)
        return path

    @functools.cached_property
    def _damage(self) -> dict[str, dict[str, float]]:
        if "damage" not in self._store:
            texts, offers = (
                self._texts.probed,
                {site: options for site, options in self._offers.items() if options},
            )
            with self._walking(texts, to_the_end=True) as walk:
                found = dict(
                    damage.measured(
                        self._network,
                        walk,
                        [t.start for t in texts],
                        offers,
                        self._rounded,
                        self._request.progress,
                    )
                )
            self._store["damage"] = {site: np.array(list(own.values())) for site, own in found.items()}
        return {
            site: dict(zip(self._offers[site], own.tolist(), strict=True))
            for site, own in self._store["damage"].items()
        }

    @functools.cached_property
    def _work(self) -> dict[str, tuple[float, float]]:
        """For each site, in one request: the steps that read it for one token, and the tokens that it takes at once."""
        network, model, texts = self._network, self._model, self._texts.all
        steps = float(np.mean([len(text.tokens) - 1 - text.start for text in texts]))
        prompt = float(np.mean([text.start + 1 for text in texts]))
        if not self._request.samples[0].inputs[COUNT].max():
            steps, prompt = (
                model.options.decode_tokens,
                min(model.options.prompt_tokens, len(texts[0].tokens)),
            )
        source = (
            float(np.mean([model.encoded(t.context)[ENCODER_MASK].size for t in texts[:4]]))
            if model.encoder
            else 0
        )
        stepwise = {
            site_of(node) for node in (network.later or network.first).graph if node.op_type == PRODUCT
        }
        own = (steps + prompt, 0.0) if model.encoder else (steps, prompt)
        return {site: own if site in stepwise else (0.0, source) for site in self._products}

    def _timed(self, option: str, inputs: int) -> timing.Pace:
        weights = sum(math.prod(self._network.weights[site].shape) for site in self._products)
        self._request.progress("Timing kernels", 0, 0)
        return timing.pace(
            option, inputs, weights, self._model.engine, self._model.runtime, self._request.work
        )

    def _seconds(self, site: str, option: str) -> float:
        if site not in self._products:
            return 0.0
        (steps, rows), shape = self._work[site], self._network.weights[site].shape
        pace = self._pace(option, shape[1])
        return math.prod(shape) * (steps * pace.step + max(rows * pace.row, pace.step if rows else 0))

    def _macs(self, site: str) -> float:
        return math.prod(self._network.weights[site].shape) * sum(self._work.get(site, ()))

    def costs(self, recipe: Recipe, *, timed: bool) -> Mapping[str, SiteCost]:
        return {
            site: SiteCost(
                bytes=formats.stored_bytes(option, *self._network.weights[site].shape),
                macs=self._macs(site) / (1 if option == FLOAT else 2),
                seconds=self._seconds(site, option) if timed else 0.0,
                damage=0.0 if option == FLOAT else self._damage[site][option],
            )
            for site, option in recipe.choices.items()
        }

    def coverage(self, recipe: Recipe) -> Coverage:
        counts = {site: math.prod(weight.shape) for site, weight in self._network.weights.items()}
        changed = self.layout.changed(recipe)
        left = {
            site: "the search chose that" if site in recipe.choices else "its rows cannot be cut into blocks"
            for site in counts
            if site not in changed
        }
        return Coverage(sum(map(counts.__getitem__, changed)) / sum(counts.values()), None, left)

    def illustrate(self, recipe: Recipe) -> Mapping[str, Any]:
        sites = {}
        for site, option in recipe.choices.items():
            if judged := option if option != FLOAT else next(iter(self._offers[site]), None):
                figures = {"damage": self._damage[site][judged], "seconds": 0.0, "macs": self._macs(site)}
                sites[site] = {"judged_as": judged} | figures
        return {"sites": sites, "damage_is": DAMAGE}
