"""Picks the backend that loads a model, and the one that searches it."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from lpcore import usercode
from lpcore.config.settings import AUTO, Settings
from lpcore.contracts import Outcome, RouteOutcome
from lpcore.descriptors import AdaptorDescriptor, SpaceDescriptor, TimerDescriptor
from lpcore.errors import InputError
from lpcore.measure.job import Job
from lpcore.process import machine
from lpcore.registry import Registry

Takers = Callable[[Path], tuple[list[str], str]]
"""Calls a FILE.py:FUNCTION, and gives the names of the backends that take its model, and of that model's type."""


class Backends(NamedTuple):
    loading: AdaptorDescriptor
    searching: AdaptorDescriptor
    via: str | None
    """The suffix of the file that one writes for the other."""


class Entry(NamedTuple):
    """A backend that is to compete: how the model gets to it, or else why it cannot."""

    name: str
    backends: Backends | None
    obstacle: str | None = None


NONE = AdaptorDescriptor("", "", "", accepts=bool, spaces={})
"""Stands for the backend of a run that was stopped before its function had returned the model."""


def local_file(model: Any) -> Path:
    return (usercode.split_reference(model) or [Path(model)])[0]


def choose(
    model: Any, space: SpaceDescriptor | None, settings: Settings, registry: Registry, takers: Takers,
    *, as_one_file: bool = False,
) -> Backends:  # fmt: skip
    """The backend that is named, or else the format's own. The model is converted if only that gets it to one."""
    loaders, via = _loaders(model, registry, takers), settings.via
    if _are_several(settings):
        raise InputError(f"--backend {settings.backend} is for commands that search. Name one backend here.")
    named = registry.find("adaptor", settings.backend) if settings.backend else None
    family = named.family if named else None if as_one_file else _family(model, loaders, space, settings)
    if not any(adaptor.family == family for adaptor in loaders):
        raise _of_another_family(model, loaders[0], named, via)
    loaders = [adaptor for adaptor in loaders if adaptor.family == family]
    if family and via and not any(adaptor.exports for adaptor in loaders):
        via = None  # it is converted already

    def suitable(adaptors: Sequence[AdaptorDescriptor]) -> list[AdaptorDescriptor]:
        return [a for a in adaptors if (a is named if named else space is None or space.serves(a))]

    def readers(suffix: str) -> list[AdaptorDescriptor]:
        if family:
            return [a for a in registry.descriptors("adaptor") if a.family == family and not a.exports]
        return [a for a in registry.accepting("adaptor", Path(f"model.{suffix}")) if a.family is None]

    if via is None and not [a for a in suitable(loaders) if not (family and a.exports)]:
        via = next((suffix for a in loaders for suffix in a.exports if suitable(readers(suffix))), None)
    if via is not None:
        if not (writers := [adaptor for adaptor in loaders if via in adaptor.exports]):
            others = f" It can write: {', '.join(loaders[0].exports)}." if loaders[0].exports else ""
            raise InputError(f"The {loaders[0].name} backend cannot convert a model to {via}.{others}")
        if not readers(via):
            raise InputError(
                f"No installed backend can run .{via} files, so the converted model could not be checked. "
                f"For ONNX, install lpcore_ort.{registry.advice()}"
            )
    runners = readers(via) if via else loaders
    if named and named not in runners:
        able = ", ".join(adaptor.name for adaptor in runners)
        raise InputError(f"The {named.name} backend cannot run this model. These can: {able}.")
    searching = _default(suitable(runners) or runners)
    return Backends(_default(writers) if via else searching, searching, via)


def choose_timer(default: str, settings: Settings, registry: Registry) -> TimerDescriptor:
    """The timer that is named or else the default one, or with a `--device` the one that takes its place."""
    named: TimerDescriptor = registry.find("timer", settings.timer or default)
    if named.connect and settings.device is None:
        raise InputError(f"The timer {named.name} needs a --device.")
    if named.connect or settings.device is None:
        return named
    able: list[TimerDescriptor] = [t for t in registry.descriptors("timer") if t.replaces == named.name]
    if not able:
        raise InputError(f"The timer {named.name} cannot time on a --device. Leave out one of them.")
    return able[-1]


