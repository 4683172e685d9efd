"""The backends that a run tried, for the summary and the report."""

from collections.abc import Iterator

from lpcore import Outcome, RouteOutcome
from lpcore.report import words
from lpcore.report.markup import Content, section, table

SHOWN_OBJECTIVES = ("latency", "throughput", "size", "accuracy")
OUTCOMES = {
    "chosen": "chosen",
    "beaten": "within the limits, but not the best",
    "missed": "missed the goal",
    "dropped": "not searched, since a quick estimate of its best model gained less",
    "skipped": "skipped",
}


def _routes(result: Outcome) -> tuple[RouteOutcome, ...]:
    """Those of the search that had a choice."""
    return next((search.routes for search in (result, *result.stages) if len(search.routes) > 1), ())


def _table(result: Outcome) -> tuple[list[str], list[list[str]]]:
    """The headings, of which those of numbers start with `>`, and the rows."""
    has_own = result.objective not in SHOWN_OBJECTIVES

    def cells(route: RouteOutcome) -> list[str]:
        about = "about " * (route.status == "dropped")
        ratios = [
            (route.gain, "throughput") if result.objective == "throughput" else (route.speedup, "latency")
        ]
        ratios += [(route.gain, result.objective)] * has_own
        notes = [route.reason, route.model and f"kept as {route.model}"]
        return [
            route.backend + (f", via {route.via}" if route.via else ""),
            *(about + words.gain(ratio.value, objective) if ratio else "" for ratio, objective in ratios),
            words.size(route.size_bytes) or "",
            "" if route.loss is None else words.lost(result, route.loss),
            ": ".join(filter(None, [OUTCOMES[route.status], *notes])),
        ]

    head = [
        "Backend",
        ">Speed",
        *[f">{result.objective.capitalize()}"] * has_own,
        ">Size",
        ">Loss",
        "Outcome",
    ]
    return head, list(map(cells, _routes(result)))


def baseline(result: Outcome) -> Iterator[str]:
    """Says which backend runs the result and what its figures are over, where those differ."""
    if result.baseline_backend not in (None, result.backend) and result.best:
        yield (
            f"The model runs on {result.backend}. Speed and loss count from the original on {result.baseline_backend}."
        )


def lines(result: Outcome) -> Iterator[str]:
    head, rows = _table(result)
    if rows:
        rows.insert(0, [heading.removeprefix(">") for heading in head])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield from (f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def suggestion(result: Outcome) -> str | None:
    name = result.faster_backend
    return name and f"On this CPU, {name} is often much faster. Add --backend auto to try it too."


def sentences(result: Outcome) -> Iterator[str]:
    return filter(None, [*baseline(result), suggestion(result)])


def page_section(result: Outcome | None) -> Content:
    return section("Backends", table(*_table(result))) if result else None
