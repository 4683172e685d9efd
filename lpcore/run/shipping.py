"""What surrounds a model's file: the name that stands for it, and the companions that travel with it."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from lpcore import files, usercode
from lpcore.config.settings import ROLES, Settings
from lpcore.contracts import GPU_TARGETS, Locator, Package, Packager
from lpcore.errors import InputError
from lpcore.measure.job import Job
from lpcore.measure.originals import Interface
from lpcore.output import ledger
from lpcore.registry import Registry


def located(model: Any, settings: Settings, registry: Registry) -> tuple[Any, Settings]:
    """The model that a name or a repository's folder stands for. If that has the form of `--via`, this lapses."""
    if not isinstance(model, str | os.PathLike) or usercode.split_reference(model):
        return model, settings

    def can_load(path: Path) -> bool:
        return any(not adaptor.lacks for adaptor in registry.accepting("adaptor", path))

    locators: list[Locator] = [each.create() for each in registry.accepting("locator", Path(model))]
    for locator in reversed(locators):
        if path := locator.locate(Path(model), can_load):
            return path, evolve(settings, via=None) if path.suffix == f".{settings.via}" else settings
    return model, settings


def _packagers(registry: Registry) -> list[Packager]:
    return [descriptor.create() for descriptor in registry.descriptors("packager")]


def gather(
    job: Job, interface: Interface, given: Settings, lent: Mapping[str, Path], registry: Registry
) -> None:
    """Copies the model's companions under `work`, so that those which are measured with are those that ship."""
    main, *others = interface.files or [job.model]
    sources = [source for role in ROLES if isinstance(source := getattr(given, role), str | os.PathLike)]
    left = {Path(path).resolve() for path in (*others, *sources)}
    shutil.rmtree(job.companions, ignore_errors=True)
    found = {n: p for packager in _packagers(registry) for n, p in packager.companions(main, lent).items()}
    for name, path in found.items():
        if path.resolve() not in left:
            (target := job.companions / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                content = path.read_bytes()
            except OSError as error:
                raise InputError(
                    f"{path} belongs to the model, and cannot be read: {error.strerror}."
                ) from error
            target.write_bytes(content)


def gathered(job: Job) -> dict[str, Path]:
    return {path.relative_to(job.companions).as_posix(): path for path in files.files_under([job.companions])}


def package(job: Job, names: Iterable[str], interface: Interface, registry: Registry) -> Package:
    """How a saved model is shipped. Its main file is the first of the `names`."""
    names, backend, target = tuple(names), registry.find("adaptor", job.backend), job.settings.target
    on_gpu = backend.gpu_snippet and target in GPU_TARGETS
    loading = (
        backend.gpu_snippet(names[0], target) if on_gpu else backend.snippet and backend.snippet(names[0])
    )
    companions = {name: path for name, path in gathered(job).items() if name not in names}
    shipped = Package(names, companions, interface.inputs, interface.outputs, loading)
    for packager in _packagers(registry):
        shipped = packager.arrange(shipped)
    return shipped


def publish(place: Path, job: Job, shipped: Package, users: Iterable[str]) -> tuple[str, ...]:
    """Puts the companions and aliases beside the model, but for the names that are the `users`. Returns theirs."""
    aliases = {alias: place / name for alias, name in shipped.aliases.items()}
    wanted = {**shipped.companions, **aliases}
    names, staged = tuple(sorted(wanted.keys() - set(users))), job.work / "staged"
    for name in names:
        files.link(wanted[name], staged)
        ledger.publish(place, staged, name)
    return names
