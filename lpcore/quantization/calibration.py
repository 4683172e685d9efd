"""A histogram for each activation, and moments for each weight: in one pass over the data, if they fit in memory."""

import functools
import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np
from attrs import frozen

from lpcore import Array, Arrays, Batch, SpaceRequest
from lpcore.measure.residents import return_memory
from lpcore.numerics import Grid, Histogram, Moments, Window, calibrate
from lpcore.numerics.histogram import BINS, thinned
from lpcore.numerics.moments import BUFFERED_ROWS, MAX_BLOCK
from lpcore.numerics.patches import sample_patches
from lpcore.quantization.parallel import numeric_pool
from lpcore.quantization.shim import CAST_OPTIONS, Layer, Quantizable
from lpcore.quantization.store import Store
from lpcore.quantization.survey import Offers

ROWS_PER_INPUT = 4  # rows sampled for a layer's moments, for each input of a block
FEWEST_ROWS = 3000
LOPSIDED = 0.2
LEAST_ROOM, ROOM_PER_WEIGHT = 2**28, 0.5  # bytes to work in: always, and for each byte of the weights


@frozen(order=True)
class Activation:
    """A tensor as a quantizer sees it."""

    tensor: str
    smoothed: bool = False


@frozen
class _Source:
    """Where a weight's input rows come from: a place for each layer that uses the weight."""

    places: tuple[tuple[str, Window | None], ...]
    groups: int
    inputs: int


def _rng(request: SpaceRequest, key: object) -> np.random.Generator:
    # A stream of its own, so that what is sampled does not depend on which other layers are calibrated.
    return np.random.default_rng([request.seed, zlib.crc32(repr(key).encode())])


class _HistogramCollector:
    memory = 8 * BINS

    def __init__(self, key: Activation, layer: Layer, scales: Array | None, request: SpaceRequest) -> None:
        self.key, self._rng, self._histogram = key, _rng(request, key), Histogram()
        self._is_image = layer.window is not None
        spread = [1] * len(layer.window.kernel) if layer.window else []
        self._scales = None if scales is None else scales.reshape(-1, *spread)

    def add(self, batch: Batch, traced: Arrays) -> None:
        tensor = traced[self.key.tensor]
        if tensor.ndim == 3 and not self._is_image:
            tensor = batch.unpadded(tensor)
        if tensor.size:
            values = (tensor if self._scales is None else tensor / self._scales).ravel()
            sample = values[thinned(values.size, self._rng)]
            self._histogram.add(sample, float(values.min()), float(values.max()))

    def result(self) -> dict[str, Array]:
        return attrs.asdict(self._histogram)


class _MomentsCollector:
    def __init__(self, key: _Source, request: SpaceRequest) -> None:
        self.key, self._rng, self._moments = key, _rng(request, key), Moments()
        wanted = max(FEWEST_ROWS, ROWS_PER_INPUT * min(key.inputs, MAX_BLOCK))
        self._quota = math.ceil(wanted / len(request.calibration) / len(key.places))
        self.memory = 4 * key.groups * key.inputs * (min(key.inputs, MAX_BLOCK) + BUFFERED_ROWS)

    def add(self, batch: Batch, traced: Arrays) -> None:
        for tensor, window in self.key.places:
            if not traced[tensor].size:
                continue
            if window:
                rows = sample_patches(traced[tensor], window, self._quota, self._rng)
            else:
                rows = batch.unpadded(traced[tensor]).reshape(-1, self.key.inputs)
                count = min(len(rows), 2 * self._quota)  # more, since short sentences leave quotas unused
                rows = rows[np.sort(self._rng.choice(len(rows), count, replace=False))]
            self._moments.add(rows.reshape(len(rows), self.key.groups, self.key.inputs).swapaxes(0, 1))

    def result(self) -> dict[str, Array]:
        self._moments.flush()
        moments, self._moments = self._moments, Moments()
        return {"count": np.array(moments.count), "sums": moments.sums, "products": moments.products}


_Collector: TypeAlias = _HistogramCollector | _MomentsCollector


def room_for(weights: int) -> float:
    """The bytes that the work on so many float32 weights may take."""
    return LEAST_ROOM + ROOM_PER_WEIGHT * 4 * weights


