"""The report's kinds of plot. Each is None where matplotlib is not installed."""

import importlib.util
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from attrs import frozen

from lpcore.config.units import format_figure
from lpcore.report.markup import Content, Markup, tag

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, GREEN, RED, AMBER, GREY, DARK = "#2563c9", "#17916a", "#cf4a36", "#d9930d", "#aab3c0", "#1c2430"
PALETTE = (BLUE, AMBER, GREEN, "#8a4fc7", RED, "#1598b0")
WIDTH, HEIGHT = 980, 330
MARKS = {"o": "●", "D": "◆", "*": "★", "s": "■", "x": "×", "": "―"}
LONGEST_LABEL = 28


@frozen
class Series:
    name: str | None
    """For the legend."""
    points: Sequence[tuple[float, float]]
    colour: str
    marker: str = "o"
    joined: bool = False
    labels: Sequence[str] = ()
    """For the first points."""


@frozen
class Scale:
    title: str
    tick: Callable[[float], str]
    kind: Literal["linear", "log", "symlog"] = "linear"
    linear_within: float = 1.0
    """For `symlog`, the distance from zero at which it turns logarithmic."""


def available() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def brief(value: float) -> str:
    return format_figure(value, 3)


def percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share + 0.0, 3, fractional=False, trim='-')}%"


def _plot(draw: Callable[["Axes"], None], size: tuple[int, int, int, int], *below: Content) -> Markup | None:
    if not available():
        return None
    from lpcore.report import svg

    draw(axes := svg.new_axes(*size))
    return tag("figure", svg.inline(axes), *below)


def _set_scale(axis: "Axis", scale: Scale) -> None:
    from matplotlib import ticker

    axis.set_label_text(scale.title)
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: scale.tick(value)))
    axis.set_minor_locator(ticker.NullLocator())
    low, high = axis.get_view_interval()
    if scale.kind == "log" and high < 5 * low:
        axis.set_major_locator(ticker.MaxNLocator(6))
    elif scale.kind == "log" and high < 300 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    elif scale.kind == "symlog":
        decades = range(
            math.floor(math.log10(scale.linear_within)), math.ceil(math.log10(max(-low, high))) + 1
        )
        steps = [step * 10.0**decade for decade in decades for step in (1, 3)]
        steps = [step for step in steps if step >= scale.linear_within / 2]
        axis.set_major_locator(ticker.FixedLocator([*(-step for step in steps), 0, *steps]))


def _label(axes: "Axes", series: Sequence[Series]) -> None:
    """A label that would cover an earlier one goes below its point, or is left out."""
    taken: list[tuple[float, float, float]] = []
    for each in reversed(series):
        for point, label in zip(each.points, map(_short, each.labels), strict=False):
            (x, y), reach = axes.transData.transform(point), 3.5 * len(label)
            for rise in (9, -18):
                if all(abs(x - a) > reach + r + 2 or abs(y + rise - b) > 12 for a, b, r in taken):
                    taken.append((x, y + rise, reach))
                    shift = min(0, WIDTH - x - reach - 4)
                    style: dict[str, Any] = {"ha": "center", "size": 12, "color": DARK}
                    axes.annotate(label, point, (shift, rise), textcoords="offset points", **style)
                    break


def _short(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= LONGEST_LABEL else f"…{label[1 - LONGEST_LABEL :]}"


def points(
    series: Sequence[Series], x: Scale, y: Scale, goal: tuple[str, float] | None = None
) -> Markup | None:
    """Later series lie on top. `goal` names a horizontal line."""
    series = [each for each in series if each.points]

    def draw(axes: "Axes") -> None:
        axes.set_xscale(x.kind)
        axes.set_yscale(y.kind, **({"linthresh": y.linear_within} if y.kind == "symlog" else {}))
        if goal:
            axes.axhline(goal[1], color=RED, linestyle="--", linewidth=1.2)
        for each in series:
            size = 17 if each.marker == "*" else 5 if each.joined else 8
            edge = each.colour if each.marker == "x" else "white"
            style: dict[str, Any] = {"color": each.colour, "ms": size, "mec": edge, "mew": 1.2, "lw": 1.5}
            axes.plot(*np.transpose(each.points), marker=each.marker, ls="-" if each.joined else "", **style)
        axes.margins(0.06, 0.12)
        axes.autoscale_view()
        _set_scale(axes.xaxis, x)
        _set_scale(axes.yaxis, y)
        _label(axes, series)

    keys = [(MARKS[each.marker], each.colour, each.name) for each in series if each.name]
    keys += [("╌╌", RED, goal[0])] if goal else []
    legend = (tag("span", tag("b", mark, style=f"color:{colour}"), " ", name) for mark, colour, name in keys)
    return _plot(draw, (WIDTH, HEIGHT, 78, 46), tag("div", legend, kind="legend")) if series else None


def distributions(rows: Sequence[tuple[str, Sequence[float], str]], title: str) -> Markup | None:
    """For each name, its values as dots in its colour, and their quartiles as a box."""

    def draw(axes: "Axes") -> None:
        for place, (name, values, colour) in enumerate(rows):
            low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
            axes.fill_between([low, high], -place - 0.32, -place + 0.32, color=colour, alpha=0.18, lw=0)
            spread = np.arange(len(values)) * 0.618 % 1 * 0.44 - 0.22  # even, and the same each time
            axes.plot(values, spread - place, "o", color=colour, ms=4.5, mew=0, alpha=0.75)
            axes.plot([middle] * 2, [-place - 0.32, -place + 0.32], color=DARK, lw=1.5)
            style: dict[str, Any] = {"ha": "right", "va": "center", "size": 13, "color": DARK}
            axes.text(-0.012, -place, _short(name), transform=axes.get_yaxis_transform(), **style)
        every = np.concatenate([values for _, values, _ in rows])
        is_wide = every.min() > 0 and every.max() > 8 * np.median(
            every
        )  # a few stalls would squeeze the rest
        scale = Scale(title, "{:g}".format, "log" if is_wide else "linear")
        axes.set(xscale=scale.kind, yticks=[], ylim=(0.45 - len(rows), 0.55))
        axes.set_xlim(every.min() / 1.2 if is_wide else 0, every.max() * (1.2 if is_wide else 1.04))
        _set_scale(axes.xaxis, scale)

    left = 24 + 8 * max((len(_short(name)) for name, _, _ in rows), default=0)
    return _plot(draw, (WIDTH, 60 + 48 * len(rows), left, 46)) if rows else None


def histogram(values: Mapping[str, Any], caption: Content) -> Markup | None:
    def draw(axes: "Axes") -> None:
        heights = np.log10(1 + np.array(values["counts"], float))
        edges = values["start"] + values["step"] * np.arange(len(heights) + 1)
        axes.axvspan(*values["range"], color=GREEN, alpha=0.1, lw=0)
        axes.fill_between(edges, [*heights, 0], step="post", color=BLUE, alpha=0.8, lw=0)
        for end in values["range"]:
            axes.axvline(end, color=GREEN, lw=1.4)
        axes.set(yticks=[], ylim=(0, None))
        axes.locator_params("x", nbins=5)
        _set_scale(axes.xaxis, Scale("", brief))

    return _plot(draw, (315, 140, 14, 22), tag("figcaption", caption))
