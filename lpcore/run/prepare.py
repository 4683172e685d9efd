"""Gets a model and its data ready for a lab."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import files
from lpcore.config import options
from lpcore.config.settings import FUNCTIONS, ROLES, Settings
from lpcore.config.values import plain
from lpcore.contracts import Batch, Exports, Progress, ReadRequest, Runtime
from lpcore.data.fingerprint import Fingerprint, Fingerprinter
from lpcore.data.sources import open_source
from lpcore.data.spool import write_spool
from lpcore.descriptors import SpaceDescriptor, TimerDescriptor
from lpcore.measure.inputs import batch_size
from lpcore.measure.job import Job
from lpcore.measure.originals import Interface
from lpcore.registry import Registry
from lpcore.run import shipping
from lpcore.run.backends import Backends, local_file


def holds_objects(settings: Settings, registry: Registry) -> bool:
    """Whether a run holds Python objects that only the caller's process has, so that its lab must stay there."""
    values = [getattr(settings, name) for name in FUNCTIONS]
    try:
        json.dumps(plain(settings.set))
    except TypeError:
        return True
    return registry.has_objects or not all(isinstance(value, str | os.PathLike | None) for value in values)


def make_job(model: Any, chosen: Backends, work: Path, settings: Settings) -> Job:
    """The job for a model. One in memory is saved under `work`, unless it is code."""
    path, in_memory = work.absolute() / "original", None
    if isinstance(model, str | os.PathLike):
        # What is no file may be a name that a plugin's backend knows.
        path = Path(model).absolute() if local_file(model).exists() else Path(model)
    elif isinstance(loaded := options.create(chosen.loading, settings.set).load(model, Runtime(1)), Exports):
        in_memory = model
    else:
        path.mkdir(exist_ok=True)
        path = loaded.save(path)
    settings = evolve(settings, data=None, calib=None, holdout=None)
    names = chosen.loading.name, chosen.searching.name
    return Job(path, *names, work.absolute(), settings, in_memory=in_memory)


def for_space(job: Job, space: SpaceDescriptor, timer: TimerDescriptor) -> Job:
    trains = space.trains_first and job.settings.trains
    job = evolve(job, space=space.name, changes_weights=space.changes_weights, trains=trains)
    return evolve(job, timer=timer.name, joins_requests=timer.joins_requests)


def spool_data(
    job: Job, settings: Settings, interface: Interface, registry: Registry, progress: Progress, only: int = 0,
    lent: Mapping[str, Path] | None = None,
) -> dict[str, Fingerprint]:  # fmt: skip
    """Reads each source once, and gathers the model's companions, among them those that are `lent`.

    A resumed run keeps its spools, and with them the order that it started in.
    With `only`, that many batches are read as examples, whose labels play no part.
    """
    main_file = interface.files[0] if interface.files else job.model
    size, metric = batch_size(job, interface.inputs), settings.metric
    request = ReadRequest(interface.inputs, interface.outputs, size, main_file)
    request = evolve(request, metric=metric) if isinstance(metric, str) else request
    fingerprints: dict[str, Fingerprint] = {}
    lent = dict(lent or {})
    for role in (role for role in ROLES if getattr(settings, role) is not None):
        is_scored = role != "calib" or (settings.data is None and settings.eval_fn is None)
        dataset = open_source(role, settings, evolve(request, needs_labels=is_scored and not only), registry)
        fingerprinter = Fingerprinter()
        batches = map(
            fingerprinter.add, _reported(dataset.batches, only or None, f"Reading {role}", progress)
        )
        if job.spool(role).exists():
            for _ in batches:
                pass
        else:
            write_spool(job.spool(role), batches)
        if dataset.metric and not fingerprints:
            files.write_json(job.suggested_metric, dataset.metric)
        fingerprints[role], lent = fingerprinter.result(), {**dataset.companions, **lent}
    shipping.gather(job, interface, settings, lent, registry)
    return fingerprints


def _reported(batches: Iterable[Batch], most: int | None, task: str, progress: Progress) -> Iterator[Batch]:
    for number, batch in enumerate(itertools.islice(batches, most)):
        progress(task, number, 0)
        yield batch
