"""Opens a SOURCE: a path that a reader knows, FILE.py:FUNCTION, or a Python object."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lpcore import usercode
from lpcore.config import options
from lpcore.config.resolve import READER_ALONE
from lpcore.config.settings import Settings, flag
from lpcore.contracts import Batch, Dataset, ReadRequest
from lpcore.data.binding import bind
from lpcore.errors import InputError
from lpcore.registry import Registry


def open_source(role: str, settings: Settings, request: ReadRequest, registry: Registry) -> Dataset:
    """The batches of the setting `role`, each checked against the model as it passes."""
    source = getattr(settings, role)
    is_text = isinstance(source, str | os.PathLike)
    name = f"{flag(role)} {os.fspath(source)}" if is_text else role
    if is_text and not usercode.split_reference(source):
        dataset = _read(role, name, settings, request, registry)
    else:
        reader = options.create(registry.find("reader", "numpy"), options.for_source(role, settings.set)[1])
        dataset = Dataset(_from_python(source, name, reader, request))
    return Dataset(_checked(dataset.batches, name, request, settings.label_shift), dataset.metric)


def _reader(path: Path, name: str, wished: str | None, registry: Registry) -> Any:
    if not path.exists():
        if alone := READER_ALONE.fullmatch(path.name):
            return registry.find("reader", alone[1])
        raise InputError(f"{name}: there is no such file or folder.")
    if path.suffix == ".py":
        raise InputError(f"{name}: name the function too, as in {path}:batches.")
    readers = registry.accepting("reader", path)
    if wished is not None:
        chosen = registry.find("reader", wished)
        # The choice is for the sources that need it: another source of the run may be of a plain kind.
        readers = readers if len(readers) == 1 and path.suffix in (".npz", ".npy") else [chosen]
    if not readers:
        raise InputError(
            f"{name}: no reader knows this kind of source. Give an .npz or FILE.py:FUNCTION, or install "
            f"lpcore_tasks for images, text and tables.{registry.advice()}"
        )
    if len(readers) > 1:
        raise InputError(f"{name} could be {' or '.join(r.name for r in readers)}. Say which with --reader.")
    return readers[0]


def _read(role: str, name: str, settings: Settings, request: ReadRequest, registry: Registry) -> Dataset:
    path = Path(getattr(settings, role))
    own, chosen = options.for_source(role, settings.set)
    reader = _reader(path, name, settings.reader or own, registry)
    try:
        dataset = options.create(reader, chosen).read(path, request)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error}") from error
    return dataset if isinstance(dataset, Dataset) else Dataset(dataset)


def _from_python(source: Any, name: str, reader: Any, request: ReadRequest) -> Iterator[Batch]:
    with usercode.blamed(name):
        if isinstance(source, str | os.PathLike) or (callable(source) and not isinstance(source, Iterable)):
            source = usercode.function(source, name)()
        yield from reader.read(source, request).batches


def _checked(batches: Iterable[Batch], name: str, request: ReadRequest, label_shift: int) -> Iterator[Batch]:
    samples, labelled = 0, None
    try:
        for batch in batches:
            if batch.inputs and not batch.size:
                continue
            if labelled not in (None, batch.labels is not None):
                raise InputError("Some batches have labels and some do not.")
            labelled = batch.labels is not None
            yield bind(batch, request.inputs, label_shift)
            samples += batch.size
    except InputError as error:
        place = f", after {samples} good samples" if samples else ""
        is_placed = str(error).startswith((name, name.partition(" ")[2] or name))
        raise InputError(str(error) if is_placed else f"{name}{place}: {error}") from error
    if not samples:
        raise InputError(f"{name} holds no samples. If it is a generator, it may have been used up already.")
