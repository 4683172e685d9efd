"""Gets a model and its data ready for a lab."""

import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from lpcore import files, usercode
from lpcore.config import options
from lpcore.config.convert import plain
from lpcore.config.settings import Settings
from lpcore.contracts.data import Batch, ReadRequest
from lpcore.contracts.model import Runtime
from lpcore.contracts.space import Progress
from lpcore.contracts.stages import Exports
from lpcore.data.sources import open_source
from lpcore.data.spool import Fingerprint, Fingerprinter, write_spool
from lpcore.descriptors import AdaptorDescriptor
from lpcore.errors import InputError
from lpcore.registry import Registry
from lpcore.tuning.identity import FUNCTIONS
from lpcore.tuning.inputs import batch_size
from lpcore.tuning.job import Job
from lpcore.tuning.lab import Lab
from lpcore.tuning.split import ROLES
from lpcore.tuning.stages import Interface
from lpcore.tuning.workers import LocalRunner, Runner, WorkerRunner


class Adaptors(NamedTuple):
    loading: AdaptorDescriptor
    searching: AdaptorDescriptor


def _find_adaptor(model: Any, registry: Registry) -> AdaptorDescriptor:
    is_path = isinstance(model, str | os.PathLike)
    name = os.fspath(model) if is_path else f"a {type(model).__name__}"
    adaptors: list[AdaptorDescriptor] = registry.accepting("adaptor", Path(model) if is_path else model)
    if len(adaptors) > 1:
        raise InputError(f"Both {adaptors[0].name} and {adaptors[1].name} claim {name}. Remove one of them.")
    if not adaptors and is_path and not _local_file(model).exists():
        raise InputError(f"The model {name} does not exist.")
    if not adaptors:
        raise InputError(
            f"No installed backend can load {name}. Install lpcore_ort for ONNX, lpcore_torch for PyTorch, "
            f"lpcore_tf for TensorFlow or lpcore_mxnet for MXNet.{registry.advice()}"
        )
    return adaptors[0]


def _local_file(model: Any) -> Path:
    return (usercode.split_reference(model) or [Path(model)])[0]


def with_route(model: Any, settings: Settings, space: str, registry: Registry) -> Settings:
    """Sets `via` where the model's own backend lacks the space, and one that it converts to has it."""
    loading = _find_adaptor(model, registry)
    if settings.via is None and space not in loading.spaces:
        for suffix in loading.exports:
            if any(space in other.spaces for other in registry.accepting("adaptor", Path(f"model.{suffix}"))):
                return evolve(settings, via=suffix)
    return settings


def find_adaptors(model: Any, settings: Settings, registry: Registry) -> Adaptors:
    loading = _find_adaptor(model, registry)
    if settings.via is None:
        return Adaptors(loading, loading)
    if settings.via not in loading.exports:
        others = f" It can write: {', '.join(loading.exports)}." if loading.exports else ""
        raise InputError(f"The {loading.name} backend cannot convert a model to {settings.via}.{others}")
    if not (searching := registry.accepting("adaptor", Path(f"model.{settings.via}"))):
        raise InputError(
            f"No installed backend can run .{settings.via} files, so the converted model could not be checked. "
            f"For ONNX, install lpcore_ort.{registry.advice()}"
        )
    return Adaptors(loading, searching[0])


def check_supported(adaptors: Adaptors, space: str, settings: Settings) -> None:
    loading, searching = adaptors
    wishes = (
        (searching, "space", space, searching.spaces),
        (searching, "--target", settings.target, searching.targets),
        (loading, "--approach", "qat", loading.approaches)
        if space == "quantization" and (settings.approach == "qat" or settings.train_fn is not None)
        else (searching, "--approach", settings.approach, searching.approaches),
    )
    for adaptor, what, wish, offered in wishes:
        if wish not in offered:
            raise InputError(
                f"The {adaptor.name} backend has no {what} {wish}. It has: {', '.join(offered)}."
            )


def make_job(model: Any, adaptors: Adaptors, space: str, work: Path, settings: Settings) -> Job:
    path, in_memory = work.absolute() / "original", None
    if isinstance(model, str | os.PathLike):
        # What is no file may be a name that the adaptor knows.
        path = Path(model).absolute() if _local_file(model).exists() else Path(model)
    elif isinstance(
        loaded := options.create(adaptors.loading, settings.set).load(model, Runtime(1)), Exports
    ):
        in_memory = model
    else:
        path.mkdir(exist_ok=True)
        path = loaded.save(path)
    without_data = evolve(settings, data=None, calib=None, holdout=None)
    return Job(
        path, adaptors.loading.name, adaptors.searching.name, space, work.absolute(), without_data, in_memory
    )


def start_runner(job: Job, registry: Registry, progress: Progress) -> Runner:
    """A worker process, unless the job holds Python objects, which only the caller's process has."""
    functions = (getattr(job.settings, name) for name in FUNCTIONS)
    has_objects = registry.has_objects or job.in_memory is not None
    if not has_objects and all(isinstance(f, str | os.PathLike | None) for f in functions):
        try:
            json.dumps(plain(job))
        except TypeError:
            pass
        else:
            return WorkerRunner(job, progress)
    return LocalRunner(lambda tick: Lab(job, registry, tick), progress)


def spool_data(
    job: Job,
    settings: Settings,
    interface: Interface,
    registry: Registry,
    progress: Progress,
    only: int | None = None,
) -> dict[str, Fingerprint]:
    """Reads each source once. A resumed run keeps its spools, and with them the order that it started in.

    With `only`, that many batches are read as examples, whose labels play no part.
    """
    main_file = interface.files[0] if interface.files else job.model
    request = ReadRequest(interface.inputs, interface.outputs, batch_size(job, interface.inputs), main_file)
    fingerprints: dict[str, Fingerprint] = {}
    for role in (role for role in ROLES if getattr(settings, role) is not None):
        is_scored = role != "calib" or (settings.data is None and settings.eval_fn is None)
        dataset = open_source(role, settings, evolve(request, needs_labels=is_scored and not only), registry)
        fingerprinter = Fingerprinter()
        batches = _reported(
            map(fingerprinter.add, itertools.islice(dataset.batches, only)), f"Reading {role}", progress
        )
        if job.spool(role).exists():
            for _ in batches:
                pass
        else:
            write_spool(job.spool(role), batches)
        if dataset.metric and not fingerprints:
            files.write_json(job.suggested_metric, dataset.metric)
        fingerprints[role] = fingerprinter.result()
    return fingerprints


def _reported(batches: Iterator[Batch], task: str, progress: Progress) -> Iterator[Batch]:
    for number, batch in enumerate(batches):
        progress(task, number, 0)
        yield batch