def _in_groups(collectors: list[_Collector], room: float) -> list[list[_Collector]]:
    """Divides the collectors into groups, each of which takes a pass over the data and at most `room` bytes."""
    groups: list[list[_Collector]] = []
    held = math.inf
    for collector in collectors:
        if (held := held + collector.memory) > room:
            groups.append([])
            held = collector.memory
        groups[-1].append(collector)
    return groups


def is_rounded(options: Sequence[str]) -> bool:
    return bool(set(options) - {"float", *CAST_OPTIONS})


class Calibration:
    def __init__(
        self,
        backend: Quantizable,
        offers: Offers,
        smoothing: Mapping[str, Array],
        request: SpaceRequest,
        store: Store,
    ) -> None:
        self._store, self._smoothing = store, smoothing
        repairs = request.options.compensate or request.options.correct_bias or request.options.clip_weights
        self._sources = _sources(backend, offers) if request.calibration and repairs else {}
        static = [layer for layer in backend.layers if "static" in offers[layer.name]]
        scales = {
            key: (layer, smoothing.get(layer.name) if key.smoothed else None)
            for layer in static
            for key in self.activations(layer)
        }
        sources = list(dict.fromkeys(self._sources.values()))
        tensors = sorted({t for source in sources for t, _ in source.places} | {key.tensor for key in scales})
        collectors: list[_Collector] = [
            *(_HistogramCollector(key, *scales[key], request) for key in scales if key not in store),
            *(_MomentsCollector(source, request) for source in sources if source not in store),
        ]
        room = room_for(sum(backend.weight(key).size for key in self._sources))
        for group in _in_groups(collectors, room):
            _collect(backend, group, tensors, request, store)
            return_memory()
        self._histograms = {key: stored_histogram(store[key]) for key in scales}
        self.grid = functools.cache(self._grid)

    def activations(self, layer: Layer) -> list[Activation]:
        """What the layer's `quantized` tensors are, once its input is smoothed."""
        plain = [Activation(tensor) for tensor in layer.quantized]
        return [Activation(str(layer.input), True), *plain[1:]] if layer.name in self._smoothing else plain

    def has_ranges(self, layer: Layer) -> bool:
        return all(self._histograms[key].usable for key in self.activations(layer))

    def is_lopsided(self, layer: Layer) -> bool:
        """Whether its input has negative values, and those would get only a few of a grid's steps."""
        histogram = self._histograms[self.activations(layer)[0]]
        return 0 < -histogram.smallest < LOPSIDED * histogram.largest

    def _grid(self, key: Activation, method: str, symmetric: bool) -> Grid:
        return calibrate(self._histograms[key], method, symmetric=symmetric)

    def moments(self, weight: str) -> Moments | None:
        if weight not in self._sources:
            return None
        stored = self._store[self._sources[weight]]
        moments = Moments(int(stored["count"]), stored["sums"], stored["products"])
        return moments if moments.usable else None


def stored_histogram(stored: Mapping[str, Array]) -> Histogram:
    return Histogram(stored["counts"], *(float(stored[name]) for name in ("reach", "smallest", "largest")))


def _sources(backend: Quantizable, offers: Offers) -> dict[str, _Source]:
    users: dict[str, list[Layer]] = defaultdict(list)
    for layer in backend.layers:
        for key in layer.weights:
            users[key].append(layer)
    sources = {}
    for key, layers in users.items():
        if any(is_rounded(offers[layer.name]) for layer in layers) and all(layer.input for layer in layers):
            groups, _, inputs = backend.weight(key).shape
            sources[key] = _Source(
                tuple((str(layer.input), layer.window) for layer in layers), groups, inputs
            )
    return sources


def _collect(
    backend: Quantizable,
    collectors: list[_Collector],
    tensors: list[str],
    request: SpaceRequest,
    store: Store,
) -> None:
    def feed(share: list[_Collector], batch: Batch, traced: Arrays) -> None:
        for collector in share:
            collector.add(batch, traced)

    def keep(collector: _Collector) -> None:
        store[collector.key] = collector.result()

    shares = [collectors[start :: 4 * request.cores] for start in range(4 * request.cores)]
    with numeric_pool(request.cores) as pool:
        for number, (batch, traced) in enumerate(backend.trace(request.calibration, tensors)):
            request.progress("Calibrating", number, len(request.calibration))
            list(pool.map(functools.partial(feed, batch=batch, traced=traced), shares))
        for number, _ in enumerate(pool.map(keep, collectors)):
            request.progress("Saving statistics", number, len(collectors))