def _of_another_family(
    model: Any, able: AdaptorDescriptor, named: AdaptorDescriptor | None, via: str | None
) -> InputError:
    if able.exports and not (via or named):
        return InputError(
            f"No installed backend can run {model} as it is. To convert it, add --via {next(iter(able.exports))}."
        )
    who = f"The {named.name} backend" if named else "This command"
    if isinstance(model, Path) and model.is_dir():
        return InputError(
            f"{who} cannot take {model} as a whole. Name one of its files, or another --backend."
        )
    return InputError(f"{who} cannot take {model} alone. Name its folder, or another --backend.")


def _family(
    model: Any, loaders: Sequence[AdaptorDescriptor], space: SpaceDescriptor | None, settings: Settings
) -> str | None:
    """The family that takes a folder on, if any. A model that is trained or pruned first stays with its framework."""
    if settings.quantize or settings.trains or not (isinstance(model, Path) and model.is_dir()):
        return None
    able = (a for a in loaders if not a.lacks and (space is None or space.serves(a)))
    return next((a.family for a in able if a.family and (settings.via in a.exports or not a.exports)), None)


def _are_several(settings: Settings) -> bool:
    return settings.backend == AUTO or "," in (settings.backend or "")


def contest(
    model: Any, space: SpaceDescriptor, settings: Settings, registry: Registry, takers: Takers
) -> tuple[Backends, list[Entry]] | None:
    """The backends that run the model as the user does today, and those that `--backend` sets against that.

    None where one backend does it all: if it is the model's own, or if the run cannot be shared between two.
    """
    if settings.keep_routes and not _are_several(settings):
        raise InputError("--keep-routes is for a run with several backends. Add --backend auto.")
    if settings.backend is None:
        return None
    timer, trains = choose_timer(space.timer, settings, registry), space.trains_first and settings.trains
    if _are_several(settings) and (trains or not timer.crosses):
        cause = (
            "Training is for one backend's kernels" if trains else f"The timer {timer.name} times one backend"
        )
        raise InputError(f"{cause}, so --backend must name just one.")
    if not _are_several(settings):
        chosen = choose(model, space, settings, registry, takers)
        check_supported(chosen, space, settings)
        # An eval_fn is written for the objects of the named backend, and could not score another's.
        if trains or not timer.crosses or settings.eval_fn is not None:
            return None
        with contextlib.suppress(InputError):  # the format has no backend of its own
            home = _home(model, chosen.loading.family, settings, registry, takers)
            return None if home == chosen else (home, [Entry(settings.backend, chosen)])
        return None
    is_auto, names, entries = settings.backend == AUTO, settings.backend.split(","), []
    if is_auto:
        family = _family(model, _loaders(model, registry, takers), space, settings)
        names = [
            a.name
            for a in registry.descriptors("adaptor")
            if a.family == family and not (family and a.exports)
        ]
    else:
        family, *others = {registry.find("adaptor", name).family for name in names}
        if others:
            raise InputError(f"The backends {settings.backend} see a model differently, and cannot compete.")
    home = _home(model, family, settings, registry, takers)
    for name in names:
        try:
            chosen = choose(model, space, evolve(settings, backend=name), registry, takers)
        except InputError:
            if is_auto:  # it takes other kinds of model
                continue
            raise
        try:
            check_supported(chosen, space, settings)
            entries.append(Entry(name, chosen))
        except InputError as error:
            entries.append(Entry(name, None, str(error)))
    if not any(entry.backends for entry in entries):
        raise InputError(" ".join(entry.obstacle or "" for entry in entries))
    return home, sorted(entries, key=lambda entry: not (entry.backends and entry.backends.searching.native))


