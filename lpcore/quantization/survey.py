"""A first look at a few samples: how much work each layer does, and how to balance its channels."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from lpcore import Array, Batch, SpaceRequest
from lpcore.numerics.balance import ChannelStats, Consumer, balancing_scales
from lpcore.quantization.options import QuantizationOptions
from lpcore.quantization.shim import INTEGER_OPTIONS, ChannelGroup, Layer, Quantizable, Rescalable
from lpcore.quantization.store import Store

SURVEY_SAMPLES = 20
# Around depthwise convolutions, channels differ enough for bold scales, which take more samples to test.
THOROUGH_SAMPLES = 100
SLIGHTLY_NEGATIVE = 0.1  # of the peak, as after hard-swish or SiLU
WORTH_TIME = 0.02  # noise, as a share of a layer's output energy
COMPENSATION_GAIN = 1.7  # compensated rounding is worth about this many times the levels

Offers = Mapping[str, Sequence[str]]


@frozen
class Survey:
    sizes: Mapping[str, float]
    """The mean number of values in each tensor, for one batch."""
    smoothing: Mapping[str, Array]
    """Scales for the input of some layers."""


class _Channels:
    """Running statistics for each channel of one tensor."""

    def __init__(self, axis: int) -> None:
        self._axis, self._count, self._smallest = axis, 0, 0.0
        self._peaks: list[Array] = []
        self._squares = np.zeros(())

    def add(self, tensor: Array) -> None:
        if tensor.size:
            shape = (len(tensor), tensor.shape[1], -1) if self._axis == 1 else (-1, tensor.shape[-1], 1)
            values = tensor.reshape(shape)
            smallest = values.min(axis=2)
            self._smallest = min(self._smallest, float(smallest.min()))
            self._peaks.append(np.maximum(values.max(axis=2), -smallest))
            if self._axis != 1:  # whose rows are tokens, and not samples
                self._peaks = [np.concatenate(self._peaks).max(axis=0, keepdims=True)]
            self._squares = self._squares + np.einsum("ncp,ncp->c", values, values)
            self._count += values.shape[0] * values.shape[2]

    @property
    def stats(self) -> ChannelStats | None:
        if not self._count:
            return None
        peaks = np.concatenate(self._peaks)
        is_signed = bool(-self._smallest > SLIGHTLY_NEGATIVE * peaks.max())
        return ChannelStats(peaks, self._squares / self._count, is_signed, self._count)


def _axis(layer: Layer) -> int:
    return 1 if layer.window else -1


def _groups(
    backend: Quantizable, offers: Offers, options: QuantizationOptions
) -> tuple[list[ChannelGroup], ...]:
    """The groups to equalize, and those to smooth: layers that read one tensor, and so share its scales."""
    equalized = []
    if options.equalize and isinstance(backend, Rescalable):
        equalized = [
            g for g in backend.channel_groups() if any("static" in offers[name] for name in g.consumers)
        ]
    taken = {name for group in equalized for name in group.consumers}
    users = Counter(key for layer in backend.layers for key in layer.weights)
    readers = defaultdict(list)
    for layer in backend.layers:
        is_free = layer.name not in taken and all(users[key] == 1 for key in layer.weights)
        if options.smooth and layer.can_smooth and is_free and set(offers[layer.name]) & set(INTEGER_OPTIONS):
            readers[str(layer.input)].append(layer.name)
    return equalized, [ChannelGroup(tensor, tuple(names), ()) for tensor, names in readers.items()]


def first_samples(batches: Sequence[Batch], samples: int) -> Sequence[Batch]:
    return batches[: math.ceil(samples / batches[0].size)]


def _measure(backend: Quantizable, offers: Offers, request: SpaceRequest, store: Store) -> None:
    layers = {layer.name: layer for layer in backend.layers}
    # Weights that were trained for their grid would be moved off it.
    balances = request.calibration and request.approach != "qat"
    equalized, smoothed = _groups(backend, offers, request.options) if balances else ([], [])
    channels: dict[tuple[str, int], _Channels] = {}
    for group in (*equalized, *smoothed):
        places = [
            *((str(layers[n].input), _axis(layers[n])) for n in group.consumers),
            *((t, 1) for t in group.others),
        ]
        channels |= {place: _Channels(place[1]) for place in places}
    sized = [[layer.input, *layer.fed_by.values()] for layer in layers.values()]
    tensors = sorted(
        {tensor for tensor in itertools.chain(*sized) if tensor} | {tensor for tensor, _ in channels}
    )

    readers = (layers[name] for group in (*equalized, *smoothed) for name in group.consumers)
    is_uneven = any(layer.window and len(backend.weight(layer.weights[0])) > 1 for layer in readers)
    count = THOROUGH_SAMPLES if is_uneven else SURVEY_SAMPLES
    batches = first_samples(request.calibration, count) if channels else request.samples[:1]
    sizes: dict[str, float] = defaultdict(float)
    for number, (batch, traced) in enumerate(backend.trace(batches, tensors)):
        request.progress("Surveying", number, len(batches))
        for name, tensor in traced.items():
            sizes[name] += tensor.size / len(batches)
        with np.errstate(over="ignore", invalid="ignore"):
            for (name, axis), running in channels.items():
                running.add(traced[name] if axis == 1 else batch.unpadded(traced[name]))

    levels = 2 ** (backend.integer_weight_bits - 1) * (COMPENSATION_GAIN if request.options.compensate else 1)

    def scales(group: ChannelGroup) -> Array | None:
        members = [layers[name] for name in group.consumers]
        stats = [channels[str(layer.input), _axis(layer)].stats for layer in members]
        others = [channels[tensor, 1].stats for tensor in group.others]
        if None in (*stats, *others):
            return None
        consumers = [
            Consumer.of(backend.weight(m.weights[0]), s) for m, s in zip(members, stats, strict=True) if s
        ]
        return balancing_scales(
            consumers,
            [s for s in others if s],
            levels,
            per_channel=request.options.granularity != "per_tensor",
            least_gain=WORTH_TIME if group.costs_time else 0.0,
        )

    store["equalizing"] = {g.name: found for g in equalized if (found := scales(g)) is not None}
    store["smoothing"] = {n: found for g in smoothed if (found := scales(g)) is not None for n in g.consumers}
    store["sizes"] = sizes


def survey(backend: Quantizable, offers: Offers, request: SpaceRequest, store: Store) -> Survey:
    """Surveys the model, and equalizes the backend's float model, which must come before calibration."""
    if not all(key in store for key in ("sizes", "equalizing", "smoothing")):
        _measure(backend, offers, request, store)
    if isinstance(backend, Rescalable):
        backend.rescale(store["equalizing"])
    return Survey({name: float(size) for name, size in store["sizes"].items()}, store["smoothing"])
