"""The backends that a run tried, for the summary and the report."""

from collections.abc import Iterator

from lpcore import Outcome, RouteOutcome
from lpcore.report import words
from lpcore.report.markup import Content, note, section, table

HEAD = ("Backend", ">Speed", ">Size", ">Loss", "Outcome")
OUTCOMES = {
    "chosen": "chosen",
    "beaten": "within the limits, but not the best",
    "missed": "no model within the limits was better than the original",
    "dropped": "not searched, since a sketch of its best model gained less",
    "skipped": "skipped",
}


def _routes(result: Outcome) -> tuple[RouteOutcome, ...]:
    """Those of the search that had a choice."""
    return next((search.routes for search in (result, *result.stages) if len(search.routes) > 1), ())


def _cells(route: RouteOutcome, result: Outcome) -> list[str]:
    about, notes = (
        "about " * (route.status == "dropped"),
        [route.reason, route.model and f"kept as {route.model}"],
    )
    return [
        route.backend + (f", via {route.via}" if route.via else ""),
        f"{about}{route.speedup.value:.2f}×" if route.speedup else "",
        words.size(route.size_bytes) or "",
        "" if route.loss is None else words.loss(route.loss, result.baseline.metric),
        ": ".join(filter(None, [OUTCOMES[route.status], *notes])),
    ]


def baseline(result: Outcome) -> Iterator[str]:
    """Says which backend runs the result, and what its figures are over."""
    if result.baseline_backend:
        yield (
            f"The model runs on {result.backend}. Speed and loss count from the original on {result.baseline_backend}."
        )


def lines(result: Outcome) -> Iterator[str]:
    if rows := [_cells(route, result) for route in _routes(result)]:
        rows.insert(0, [heading.removeprefix(">") for heading in HEAD])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from (f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def suggestion(result: Outcome) -> str | None:
    name = result.faster_backend
    return name and f"On this CPU, {name} is often much faster. Add --backend auto to try it too."


def sentences(result: Outcome) -> Iterator[str]:
    return filter(None, [*baseline(result), suggestion(result)])


def page_section(result: Outcome | None) -> Content:
    if not (result and (routes := _routes(result))):
        return None
    return section(
        "Backends", note(baseline(result)), table(HEAD, (_cells(route, result) for route in routes))
    )
