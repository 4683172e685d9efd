"""Where values and ticks lie along the side of a plot."""

import math
from collections.abc import Callable, Iterable
from itertools import count, pairwise
from typing import Literal

from attrs import frozen

STEPS = (1, 2, 2.5, 5)


@frozen
class Scale:
    """An axis's title, how it writes a value, and how it spaces them."""

    title: str
    tick: Callable[[float], str]
    kind: Literal["linear", "log", "symlog"] = "linear"
    linear_within: float = 1.0
    """For `symlog`, the distance from zero at which it turns logarithmic."""

    def warp(self, value: float) -> float:
        if self.kind == "symlog":
            return math.asinh(value / self.linear_within)
        return math.log(value) if self.kind == "log" else value

    def shows(self, value: float) -> bool:
        return math.isfinite(value) and (value > 0 or self.kind != "log")


class Axis:
    """A scale over some values, with a `margin` at both ends as a share of their span."""

    def __init__(self, scale: Scale, values: Iterable[float], margin: float) -> None:
        self.scale, values = scale, list(values)
        self._least, self._most = min(values), max(values)
        low, high = scale.warp(self._least), scale.warp(self._most)
        self._is_point = math.isclose(low, high, rel_tol=1e-6)
        room = 0.1 * (abs(low) or 1) if self._is_point else margin * (high - low)
        self._low, self._span = low - room, high - low + 2 * room

    def percent(self, value: float) -> float:
        """The value's place along the axis."""
        return 100 * (self.scale.warp(value) - self._low) / self._span

    def ticks(self, gap: float) -> list[float]:
        """Round values that are at least `gap` percent apart."""
        decades = [] if self.scale.kind == "linear" else self._decade_ticks(gap)
        return decades if len(decades) > 1 else self._even_ticks(gap)

    def _even_ticks(self, gap: float) -> list[float]:
        reach = (abs(self._most) or 1) if self._is_point else self._most - self._least

        def multiples(step: float) -> list[float]:
            numbers = range(
                math.floor((self._least - reach) / step), math.ceil((self._most + reach) / step) + 1
            )
            return list(filter(self._holds, (float(f"{n * step:.12g}") for n in numbers)))

        decades = count(math.floor(math.log10(reach)) - 2)
        rulers = (multiples(step * 10.0**decade) for decade in decades for step in STEPS)
        return next(
            ticks for ticks in rulers if all(b - a >= gap for a, b in pairwise(map(self.percent, ticks)))
        )

    def _decade_ticks(self, gap: float) -> list[float]:
        """Zero and the powers of ten, and then their triples, as far as there is room."""
        start = self._least if self.scale.kind == "log" else self.scale.linear_within
        end = max(-self._least, self._most, start)
        decades = range(math.ceil(math.log10(end)), math.floor(math.log10(start)) - 1, -1)
        wanted = (
            sign * float(f"{digit}e{decade}") for digit in (1, 3) for decade in decades for sign in (1, -1)
        )
        ticks: list[float] = []
        for value in filter(self._holds, (0.0, *wanted)):
            if all(abs(self.percent(value) - self.percent(other)) >= gap for other in ticks):
                ticks.append(value)
        return sorted(ticks)

    def _holds(self, value: float) -> bool:
        return self.scale.shows(value) and 0 <= self.percent(value) <= 100
