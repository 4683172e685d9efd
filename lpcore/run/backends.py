"""Picks the backend that loads a model, and the one that searches it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lpcore import usercode
from lpcore.config.settings import Settings
from lpcore.descriptors import AdaptorDescriptor, SpaceDescriptor
from lpcore.errors import InputError
from lpcore.registry import Registry

Takers = Callable[[Path], tuple[list[str], str]]
"""Calls a FILE.py:FUNCTION, and gives the names of the backends that take its model, and of that model's type."""


class Backends(NamedTuple):
    loading: AdaptorDescriptor
    searching: AdaptorDescriptor
    via: str | None
    """The suffix of the file that one writes for the other."""


NONE = AdaptorDescriptor("", "", "", accepts=bool, spaces={})
"""Stands for the backend of a run that was stopped before its function had returned the model."""


def local_file(model: Any) -> Path:
    return (usercode.split_reference(model) or [Path(model)])[0]


def choose(
    model: Any, space: SpaceDescriptor | None, settings: Settings, registry: Registry, takers: Takers
) -> Backends:
    """The backend that is named, or else the format's own. The model is converted if only that gets it to one."""
    loaders, via = _loaders(model, registry, takers), settings.via
    named = registry.find("adaptor", settings.backend) if settings.backend else None

    def suitable(adaptors: Sequence[AdaptorDescriptor]) -> list[AdaptorDescriptor]:
        return [a for a in adaptors if (a is named if named else space is None or space.serves(a))]

    def readers(suffix: str) -> list[AdaptorDescriptor]:
        return registry.accepting("adaptor", Path(f"model.{suffix}"))

    if via is None and not suitable(loaders):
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
            f"lpcore_tf for TensorFlow or lpcore_mxnet for MXNet.{registry.advice()}"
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
    for adaptor, what, wish, offered in (
        (searching, "--target", settings.target, searching.targets),
        (trainer, "--approach", approach, trainer.approaches),
    ):
        if wish not in offered:
            has = ", ".join(offered)
            raise InputError(f"The {adaptor.name} backend has no {what} {wish}. It has: {has}.")
