"""The report's kinds of plot.

They are inline SVG with positions in percent and colours from the page's style. So a plot fits any width while its
letters keep their size, and it follows the reader's light or dark scheme.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from lpcore.config.units import format_figure
from lpcore.report.markup import Content, Markup, tag
from lpcore.report.scales import Axis
from lpcore.report.scales import Scale as Scale

BLUE, GREEN, RED, AMBER, GREY, INK = (
    f"var(--{name})" for name in ("blue", "green", "red", "amber", "grey", "ink")
)
PALETTE = (BLUE, AMBER, GREEN, "var(--violet)", RED, "var(--teal)")
# By marker: its sign in a legend, and its outline in pixels.
MARKERS = {
    "o": ("●", "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"),
    "D": ("◆", "M0-6 6 0 0 6-6 0z"),
    "s": ("■", "M-4.5-4.5h9v9h-9z"),
    "*": ("★", "M0-11 2.9-4 10.5-3.4 4.7 1.5 6.5 8.9 0 4.9-6.5 8.9-4.7 1.5-10.5-3.4-2.9-4z"),
    "x": ("✖", "M-6-3-3-6 0-3 3-6 6-3 3 0 6 3 3 6 0 3-3 6-6 3-3 0z"),
    "": ("―", ""),
}
HEIGHT, ROW, SMALL = 280, 58, 110  # pixels
NARROWEST, LETTER, LINE = (
    240,
    7,
    13,
)  # pixels: a plot on a phone, and the width and height of a label's letter
GAP_ACROSS, GAP_UP = 18, 10  # percent between ticks
LONGEST_LABEL = 32


@frozen
class Series:
    """Points that look alike."""

    name: str | None
    """For the legend."""
    points: Sequence[tuple[float, float]]
    colour: str
    marker: str = "o"
    """`o`, `D`, `s`, `*`, `x`, or empty for a bare line."""
    joined: bool = False
    labels: Sequence[str] = ()
    """For the first points."""


def brief(value: float) -> str:
    return format_figure(value, 3)


def percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share + 0.0, 3, fractional=False, trim='-')}%"


def points(
    series: Sequence[Series], x: Scale, y: Scale, goal: tuple[str, float] | None = None
) -> Markup | None:
    """A scatter plot, or None without points. Later series lie on top. `goal` names a horizontal line."""
    drawn = [(each, [p for p in each.points if x.shows(p[0]) and y.shows(p[1])]) for each in series]
    if not (drawn := [(each, own) for each, own in drawn if own]):
        return None
    across = Axis(x, (point[0] for _, own in drawn for point in own), 0.06)
    up = Axis(y, [*(point[1] for _, own in drawn for point in own), *(goal or ())[1:]], 0.12)

    def place(point: tuple[float, float]) -> tuple[float, float]:
        return across.percent(point[0]), 100 - up.percent(point[1])

    labelled = [
        (place(point), label)
        for each, own in reversed(drawn)
        for point, label in zip(each.points, each.labels, strict=False)
        if point in own
    ]
    shapes = [
        _ticks_across(across),
        _ticks_up(up),
        goal and _level(100 - up.percent(goal[1]), "goal"),
        (_series(each, list(map(place, own))) for each, own in drawn),
        _labels(labelled),
    ]
    keys = [(MARKERS[each.marker][0], each.colour, each.name) for each, _ in drawn if each.name]
    keys += [("╌╌", RED, goal[0])] if goal else []
    legend = (tag("span", tag("b", mark, style=f"color:{colour}"), " ", name) for mark, colour, name in keys)
    room = LETTER * max((len(y.tick(value)) for value in up.ticks(GAP_UP)), default=0) + 10
    return tag(
        "figure",
        tag("div", y.title, kind="axis"),
        _canvas(shapes, HEIGHT, f"{y.title}, against: {x.title}", room),
        tag("div", x.title, kind="axis across"),
        tag("div", legend, kind="legend"),
    )


def distributions(rows: Sequence[tuple[str, Sequence[float], str]], title: str) -> Markup | None:
    """For each name, its values as dots in its colour, and their quartiles as a box."""
    if not rows:
        return None
    every = np.concatenate([values for _, values, _ in rows])
    is_wide = every.min() > 0 and every.max() > 8 * np.median(every)  # a few stalls would squeeze the rest
    scale = Scale(title, brief, "log" if is_wide else "linear")
    axis = Axis(scale, every if is_wide else [0, every.max()], 0.03)

    def row(top: int, name: str, values: Sequence[float], colour: str) -> Markup:
        low, middle, high = map(axis.percent, np.quantile(values, [0.25, 0.5, 0.75]))
        spread = np.arange(len(values)) * 0.618 % 1 * 20 + top + 27  # even, and the same each time
        return tag(
            "g",
            tag("text", _short(name), y=str(top + 15), kind="label"),
            tag("rect", x=_at(low), width=_at(high - low), y=str(top + 22), height="30", kind="band"),
            (
                tag("circle", cx=_at(axis.percent(v)), cy=f"{y:.0f}", r="2.3")
                for v, y in zip(values, spread, strict=True)
            ),
            tag("line", x1=_at(middle), x2=_at(middle), y1=str(top + 22), y2=str(top + 52), kind="median"),
            style=f"color:{colour}",
        )

    shapes = [_ticks_across(axis), (row(ROW * n, *each) for n, each in enumerate(rows))]
    return tag("figure", _canvas(shapes, ROW * len(rows), title), tag("div", title, kind="axis across"))


def histogram(values: Mapping[str, Any], caption: Content) -> Markup:
    """`counts` on a logarithmic scale, in bins from `start` that are `step` wide, with a band over their `range`."""
    heights = np.log10(1 + np.array(values["counts"], float))
    edges = values["start"] + values["step"] * np.arange(len(heights) + 1)
    axis = Axis(Scale("", brief), [edges[0], edges[-1], *values["range"]], 0.04)
    places, tops = map(axis.percent, edges[1:]), 100 - 95 * heights / (heights.max() or 1)
    steps = "".join(f"V{top:.1f}H{place:.1f}" for top, place in zip(tops, places, strict=True))
    low, high = map(axis.percent, values["range"])
    shapes = [
        _ticks_across(axis),
        tag("rect", x=_at(low), width=_at(high - low), height="100%", kind="band", style=f"color:{GREEN}"),
        _stretched(tag("path", d=f"M{axis.percent(edges[0]):.1f} 100{steps}V100z", style=f"color:{BLUE}")),
    ]
    return tag("figure", _canvas(shapes, SMALL, "A histogram"), tag("figcaption", caption))


def _at(place: float) -> str:
    return f"{place:.2f}%"


def _canvas(shapes: Content, height: int, description: str, room_on_the_left: int = 0) -> Markup:
    picture = tag("svg", shapes, _level(100, "base"), height=str(height), role="img", aria_label=description)
    return tag("div", picture, kind="canvas", style=f"margin-left:{room_on_the_left}px")


def _stretched(shape: Markup) -> Markup:
    """A shape whose coordinates are percent, which paths and polylines cannot state themselves."""
    return tag("svg", shape, viewBox="0 0 100 100", preserveAspectRatio="none")


def _level(place: float, kind: str) -> Markup:
    return tag("line", x2="100%", y1=_at(place), y2=_at(place), kind=kind)


def _ticks_across(axis: Axis) -> Iterator[Markup]:
    for value in axis.ticks(GAP_ACROSS):
        place = _at(axis.percent(value))
        yield tag("line", x1=place, x2=place, y2="100%")
        yield tag("text", axis.scale.tick(value), x=place, y="100%", dy="17", text_anchor="middle")


def _ticks_up(axis: Axis) -> Iterator[Markup]:
    for value in axis.ticks(GAP_UP):
        yield _level(place := 100 - axis.percent(value), "")
        yield tag("text", axis.scale.tick(value), x="-6", y=_at(place), dy="4", text_anchor="end")


def _series(series: Series, places: Sequence[tuple[float, float]]) -> Markup:
    line = tag("polyline", points=" ".join(f"{x:.2f},{y:.2f}" for x, y in places))
    marker = tag("path", d=MARKERS[series.marker][1], kind="marker small" if series.joined else "marker")
    markers = (tag("svg", marker, x=_at(x), y=_at(y)) for x, y in places if series.marker)
    return tag("g", _stretched(line) if series.joined else None, markers, style=f"color:{series.colour}")


def _labels(labelled: Sequence[tuple[tuple[float, float], str]]) -> Iterator[Markup]:
    """A label that would cover an earlier one on a phone goes below its point, or is left out."""
    taken: list[tuple[float, float, float]] = []
    for (x, y), label in labelled:
        width, centre = LETTER * len(label := _short(label)), x / 100 * NARROWEST
        anchor = "start" if centre < width / 2 else "end" if centre + width / 2 > NARROWEST else "middle"
        left = centre - width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        for shift in (-12, 22):
            top = y / 100 * HEIGHT + shift
            if all(left > end or left + width < start or abs(top - at) > LINE for start, end, at in taken):
                taken.append((left, left + width, top))
                yield tag("text", label, x=_at(x), y=_at(y), dy=str(shift), text_anchor=anchor, kind="label")
                break


def _short(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= LONGEST_LABEL else f"…{label[1 - LONGEST_LABEL :]}"
