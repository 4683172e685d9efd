"""iLiT's helpers for data, and any framework's loader as lpcore takes it."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import InputError
from lpcore_compat import options
from lpcore_compat.data import datasets
from lpcore_compat.ilit import layout, sources
from lpcore_compat.schema import checked

COLLATING = {
    "pytorch": ("torch.utils.data", "default_collate"),
    "mxnet": ("mxnet.gluon.data.dataloader", "default_batchify_fn"),
}


def samples_of(source: sources.Source) -> datasets.Samples:
    path = Path(source.path)
    if source.reader == "dummy":
        arrays = datasets.dummy_arrays(options.Dummy(**source.options))
        return datasets.Samples(len(arrays), lambda number: (arrays[number], None))
    if source.reader == "ilit-styles":
        return datasets.style_pairs(path, options.Styles(**source.options))
    if source.reader == "ilit-records":
        return datasets.record_images(path, options.Records(**source.options))
    return datasets.folder_images(path, options.Images(**source.options))


def dataset(framework: str, kind: str, arguments: dict[str, Any]) -> datasets.Samples:
    """One of iLiT's data sets.

    A `transform` takes and returns a whole sample, but for the folders, where it takes the image.
    """
    transform = arguments.pop("transform", None) or (lambda sample: sample)
    loader = checked({"dataset": {kind: arguments}}, layout.LOADER, "dataset()")
    if not (source := sources.source(loader, framework, 0)):
        raise InputError(
            f"{kind} is not built in. Make it with its own library, and give that to dataloader()."
        )
    samples = samples_of(source)

    def read(number: int) -> Any:
        inputs, label = samples[number]
        if kind == "dummy":
            sample = transform(inputs if len(inputs) > 1 else inputs[0])
            return (sample, 0) if arguments.get("label") else sample
        if kind in sources.FOLDERS:
            return transform(_native_image(inputs.astype(np.uint8), framework)), label or 0
        return transform((inputs, label or 0))

    return datasets.Samples(len(samples), read)


def _native_image(image: Any, framework: str) -> Any:
    if framework == "mxnet":
        return importlib.import_module("mxnet").nd.array(image, dtype="uint8")
    return importlib.import_module("PIL.Image").fromarray(image) if framework == "pytorch" else image


def stacked(samples: list[Any]) -> Any:
    first = samples[0]
    if isinstance(first, Mapping):
        return {key: stacked([sample[key] for sample in samples]) for key in first}
    if isinstance(first, tuple | list) and not isinstance(next(iter(first), 0), int | float):
        return tuple(stacked(list(parts)) for parts in zip(*samples, strict=True))
    return None if first is None else np.stack(samples)


def collating(framework: str) -> Callable[[list[Any]], Any]:
    """The framework's function that makes a batch of samples, since a script's own code expects its tensors."""
    if framework not in COLLATING:
        return stacked
    module, name = COLLATING[framework]
    return getattr(importlib.import_module(module), name)  # type: ignore[no-any-return]


@frozen
class DataLoader:
    dataset: Any
    batch_size: int
    collate_fn: Callable[[list[Any]], Any] = stacked
    discards_last: bool = False
    sampler: Iterable[int] | None = None
    batch_sampler: Iterable[Iterable[int]] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is not None:
            yield from (self.collate_fn([self.dataset[n] for n in batch]) for batch in self.batch_sampler)
            return
        is_indexed = hasattr(self.dataset, "__len__") and not hasattr(self.dataset, "__iter__")
        numbers = range(len(self.dataset)) if self.sampler is None and is_indexed else self.sampler
        samples = iter(self.dataset) if numbers is None else (self.dataset[number] for number in numbers)
        while chunk := list(itertools.islice(samples, self.batch_size)):
            if len(chunk) == self.batch_size or not self.discards_last:
                yield self.collate_fn(chunk)

    def __len__(self) -> int:
        counted: Any = next(
            part for part in (self.batch_sampler, self.sampler, self.dataset) if part is not None
        )
        whole, rest = divmod(len(counted), 1 if self.batch_sampler is not None else self.batch_size)
        return whole + bool(rest and not self.discards_last)


def as_numpy(value: Any) -> Any:
    """A batch in NumPy with its nesting kept, less the None that a dict of inputs may hold."""
    if isinstance(value, Mapping):
        return {key: as_numpy(item) for key, item in value.items() if item is not None}
    if isinstance(value, tuple | list) and value and not isinstance(value[0], int | float | str):
        return [as_numpy(item) for item in value]
    if hasattr(value, "asnumpy"):
        return value.asnumpy()
    return None if value is None else np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def pairs(loader: Any, *, labelled: bool = True) -> Iterator[tuple[Any, Any]]:
    """Each batch as `(inputs, labels)` in NumPy. A calibration loader's labels can be anything, and are dropped."""
    if hasattr(loader, "reset"):  # MXNet's iterators go on from where they stood
        loader.reset()
    try:
        for batch in loader:
            if hasattr(batch, "provide_data"):
                real = slice(-batch.pad if batch.pad else None)
                inputs, labels = (
                    [part[real] for part in batch.data],
                    batch.label[0][real] if batch.label else None,
                )
            elif isinstance(batch, tuple | list) and len(batch) == 2:
                inputs, labels = batch
            else:
                inputs, labels = batch, None
            inputs = as_numpy(inputs)
            is_lone = isinstance(inputs, list) and len(inputs) == 1
            yield inputs[0] if is_lone else inputs, as_numpy(labels) if labelled else None
    finally:
        if hasattr(loader, "reset"):
            loader.reset()


def sample_count(inputs: Any) -> int:
    while isinstance(inputs, Mapping | list):
        inputs = next(iter(inputs.values() if isinstance(inputs, Mapping) else inputs))
    return len(np.atleast_1d(inputs))


def first_samples(loader: Any, count: int) -> Iterator[tuple[Any, None]]:
    """A loader's first whole batches, until they hold `count` samples."""
    for inputs, _ in pairs(loader, labelled=False):
        yield inputs, None
        if (count := count - sample_count(inputs)) <= 0:
            return
