"""Turns labels that are words into the model's class numbers."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

from lpcore_tasks.files import expecting, numbered_lines, read_text
from lpcore_tasks.options import LabelOptions

IGNORED = -100  # the usual label of a position that is not scored


@lru_cache(maxsize=2**14)
def fold(word: str) -> str:
    """The form in which names are compared: without letter case, Unicode form, or hyphen, underscore and space."""
    caseless = normalize("NFC", normalize("NFD", word).casefold())
    return re.sub(r"[\s_-]+", " ", caseless).strip()


def given_names(options: LabelOptions) -> list[str]:
    names = list(options.label_names)
    if len(names) == 1:  # no model has just one class
        return [line.strip() for _, line in numbered_lines(read_text(Path(names[0]).expanduser()))]
    return names


def config_names(config: Mapping[str, Any]) -> list[str]:
    """The classes in a Hugging Face config, unless they are its placeholders."""
    with expecting("The model's config.json", "a Hugging Face config"):
        by_number = {int(number): str(name) for number, name in (config.get("id2label") or {}).items()}
        names = [by_number[number] for number in range(len(by_number))]
    return [] if all(re.fullmatch(r"LABEL_\d+", name) for name in names) else names


def class_numbers(names: Sequence[str]) -> dict[str, int]:
    """Each class's number, by its folded name.

    ImageNet's `n01440764 tench, Tinca tinca` also answers to each of its parts.
    """
    numbers: dict[str, int] = {}
    shared: set[str] = set()
    for number, name in enumerate(names):
        for part in map(fold, re.split(r",|(?<=^n\d{8})\s", name)):
            if numbers.setdefault(part, number) != number:
                shared.add(part)
    parts = {part: number for part, number in numbers.items() if part not in shared}
    return parts | {fold(name): number for number, name in enumerate(names)}


def match_classes(own: Sequence[str], model: Sequence[str]) -> list[int | None]:
    """The model's number for each class of a data set, or None where the names do not tell."""
    by_name = class_numbers(model)
    are_placeholders = all(fold(name) in (str(n), f"label {n}") for n, name in enumerate(own))
    if not model or (are_placeholders and not all(fold(name) in by_name for name in own)):
        return list(range(len(own)))

    def match(number: int, name: str) -> int | None:
        if number < len(model) and name == fold(model[number]):  # two classes may share a name
            return number
        longer = [other for other, full in enumerate(model) if len(name) > 2 and fold(full).startswith(name)]
        # `neg` is `NEGATIVE` only where the numbers agree too.
        return by_name.get(name, number if longer == [number] else None)

    found = [match(number, fold(name)) for number, name in enumerate(own)]
    matched = [number for number, other in enumerate(found) if other is not None]
    # Lists that agree in most places and differ in none are one list, spelled in two ways.
    if len(own) == len(model) < 2 * len(matched) and all(found[number] == number for number in matched):
        return list(range(len(own)))
    return found


def preview(names: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(str, names[:most])) + (", …" if len(names) > most else "")
