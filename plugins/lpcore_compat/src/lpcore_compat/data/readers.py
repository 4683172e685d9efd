"""The data sets as lpcore's readers."""

import itertools
import logging
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Array, Batch, Dataset, InputError, ReadRequest, TensorSpec
from lpcore_compat import options
from lpcore_compat.data import datasets
from lpcore_compat.schema import nearest

log = logging.getLogger("lpcore")

MADE_UP = "The inputs are made up, so ranges and losses that are measured on them say little about real ones."


def _batches(
    samples: Iterable[tuple[Sequence[Array], Any]], specs: Sequence[TensorSpec], request: ReadRequest
) -> Dataset:
    def batches() -> Iterator[Batch]:
        for _, alike in itertools.groupby(samples, lambda sample: [array.shape for array in sample[0]]):
            while chunk := list(itertools.islice(alike, request.batch_size)):
                inputs, labels = zip(*chunk, strict=True)
                if request.needs_labels and 0 < labels.count(None) < len(labels):
                    raise InputError("Some images have labels and some do not.")
                stacked = zip(specs, map(np.stack, zip(*inputs, strict=True)), strict=False)
                is_labelled = request.needs_labels and labels[0] is not None
                yield Batch(
                    {s.name: _typed(array, s) for s, array in stacked},
                    np.array(labels) if is_labelled else None,
                )

    return Dataset(batches())


def _typed(array: Array, spec: TensorSpec) -> Array:
    """The array, rounded for an integer input.

    Resizing leaves fractions, which a model that takes bytes cannot hold.
    """
    return np.rint(array) if "int" in spec.dtype and array.dtype.kind == "f" else array


def _mode(request: ReadRequest) -> str:
    shape = request.inputs[0].shape or ()
    return "L" if len(shape) == 4 and 3 not in (shape[1], shape[3]) and 1 in (shape[1], shape[3]) else "RGB"


def _images(samples: datasets.Samples, request: ReadRequest) -> Dataset:
    return _batches((([image], label) for image, label in samples), request.inputs, request)


@frozen
class Folder:
    chosen: options.Images

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        return _images(datasets.folder_images(path, self.chosen, _mode(request)), request)


@frozen
class Records:
    chosen: options.Records

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        return _images(datasets.record_images(path, self.chosen, _mode(request)), request)


@frozen
class Styles:
    chosen: options.Styles

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        content_first = sorted(request.inputs, key=lambda spec: "style" in spec.name.lower())
        return _batches(datasets.style_pairs(path, self.chosen), content_first, request)


@frozen
class Dummy:
    chosen: options.Dummy

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        if path.exists():
            raise InputError(f"The settings ask for made-up data in place of {path}. Name its --reader.")
        log.warning(MADE_UP)
        by_name = {spec.name: spec for spec in request.inputs}
        for name in (name for name in self.chosen.names if name not in by_name):
            raise InputError(f"The model has no input {name!r}. {nearest(name, by_name)}")
        # iLiT's files list a shape for the labels after those of the inputs.
        specs = [by_name[name] for name in self.chosen.names] or request.inputs
        types = ["float32" if spec.dtype in ("any", "str") else spec.dtype for spec in specs]
        items = datasets.dummy_arrays(self.chosen, types)
        if self.chosen.batches is None:
            return _batches(((arrays, None) for arrays in items), specs, request)
        return Dataset(Batch({s.name: a for s, a in zip(specs, arrays, strict=False)}) for arrays in items)


@frozen
class Sample:
    chosen: options.Sample

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        path = Path(self.chosen.file or path)
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file).items())
        except (ValueError, EOFError, AttributeError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is no .npz file of plain arrays. Write it with numpy.savez.") from error
        return Dataset([Batch(self._named(arrays, request.inputs))])

    def _named(self, arrays: Mapping[str, Array], specs: Sequence[TensorSpec]) -> dict[str, Array]:
        """The arrays under the names of the model's inputs. TensorFlow's `x:0` is the input `x`."""
        short = {name.removesuffix(":0"): array for name, array in arrays.items()}
        wanted = [name.removesuffix(":0") for name in self.chosen.names or [spec.name for spec in specs]]
        if len(wanted) != len(specs) or not short.keys() >= set(wanted):
            return short
        return {spec.name: short[name] for spec, name in zip(specs, wanted, strict=True)}
