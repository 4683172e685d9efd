"""The options of plugins and spaces: `--set NAME.OPTION=VALUE`, and the flags that stand for some."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from lpcore.config.settings import ROLES
from lpcore.config.values import typed
from lpcore.descriptors import AdaptorDescriptor, Descriptor
from lpcore.errors import InputError, unknown
from lpcore.registry import Registry

Options = Mapping[str, Mapping[str, Any]]


def option_fields(registry: Registry) -> Iterator[tuple[str, "attrs.Attribute[Any]"]]:
    """Every option, with the name of its owner."""
    for owner, options in _classes(registry):
        yield from ((owner, field) for field in attrs.fields(options))


def has_trait(owner: str, name: str, trait: str, registry: Registry) -> bool:
    """Whether an option was declared with one of `option`'s switches, such as `path`."""
    wanted = owner.partition("@")[0], name
    return any((own, f.name) == wanted and f.metadata.get(trait) for own, f in option_fields(registry))


def classes_of(descriptor: Descriptor) -> list[tuple[str, Any]]:
    """A part's classes of options, each with the name of its owner. A backend also has those of its spaces."""
    spaces = descriptor.spaces if isinstance(descriptor, AdaptorDescriptor) else {}
    owners = [(descriptor.name, descriptor.options), *spaces.items()]
    return [(owner, options) for owner, options in owners if options is not None]


def _classes(registry: Registry) -> list[tuple[str, Any]]:
    return [pair for descriptor in registry.descriptors() for pair in classes_of(descriptor)]


def nested(assignments: Any) -> dict[str, dict[str, Any]]:
    """Options by owner, from `["a.b=1"]`, `{"a.b": 1}` or `{"a": {"b": 1}}`."""
    if isinstance(assignments, str):
        assignments = [assignments]
    if isinstance(assignments, list | tuple):
        if bad := [text for text in assignments if not isinstance(text, str) or "=" not in text]:
            raise InputError(f"--set takes NAME.OPTION=VALUE, not {bad[0]!r:.80}.")
        assignments = dict(text.split("=", 1) for text in assignments)
    options: dict[str, dict[str, Any]] = {}
    for key, value in typed(assignments, Mapping[str, Any], "set").items():
        owner, dot, name = key.partition(".")
        values = {name: value} if dot else typed(value, Mapping[str, Any], f"set.{key}")
        options.setdefault(owner, {}).update({k.replace("-", "_"): v for k, v in values.items()})
    return options


def without_model_files(options: Any, registry: Registry) -> dict[str, dict[str, Any]]:
    """Drops the adaptors' files, such as weights, which are part of one model and must not go over another."""
    kept = nested(options)
    for adaptor in registry.descriptors("adaptor"):
        for field in attrs.fields(adaptor.options) if adaptor.options else ():
            if field.metadata.get("path"):
                kept.get(adaptor.name, {}).pop(field.name, None)
    return kept


def anchor(options: dict[str, dict[str, Any]], folder: Path, registry: Registry) -> None:
    """Makes absolute each option that names something in `folder`."""
    for owner, values in options.items():
        for name, value in values.items():
            if value and isinstance(value, str | Path) and has_trait(owner, name, "path", registry):
                with contextlib.suppress(OSError, ValueError):  # too long to be a path, say
                    if (folder / value).exists():
                        values[name] = str((folder / value).absolute())


def for_source(source: str, options: Options) -> tuple[str | None, Options]:
    """The reader that has options for this source alone, as `READER@SOURCE`, and all options with those folded in."""
    reader, folded = None, dict(options)
    for owner in (owner for owner in options if owner.endswith(f"@{source}")):
        reader = owner.partition("@")[0]
        folded[reader] = {**options.get(reader, {}), **options[owner]}
    return reader, folded


def check(options: Options, registry: Registry) -> None:
    """Refuse a misspelt or ill-typed option before any work, whether or not its owner gets used."""
    classes = _classes(registry)
    for key, values in options.items():
        owner, at, source = key.partition("@")
        if at and source not in ROLES:
            raise unknown(f"source in {key}:", source, ROLES)
        if at:
            registry.find("reader", owner)
        owned = [cls for name, cls in classes if name == owner]
        if not owned:
            raise unknown("owner of options in --set:", owner, {name for name, _ in classes})
        known = {name for cls in owned for name in attrs.fields_dict(cls)}
        if misspelt := [name for name in values if name not in known]:
            raise unknown(f"option of {owner}:", misspelt[0], known)
        for cls in owned:
            instance(owner, cls, for_source(source, options)[1])


def instance(owner: str, cls: type | None, options: Options) -> Any:
    if cls is None:
        return None
    # Parts of different kinds can share a name, and each takes the options that it has.
    fields = attrs.fields_dict(cls)
    return typed({k: v for k, v in options.get(owner, {}).items() if k in fields}, cls, owner)


def create(descriptor: Descriptor, options: Options, *request: object) -> Any:
    """Makes a part, with the options that are meant for it."""
    return descriptor.create(instance(descriptor.name, descriptor.options, options), *request)
