"""Quantization in the summary and the report: each site's damage against its time, and the worst sites' values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from lpcore import Coverage, Outcome
from lpcore.quantization.shim import CAST_OPTIONS
from lpcore.report import (
    Content,
    SpaceReport,
    StoredRun,
    by_reason,
    code,
    meter,
    note,
    plots,
    section,
    table,
    tag,
    words,
)
from lpcore.report.plots import Scale, Series

LABELLED = 6
COMMONEST_REASONS = 3
LEAST_DAMAGE = 1e-9  # for a logarithmic scale
DAMAGE = (
    "Damage is an estimate: the energy of the rounding and clipping errors in a site's weights and activations, as a "
    "share of their own energy. It shows where precision is lost, and not how much the metric minds. A site that "
    "stayed in float has the damage that it would do."
)

Figures = Mapping[str, Mapping[str, Any]]


class QuantizationReport(SpaceReport):
    def remarks(self, outcome: Outcome) -> Iterator[str]:
        if not (coverage := outcome.coverage):
            return
        yield from _coverage(coverage)
        yield from _left_in_float(coverage.unconverted, outcome.reasons or {})

    def sections(self, run: StoredRun) -> Content:
        return _sites(run), _values(run)

    def advice(self, outcome: Outcome) -> str | None:
        if outcome.status == "not_met":
            return "calibrate on data more like the real input, with --calib"
        others = ["--objective size"] * (outcome.objective != "size") + [
            f"--via {to}" for to in outcome.converts_to
        ]
        return f"try {words.listed(others, 'or')}" if others else None


def _coverage(coverage: Coverage) -> Iterator[str]:
    options, count = coverage.options or {}, coverage.integer_operators
    if coverage.rewritten and not (coverage.weight_share or coverage.time_share or count):
        yield "The float model was rewritten into a form with the same outputs. Nothing was quantized."
        return
    is_cast = options and options.keys() <= set(CAST_OPTIONS)
    verb = "converted" if is_cast else "quantized"
    text = f"Rewrote the float model exactly, then {verb}" if coverage.rewritten else verb.capitalize()
    text += f" {coverage.weight_share:.0%} of the weights"
    if coverage.time_share is not None:
        text += f", in layers that took {coverage.time_share:.0%} of the time"
    if options:
        text += f" (layers: {', '.join(f'{number} {option}' for option, number in options.items())})"
    has_count = count is not None and not is_cast
    yield f"{text}." + f" The saved model has {words.count(count or 0, 'integer operator')}." * has_count


def _left_in_float(unconverted: Mapping[str, str], searched: Mapping[str, str]) -> Iterator[str]:
    """A line for each kind of reason that the search gave, and for the commonest others."""
    kinds = defaultdict(list)
    for name, why in unconverted.items():
        kinds[why.partition(": ")[0] if name in searched else why].append(name)
    own = [kind for kind, names in kinds.items() if names[0] in searched]
    others = sorted((kind for kind in kinds if kind not in own), key=lambda kind: -len(kinds[kind]))
    for kind in [*own, *others[:COMMONEST_REASONS]]:
        first, *rest = kinds[kind]
        if not rest:
            yield f"1 operator{f', {first},' * (kind in own)} stays in float because {unconverted[first]}."
        elif all(unconverted[name] == unconverted[first] for name in rest):
            yield f"{1 + len(rest):,} operators stay in float, each because {unconverted[first]}."
        else:
            example = unconverted[first].removeprefix(kind)
            yield f"{1 + len(rest):,} operators stay in float, each because {kind}. Take {first}{example}."


def _sites(run: StoredRun) -> Content:
    if not run.chosen:
        return None
    figures: Figures = run.illustration.get("sites", {})
    choices, kinds = run.chosen.recipe.choices, {site.name: site.kind for site in run.layout.sites}
    reasons = {**run.reasons, **_unconverted(run)}
    cost, shares = _shares(run, figures)
    ranked = sorted(choices, key=lambda name: -_damage(figures, name))
    largest = max(shares.values(), default=0)

    def row(rank: int, name: str) -> list[Content]:
        own, option = figures.get(name), choices[name]
        judged = f"as {own['judged_as']}: " if own and own["judged_as"] != option else ""
        damage = judged + plots.percent(float(f"{_damage(figures, name):.2g}")) if own else None
        share = [f"{shares[name]:.1%}", meter(shares[name] / largest)] if name in shares else None
        return [
            str(rank) if own else None,
            code(name),
            kinds.get(name),
            option,
            damage,
            share,
            reasons.get(name),
        ]

    series = []
    for number, option in enumerate(sorted(set(choices.values()), key=lambda option: option == "float")):
        names = [name for name in ranked if choices[name] == option and name in shares]
        labels = [str(rank) for name in names[:LABELLED] if (rank := ranked.index(name) + 1) <= LABELLED]
        colour, marker = (plots.RED, "D") if option == "float" else (plots.PALETTE[number % 4], "o")
        dots = [(shares[name], _damage(figures, name)) for name in names]
        series.append(Series(option, dots, colour, marker, labels=labels))
    axes = (
        Scale(f"Share of the sites' {cost} in the original", plots.percent),
        Scale("Damage", plots.percent, "log"),
    )
    head = [">Rank", "Site", "Kind", "Option", ">Damage", f">Share of {cost}", "Why"]
    return section(
        "Sites",
        note(run.illustration.get("damage_is", DAMAGE)) if figures else None,
        plots.points(series, *axes),
        table(head, (row(rank, name) for rank, name in enumerate(ranked, 1)), shown=8),
        by_reason("Left in float", _unconverted(run)),
    )


def _unconverted(run: StoredRun) -> Mapping[str, str]:
    return run.result.coverage.unconverted if run.result and run.result.coverage else {}


def _damage(figures: Figures, name: str) -> float:
    return max(LEAST_DAMAGE, float(figures.get(name, {}).get("damage") or 0))


def _shares(run: StoredRun, figures: Figures) -> tuple[str, dict[str, float]]:
    """Each site's share: of time, or of multiply-adds where this machine's time says nothing."""
    is_timed = (not run.result or run.result.speed_measured) and any(
        own["seconds"] for own in figures.values()
    )
    costs = {name: own["seconds" if is_timed else "macs"] for name, own in figures.items()}
    total = sum(costs.values())
    return "time" if is_timed else "multiply-adds", {
        name: cost / total for name, cost in costs.items() if total
    }


def _values(run: StoredRun) -> Content:
    if not (histograms := run.illustration.get("histograms")):
        return None

    def span(low: float, high: float) -> str:
        return f"{plots.brief(low)} to {plots.brief(high)}"

    def seen(each: Mapping[str, Any]) -> str:
        return span(each["start"], each["start"] + each["step"] * len(each["counts"]))

    def caption(each: Mapping[str, Any]) -> Content:
        return tag("div", code(each["site"])), f"Range {span(*each['range'])}, of {seen(each)}"

    return section(
        "Values at the worst sites",
        note(
            "Each site's most damaged activation in calibration, on a logarithmic count and without zeros. The green "
            "band is the chosen range: values outside it are clipped, and a wider one has coarser steps."
        ),
        tag("div", (plots.histogram(each, caption(each)) for each in histograms), kind="small-plots"),
    )
