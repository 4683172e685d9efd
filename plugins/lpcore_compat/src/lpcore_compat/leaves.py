"""The kinds of value that the foreign files hold. Each takes text as well as a Python value."""

import math
import os
import re
from typing import Any

from lpcore_compat.schema import Leaf, nearest

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def anything(value: Any) -> Any:
    return value


def text(value: Any) -> str:
    if (
        not isinstance(value, str | int | float | os.PathLike)
        or isinstance(value, bool)
        or "\0" in str(value)
    ):
        raise ValueError(f"must be text, and not {value!r:.60}.")
    return str(value).strip()


def truth(value: Any) -> bool:
    if str(value).lower() not in TRUTH:
        raise ValueError(f"must be true or false, and not {value!r:.60}.")
    return TRUTH[str(value).lower()]


def number(low: float = -math.inf, high: float = math.inf) -> Leaf:
    """Parses a number that lies strictly between two bounds. A percentage is a share."""

    def parse(value: Any) -> float:
        written = str(value).strip()
        try:
            result = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
        except ValueError:
            raise ValueError(f"must be a number, such as 0.01, and not {value!r:.60}.") from None
        if not low < result < high:
            raise ValueError(f"must be more than {low:g} and less than {high:g}, and not {written}.")
        return result

    return parse


def share(value: Any) -> float:
    result: float = number()(value)
    if not 0 <= result < 1:
        raise ValueError(f"must be at least 0 and less than 1, and not {value}.")
    return result


def whole(least: float = -math.inf) -> Leaf:
    def parse(value: Any) -> int:
        if not (found := re.fullmatch(r"\s*([-+]?\d+(_\d+)*)(\.0*)?\s*", str(value))):
            raise ValueError(f"must be a whole number, and not {value!r:.60}.")
        if int(found[1]) < least:
            raise ValueError(f"must be at least {least}, and not {value}.")
        return int(found[1])

    return parse


def choice(*names: str, **meanings: str) -> Leaf:
    """Parses a name in any letter case, and gives the name itself or its meaning."""
    known = {name: name for name in names} | meanings
    by_lower = {name.lower(): meaning for name, meaning in known.items()}

    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in by_lower:
            raise ValueError(f"cannot be {str(value)!r:.60}. {nearest(word, known)}")
        return by_lower[word]

    return parse


def several(leaf: Leaf, *counts: int) -> Leaf:
    """Parses a list, one value, or text with commas."""

    def parse(value: Any) -> list[Any]:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, str):
            value = [item.strip(" '\"") for item in value.strip("[]() ").split(",") if item.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        parsed = [leaf(item) for item in items if item is not None]
        if counts and len(parsed) not in counts:
            raise ValueError(f"must have {' or '.join(map(str, counts))} values, and not {len(parsed)}.")
        return parsed

    return parse


def shapes(value: Any) -> list[list[int]]:
    """One shape or several. YAML cuts `[(1, 2), (3, 4)]` at each comma, so they are found in the text."""
    written = str(value).replace("'", "").replace("None", "-1")
    groups = re.findall(r"[\[(]([^\[\]()]*)[\])]", written) or [written]
    return [several(whole(-1))(group) for group in groups]
