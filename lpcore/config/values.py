"""Between typed values and the loose ones that flags, YAML and JSON hold."""

import contextlib
import functools
import math
import numbers
import os
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

import attrs

from lpcore.errors import InputError, unknown

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

type_hints = functools.lru_cache(typing.get_type_hints)


def typed(value: Any, to: Any, where: str) -> Any:
    """`value` as the annotated type `to`. `where` names it in errors."""
    if to is str and type(value) is str:  # most of a large recipe
        return value
    origin, arguments = typing.get_origin(to), typing.get_args(to)
    if origin in (types.UnionType, typing.Union):
        return _typed_union(value, arguments, where)
    if origin is Literal:
        for choice in arguments:
            if str(choice).lower() == str(value).lower():
                return choice
        raise unknown(f"value of {where}:", value, map(str, arguments))
    if origin in (tuple, list):
        return origin(_typed_items(value, arguments, where))
    if origin in (Mapping, dict):
        items = _mapping(value, where).items()
        return {typed(k, arguments[0], where): typed(v, arguments[1], f"{where}.{k}") for k, v in items}
    if isinstance(to, type) and attrs.has(to):
        return value if isinstance(value, to) else _typed_class(_mapping(value, where), to, where)
    if to in EXPECTED:
        return _typed_scalar(value, to, where)
    if isinstance(to, type) and issubclass(to, os.PathLike):
        return to(_typed_scalar(value, str, where))  # type: ignore[call-arg]
    return value


def _typed_union(value: Any, members: tuple[Any, ...], where: str) -> Any:
    if type(value) in members:
        return value
    *others, last = (member for member in members if member is not type(None))
    for member in others:
        with contextlib.suppress(InputError):
            return typed(value, member, where)
    return typed(value, last, where)


def _typed_items(value: Any, arguments: tuple[Any, ...], where: str) -> list[Any]:
    if isinstance(value, str):
        value = [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
    items = value if isinstance(value, list | tuple) else [value]
    if len(arguments) == 1 or arguments[1] is ...:
        arguments = arguments[:1] * len(items)
    if len(items) != len(arguments):
        raise InputError(f"{where} must have {len(arguments)} items, not {len(items)}.")
    return [typed(item, to, where) for item, to in zip(items, arguments, strict=True)]


def _mapping(value: Any, where: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be a mapping of names to values, not {value!r:.80}.")
    return value


def _typed_class(values: Mapping[str, Any], to: type, where: str) -> Any:
    fields, annotations = attrs.fields_dict(to), type_hints(to)
    arguments = {}
    for key, value in values.items():
        name = str(key).replace("-", "_")
        if name not in fields:
            raise unknown(f"option of {where}:" if where else "setting", key, fields)
        place = f"{where}.{name}" if where else name
        parse: Any = fields[name].metadata.get("parse")
        annotation = annotations.get(name, fields[name].type)
        is_parsed = parse and value is not None
        arguments[name] = parse(value, place) if is_parsed else typed(value, annotation, place)
    try:
        return to(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where or 'The settings'}: {error.args[0]}") from error


def _typed_scalar(value: Any, to: type, where: str) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str | numbers.Real):
        with contextlib.suppress(ValueError, KeyError, OverflowError):
            if to is bool:
                return TRUTH[str(value).lower()]
            if not isinstance(value, bool):
                result = to(value)
                if to is str or (math.isfinite(result) and float(result) == float(value)):
                    return result
    raise InputError(f"{where} must be {EXPECTED[to]}, not {value!r:.80}.")


def plain(value: Any) -> Any:
    """A value as strict JSON holds it: attrs values become dicts, and NaN and infinities become None."""
    if value is None or type(value) in (str, int, bool):
        return value
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, numbers.Real):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if math.isfinite(value) else None
