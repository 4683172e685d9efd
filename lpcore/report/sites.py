"""For quantization: each site's damage against its time, why it stayed in float, and the worst sites' values."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from lpcore.report import plots, words
from lpcore.report.markup import Content, Markup, code, folded, meter, note, section, table, tag
from lpcore.report.plots import Scale, Series
from lpcore.report.stored import StoredRun

LABELLED, NAMED = 6, 3
LEAST_DAMAGE = 1e-9  # for a logarithmic scale
DAMAGE = (
    "Damage is an estimate: the energy of the rounding and clipping errors in a site's weights and activations, as a "
    "share of their own energy. It shows where precision is lost, and not how much the metric minds. A site that "
    "stayed in float has the damage that it would do."
)

Figures = Mapping[str, Mapping[str, Any]]


def sites(run: StoredRun) -> Markup | None:
    if run.space != "quantization" or not run.chosen:
        return None
    figures: Figures = (run.about_chosen("illustrate") or {}).get("sites", {})
    choices, kinds = run.chosen.recipe.choices, {site.name: site.kind for site in run.layout.sites}
    reasons = {**_unconverted(run), **(run.result.get("reasons") or {})}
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
        note(DAMAGE) if figures else None,
        plots.points(series, *axes),
        table(head, (row(rank, name) for rank, name in enumerate(ranked, 1)), shown=8),
        left_alone("Left in float", _unconverted(run)),
    )


def _unconverted(run: StoredRun) -> Mapping[str, str]:
    reasons: Mapping[str, str] = (run.result.get("coverage") or {}).get("unconverted", {})
    return reasons


def _damage(figures: Figures, name: str) -> float:
    return max(LEAST_DAMAGE, float(figures.get(name, {}).get("damage") or 0))


def _shares(run: StoredRun, figures: Figures) -> tuple[str, dict[str, float]]:
    """Of time, or of multiply-adds where this machine's time says nothing."""
    is_timed = run.result.get("speed_measured", True) and any(own["seconds"] for own in figures.values())
    costs = {name: own["seconds" if is_timed else "macs"] for name, own in figures.items()}
    total = sum(costs.values())
    return "time" if is_timed else "multiply-adds", {
        name: cost / total for name, cost in costs.items() if total
    }


def left_alone(title: str, reasons: Mapping[str, str]) -> Content:
    """Names, grouped by their reason."""
    alike = defaultdict(list)
    for name, reason in reasons.items():
        alike[reason].append(name)

    def listed(names: list[str]) -> Content:
        lines = [tag("div", code(name)) for name in names]
        return lines if len(names) <= NAMED else folded(words.count(len(names), "name"), lines)

    rows = ([str(len(names)), reason, listed(names)] for reason, names in alike.items())
    return [tag("h3", title), table([">Count", "Why", "Which"], rows)] if alike else None


def values(run: StoredRun) -> Markup | None:
    if not (histograms := (run.about_chosen("illustrate") or {}).get("histograms")):
        return None

    def span(low: float, high: float) -> str:
        return f"{plots.brief(low)} to {plots.brief(high)}"

    def seen(each: Mapping[str, Any]) -> str:
        return span(each["start"], each["start"] + each["step"] * len(each["counts"]))

    def caption(each: Mapping[str, Any]) -> Content:
        return tag("div", code(each["site"])), f"Range {span(*each['range'])}, of {seen(each)}"

    if not plots.available():
        rows = ([code(h["site"]), code(h["tensor"]), seen(h), span(*h["range"])] for h in histograms)
        return section(
            "Values at the worst sites", table(["Site", "Tensor", ">Values", ">Chosen range"], rows)
        )
    return section(
        "Values at the worst sites",
        note(
            "Each site's most damaged activation in calibration, on a logarithmic count and without zeros. The green "
            "band is the chosen range: values outside it are clipped, and a wider one has coarser steps."
        ),
        tag("div", (plots.histogram(each, caption(each)) for each in histograms), kind="small-plots"),
    )
