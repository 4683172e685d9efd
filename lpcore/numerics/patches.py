"""The rows that a convolution multiplies its filters by."""

import itertools
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Array


@frozen
class Window:
    """How a convolution moves over its input. Each field has an entry for each spatial axis."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[int, int], ...]


def sample_patches(images: Array, window: Window, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` distinct patches of [samples, channels, ...] images, as [patches, channels · kernel]."""
    if any(map(any, window.pads)):
        images = np.pad(images, [(0, 0), (0, 0), *window.pads])
    spans = [
        (size - 1) * dilation + 1 for size, dilation in zip(window.kernel, window.dilations, strict=True)
    ]
    if any(span > length for span, length in zip(spans, images.shape[2:], strict=True)):
        return np.zeros((0, images.shape[1] * int(np.prod(window.kernel))), images.dtype)
    axes: Any = tuple(range(2, images.ndim))  # some of NumPy's stubs allow only one
    views = np.lib.stride_tricks.sliding_window_view(images, spans, axis=axes)
    steps = [slice(None, None, step) for step in (*window.strides, *window.dilations)]
    views = np.moveaxis(views[:, :, *steps], 1, len(spans) + 1)  # [samples, *positions, channels, *kernel]
    places = views.shape[: len(spans) + 1]
    total = int(np.prod(places))
    picks = np.sort(rng.choice(total, count, replace=False)) if count < total else np.arange(total)
    patches: Array = views[np.unravel_index(picks, places)].reshape(len(picks), -1)
    return patches


def mean_patch(image: Array, window: Window) -> Array:
    """The mean of all patches of one [channels, ...] image, as [channels · kernel]."""
    padded = np.pad(image, [(0, 0), *window.pads])
    means = []
    for tap in itertools.product(*map(range, window.kernel)):
        moves = zip(tap, window.kernel, window.dilations, window.strides, padded.shape[1:], strict=True)
        places = (slice(at * gap, end - (size - 1 - at) * gap, step) for at, size, gap, step, end in moves)
        means.append(padded[:, *places].reshape(len(image), -1).mean(axis=1))
    return np.stack(means, axis=1).ravel()
