"""Merges a config file and the caller's arguments into checked settings."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from lpcore.config import options
from lpcore.config.settings import ALTERNATIVES, Settings
from lpcore.config.values import typed
from lpcore.errors import InputError, unknown
from lpcore.registry import Registry
from lpcore.usercode import split_reference

Layer = Mapping[str, Any]
PATHS = tuple(field.name for field in attrs.fields(Settings) if field.metadata.get("path"))
READER_ALONE = re.compile(r"([\w-]{2,}):")
"""A source that is no file, and only names the reader that makes it. One letter would be a drive."""


def settings_from(registry: Registry, config: Any, given: Layer, defaults: Layer | None = None) -> Settings:
    """The settings that are `given`, over those of the `config` file if there is one, over the `defaults`."""
    from_file = {} if config is None else read_config(Path(config), registry)
    return resolve(registry, defaults or {}, from_file, given)


def resolve(registry: Registry, *layers: Layer) -> Settings:
    """Merges layers of settings. Later ones override earlier ones. A value of None is a value not given."""
    merged: dict[str, Any] = {}
    chosen: dict[str, dict[str, Any]] = {}
    for layer in layers:
        values, layer_options = _separate(layer, registry)
        for pair in ALTERNATIVES:
            if not values.keys().isdisjoint(pair):
                merged = {key: value for key, value in merged.items() if key not in pair}
        merged |= values
        for owner, assigned in layer_options.items():
            chosen.setdefault(owner, {}).update(assigned)
    if "device" in merged:
        merged.setdefault("target", "host")
    options.anchor(chosen, Path(), registry)
    options.check(chosen, registry)
    settings: Settings = typed(merged | {"set": chosen}, Settings, "")
    _check_spelling(settings, registry)
    return settings


def _check_spelling(settings: Settings, registry: Registry) -> None:
    """Refuses a near miss of a known target or approach. Any other may be that of a backend elsewhere."""
    for name, plural in (("target", "targets"), ("approach", "approaches")):
        known = {value for adaptor in registry.descriptors("adaptor") for value in getattr(adaptor, plural)}
        if (value := getattr(settings, name)) not in known and difflib.get_close_matches(value, known):
            raise unknown(f"value of {name}:", value, known)


def _separate(layer: Layer, registry: Registry) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Splits a layer into the core's settings, and the plugins' options with their flags folded in."""
    values = {str(key).replace("-", "_"): value for key, value in layer.items() if value is not None}
    chosen = options.nested(values.pop("set", {}))
    flags = [(owner, f.name) for owner, f in options.option_fields(registry) if f.metadata.get("flag")]
    settings = attrs.fields_dict(Settings)
    for key in [key for key in values if key not in settings]:
        owners = [owner for owner, name in flags if name == key]
        if not owners:
            raise unknown("setting", key, {*settings, *(name for _, name in flags)})
        value = values.pop(key)
        for owner in owners:
            chosen.setdefault(owner, {}).setdefault(key, value)
    return values, chosen


def is_path(name: str, value: object) -> bool:
    """Whether a setting that may hold a path does, and not the name of a metric or of a reader."""
    if not isinstance(value, str | os.PathLike) or READER_ALONE.fullmatch(str(value)):
        return False
    return name != "metric" or split_reference(value) is not None


def read_config(path: Path, registry: Registry) -> dict[str, Any]:
    """A file's settings, in lpcore's form, with its paths made relative to where it lies."""
    formats = registry.accepting("config format", path) if path.is_file() else []
    layer = options.create(formats[0] if formats else registry.find("config format", "yaml"), {})(path)
    try:
        values, chosen = _separate(layer, registry)
        for name in (name for name in PATHS if name in values):
            if is_path(name, text := typed(values[name], str, name)):
                # Unlike Path's, this expanduser leaves alone a `~name` that is nobody's home.
                text = str(path.parent / os.path.expanduser(text))  # noqa: PTH111
            values[name] = text
        options.anchor(chosen, path.parent, registry)
        options.check(chosen, registry)
        for name, value in values.items():  # one by one, since flags may complete what the file leaves open
            if name != "objective":
                typed({name: value}, Settings, "")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return values | {"set": chosen}