def _home(model: Any, family: str | None, settings: Settings, registry: Registry, takers: Takers) -> Backends:
    """The backends that run the model by default, within a family."""
    own = (
        _default([a for a in registry.descriptors("adaptor") if a.family == family]).name if family else None
    )
    return choose(model, None, evolve(settings, backend=own), registry, takers, as_one_file=True)


def introduced(
    outcome: Outcome, routes: tuple[RouteOutcome, ...], home: Job, settings: Settings, registry: Registry
) -> Outcome:
    """The outcome with what it has to say of backends: its routes, or a backend to try."""
    if not outcome.backend:
        return outcome
    if settings.backend is None:
        return evolve(outcome, faster_backend=_likely_faster(outcome, home, registry))
    return evolve(outcome, routes=routes, baseline_backend=home.backend if routes else None)


def _likely_faster(outcome: Outcome, job: Job, registry: Registry) -> str | None:
    if not (outcome.speed_measured and outcome.trials and outcome.objective in ("latency", "throughput")):
        return None
    suffixes, space = registry.find("adaptor", job.adaptor).exports, registry.find("space", job.space)
    sources = [job.model, *(Path(f"model.{suffix}") for suffix in suffixes)]
    able = (a for source in sources for a in registry.accepting("adaptor", source) if space.serves(a))
    flags = set(outcome.device.instructions) if outcome.device else machine.instructions()
    family = registry.find("adaptor", job.backend).family
    rivals = (a for a in able if a.name != job.backend and a.family == family and outcome.target in a.targets)
    return next((a.name for a in rivals if flags.intersection(a.excels_with)), None)


def _loaders(model: Any, registry: Registry, takers: Takers) -> list[AdaptorDescriptor]:
    is_path = isinstance(model, str | os.PathLike)
    if is_path and usercode.split_reference(model) and local_file(model).exists():
        names, kind = takers(Path(model).absolute())
        found, name = [registry.find("adaptor", name) for name in names], f"the {kind} that {model} returns"
    else:
        found = registry.accepting("adaptor", Path(model) if is_path else model)
        name = os.fspath(model) if is_path else f"a {type(model).__name__}"
    if not found and is_path and not local_file(model).exists():
        raise InputError(f"The model {name} does not exist.")
    if not found:
        raise InputError(
            f"No installed backend can load {name}. Install lpcore_ort for ONNX, lpcore_torch for PyTorch, "
            f"lpcore_tf for TensorFlow, lpcore_mxnet for MXNet or lpcore_generation for graphs that generate. "
            "Each is a folder under plugins/ in lpcore's clone."
            f"{registry.advice()}"
        )
    return found


def _default(adaptors: Sequence[AdaptorDescriptor]) -> AdaptorDescriptor:
    first, *others = [adaptor for adaptor in adaptors if adaptor.native] or adaptors
    if others:
        raise InputError(f"Both {first.name} and {others[0].name} take this model. Choose with --backend.")
    return first


def check_supported(backends: Backends, space: SpaceDescriptor, settings: Settings) -> None:
    loading, searching, _ = backends
    if searching is NONE:
        return
    if not space.serves(searching):
        others = f" It is for: {', '.join(space.backends)}." if space.backends else ""
        raise InputError(f"The {searching.name} backend has no space {space.name}.{others}")
    trainer, approach = (
        (loading, "qat") if space.trains_first and settings.trains else (searching, settings.approach)
    )
    check_target(searching, settings.target)
    _check_offered(trainer, "--approach", approach, trainer.approaches)


def check_target(adaptor: AdaptorDescriptor, target: str) -> None:
    _check_offered(adaptor, "--target", target, adaptor.targets)


def _check_offered(adaptor: AdaptorDescriptor, what: str, wish: str, offered: Sequence[str]) -> None:
    if wish not in offered:
        raise InputError(f"The {adaptor.name} backend has no {what} {wish}. It has: {', '.join(offered)}.")
