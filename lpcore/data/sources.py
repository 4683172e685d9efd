"""Opens a SOURCE: a path that a reader knows, FILE.py:FUNCTION, or a Python object."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import usercode
from lpcore.config import options
from lpcore.config.resolve import READER_ALONE
from lpcore.config.settings import Settings, flag
from lpcore.contracts import Batch, Dataset, ReadRequest
from lpcore.data.binding import bind
from lpcore.errors import InputError
from lpcore.registry import Registry

ARRAYS = "numpy"  # the reader of arrays and batches


def open_source(role: str, settings: Settings, request: ReadRequest, registry: Registry) -> Dataset:
    """The batches of the setting `role`, each checked against the model as it passes."""
    source = getattr(settings, role)
    is_text = isinstance(source, str | os.PathLike)
    name = f"{flag(role)} {os.fspath(source)}" if is_text else role
    own, chosen = options.for_source(role, settings.set)
    wished = settings.reader or own
    if is_text and not usercode.split_reference(source):
        reader = options.create(_path_reader(Path(source), name, wished, registry), chosen)
        try:
            dataset: Dataset = reader.read(Path(source), request)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error}") from error
    else:
        with usercode.blamed(name):
            if is_text or (callable(source) and not isinstance(source, Iterable)):
                source = usercode.function(source, name)()
            source = _peeked(source, request, registry)
            reader = options.create(_object_reader(source, name, wished, request, registry), chosen)
            with _placed(name):
                dataset = reader.read(source, request)
        dataset = evolve(dataset, batches=_blamed(dataset.batches, name))
    return evolve(dataset, batches=_checked(dataset.batches, name, request, settings.label_shift))


def _path_reader(path: Path, name: str, wished: str | None, registry: Registry) -> Any:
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
        raise InputError(f"{name}: no reader knows this kind of source. {_choices(registry)}")
    return _only(readers, name)


def _choices(registry: Registry) -> str:
    if not any(plugin.name.replace("-", "_") == "lpcore_tasks" for plugin in registry.plugins):
        cure = "Give an .npz or FILE.py:FUNCTION, or install lpcore_tasks for images, text and tables."
        return cure + registry.advice()
    known = "".join(f"\n  {reader.name}: {reader.summary}" for reader in registry.descriptors("reader"))
    return f"Give FILE.py:FUNCTION or one of these kinds, or name its --reader.{registry.advice()}{known}"


def _only(readers: Sequence[Any], name: str) -> Any:
    if len(readers) > 1:
        raise InputError(f"{name} could be {' or '.join(r.name for r in readers)}. Say which with --reader.")
    return readers[0]


def _takers(source: Any, request: ReadRequest, registry: Registry) -> list[Any]:
    """The readers that recognise a Python object."""

    def takes(reader: Any) -> bool:
        try:
            return bool(reader.accepts_object and reader.accepts_object(source, request))
        except Exception:  # one that fails to answer harms no other
            return False

    return [
        registry.find("reader", reader.name) for reader in registry.descriptors("reader") if takes(reader)
    ]


def _object_reader(
    source: Any, name: str, wished: str | None, request: ReadRequest, registry: Registry
) -> Any:
    """The reader for a Python object. What no reader recognises is taken for arrays or batches."""
    readers = [] if wished == ARRAYS else _takers(source, request, registry)
    if readers and wished and (chosen := registry.find("reader", wished)).accepts_object:
        return chosen
    return _only(readers or [registry.find("reader", ARRAYS)], name)


def _peeked(source: Any, request: ReadRequest, registry: Registry) -> Any:
    """An iterator of samples that a reader recognises becomes a list. One of batches goes on streaming."""
    if not isinstance(source, Iterator):
        return source
    first = list(itertools.islice(source, 1))
    whole = itertools.chain(first, source)
    return list(whole) if _takers(first, request, registry) else whole


def _blamed(batches: Iterable[Batch], name: str) -> Iterator[Batch]:
    with usercode.blamed(name):
        yield from batches


@contextmanager
def _placed(name: str, samples: Callable[[], int] = int) -> Iterator[None]:
    """Puts the source, and how far it was read, before a message that does not start with it."""
    try:
        yield
    except InputError as error:
        place = f", after {samples()} good samples" if samples() else ""
        is_placed = str(error).startswith((name, name.partition(" ")[2] or name))
        raise InputError(str(error) if is_placed else f"{name}{place}: {error}") from error


def _checked(batches: Iterable[Batch], name: str, request: ReadRequest, label_shift: int) -> Iterator[Batch]:
    samples, labelled = 0, None
    with _placed(name, lambda: samples):
        for batch in batches:
            if batch.inputs and not batch.size:
                continue
            if labelled not in (None, batch.labels is not None):
                raise InputError("Some batches have labels and some do not.")
            labelled = batch.labels is not None
            yield bind(batch, request.inputs, label_shift)
            samples += batch.size
    if not samples:
        raise InputError(f"{name} holds no samples. If it is a generator, it may have been used up already.")
