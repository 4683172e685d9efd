"""Turns images into the batches that one model takes."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from lpcore import Array, Arrays, Batch, Dataset, InputError, ReadRequest, TensorSpec
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import chunks, padded
from lpcore_tasks.images.choosing import preparer_for, processor_source
from lpcore_tasks.images.decoding import Cache, Decoded, Picture
from lpcore_tasks.images.geometry import Placement, Size
from lpcore_tasks.images.preprocessing import Preparer, Preprocessing
from lpcore_tasks.options import ImageOptions

Annotate = Callable[[Preparer, Size], tuple[Array | None, Arrays]]
"""Gives an image's labels and extras, once its upright width and height are known."""


class Item(NamedTuple):
    picture: Picture
    annotate: Annotate = lambda _preparer, _size: (None, {})


def image_dataset(
    items: Iterable[Item], request: ReadRequest, options: ImageOptions, metric: str | None = None
) -> Dataset:
    """The items as batches for the model.

    Batches carry `placement`: each image's size, then its scale and shift into the input, in x and y. With a
    processor of transformers it has to be measured, so only batches with boxes carry it.
    """
    spec = _image_input(request)
    preparer, cache = preparer_for(spec, request.model_path, options), Cache(options.cache_mb)

    def batch(chunk: list[tuple[Item, Decoded]]) -> Batch:
        images = [image for _, image in chunk]
        inputs = {
            other.name: np.stack([_pixel_mask(other, image) for image in images])
            for other in request.inputs
            if other.name != spec.name
        }
        inputs[spec.name] = preparer.tensor(np.stack([image.pixels for image in images]), spec.dtype)
        labels, extras = zip(*(item.annotate(preparer, image.original) for item, image in chunk), strict=True)
        stacked = {name: _stacked([each[name] for each in extras]) for name in extras[0]}
        if "boxes" in stacked or isinstance(preparer, Preprocessing):
            stacked["placement"] = np.array([_flat(preparer.place(image.original)) for image in images])
        return Batch(inputs, None if labels[0] is None else _stacked(list(labels)), extras=stacked)

    def batches() -> Iterator[Batch]:
        decoded = ((item, cache.load(item.picture, preparer)) for item in items)
        try:
            yield from map(batch, chunks(decoded, request.batch_size, lambda pair: pair[1].pixels.shape))
        finally:
            cache.trim()

    return Dataset(batches(), metric, hub.lent(processor_source(options), "processor"))


def _stacked(arrays: list[Array]) -> Array:
    return padded(arrays, 0) if arrays[0].ndim else np.stack(arrays)


def _flat(placement: Placement) -> list[float]:
    return [*placement.original, *np.divide(placement.size, placement.original), *placement.corner]


def _image_input(request: ReadRequest) -> TensorSpec:
    images = [spec for spec in request.inputs if "mask" not in spec.name]
    if len(images) != 1 or images[0].dtype == "str" or len(images[0].shape or "nchw") != 4:
        raise InputError(
            f"Images need a model with one input of four axes, not {specs.describe_inputs(request)}. "
            "Check that this is the data for this model, or prepare it with --data FILE.py:FUNCTION."
        )
    return specs.assumed(images[0], "float32", (None, 3, None, None))


def _pixel_mask(spec: TensorSpec, image: Decoded) -> Array:
    """DETR's mask of the pixels that are not padding, at the size that the model fixes, if any."""
    real = np.ones(image.pixels.shape[:2], bool) if image.real is None else image.real
    height, width = (specs.fixed(spec, axis) or real.shape[axis - 1] for axis in (1, 2))
    resized = Image.fromarray(real).resize((width, height), Image.Resampling.NEAREST)
    return np.asarray(resized).astype(specs.assumed(spec, "int64").dtype)
