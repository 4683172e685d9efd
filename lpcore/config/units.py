"""Quantities as people write them: 1%, 20ms, 100kB."""

import math
import re
from collections.abc import Mapping

from lpcore.errors import InputError

QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)\s*(\S*)\s*", re.IGNORECASE)
SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _quantity(value: object, units: Mapping[str, float], where: str, example: str) -> float:
    match = QUANTITY.fullmatch(str(value)[:100])
    quantity = float(match[1]) * units.get(match[2].lower(), math.nan) if match else math.nan
    if not math.isfinite(quantity):
        raise InputError(f"{where} must be written like {example}, not {value!r:.80}.")
    return float(f"{quantity:.15g}")


def _positive(value: object, units: Mapping[str, float], where: str, example: str) -> float:
    quantity = _quantity(value, units, where, example)
    if quantity <= 0:
        raise InputError(f"{where} must be more than 0, not {value}.")
    return quantity


def share(value: object, where: str) -> float:
    result = _quantity(value, {"": 1, "%": 0.01}, where, "1% or 0.01")
    if abs(result) >= 1:
        hint = "" if "%" in str(value) else f" For a percentage, write {value}%."
        raise InputError(f"{where} must be less than 100%, but {value} means {result:.0%}.{hint}")
    return result


def part(value: object, where: str) -> float:
    if (result := share(value, where)) <= 0:
        raise InputError(f"{where} must be more than 0, not {value}.")
    return result


def sparsity(value: object, where: str) -> str:
    """A share as its decimal, or N:M."""
    if not (block := re.fullmatch(r"\s*(\d{1,4}):(\d{1,4})\s*", str(value))):
        return f"{part(value, where):g}"
    if not 0 < int(block[1]) < int(block[2]):
        raise InputError(f"{where} N:M keeps N weights of every M, so N must lie between 0 and M: {value}.")
    return f"{int(block[1])}:{int(block[2])}"


def percentile(value: object, where: str) -> float:
    result = _positive(str(value).removeprefix("p"), {"": 1, "%": 1}, where, "95 or 99.9")
    if not 1 <= result < 100:
        raise InputError(f"{where} must be at least 1 and less than 100, such as 95, and not {value}.")
    return result


def milliseconds(value: object, where: str) -> float:
    return _positive(value, {"": 1} | {unit: 1000 * size for unit, size in SECONDS.items()}, where, "20ms")


def seconds(value: object, where: str) -> float:
    return _positive(value, {"": 1, **SECONDS}, where, "600 or 10min")


def byte_count(value: object, where: str) -> int:
    return math.ceil(_positive(value, {"": 1, **BYTES}, where, "100kB or 25MB"))


def format_figure(value: float, digits: int = 4) -> str:
    """With that many significant digits, or in whole where they would take a positive exponent."""
    short = f"{value:.{digits}g}"
    return f"{value:,.0f}" if "e+" in short and abs(value) < 1e12 else short
