"""Pruning in the summary and the report: what each group of channels loses on its own, and how wide it ended."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lpcore import Outcome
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
)
from lpcore.report.plots import Scale, Series
from lpcore.search import questions
from lpcore.search.asking import QuestionKind

LABELLED = 4
COMPARED_AT = 0.25
LEAST_HARM = 1e-6  # for a logarithmic scale

Curves = dict[str, dict[str, float]]
"""By site, the harm that each option does."""


class PruningReport(SpaceReport):
    def changes(self, description: Mapping[str, Any]) -> Iterator[str]:
        if "sparsity" in description:
            yield (
                f"{description['sparsity']:.1%} of the layers' weights are zero. Dense kernels multiply zeros too, so "
                "any speed-up above is noise; the gain is in a compressed file, or on hardware made for sparsity."
            )
            return
        work, weights = description["macs_removed"], description["weights_removed"]
        yield f"Removed {work:.1%} of the multiply-adds and {weights:.1%} of the weights."
        for why, number in Counter(description["left_whole"].values()).most_common(3):
            yield f"{'1 layer stays whole' if number == 1 else f'{number:,} layers stay whole, each'} because {why}."

    def aim(self, run: StoredRun) -> str | None:
        stated = run.amount
        if ratio := stated.get("ratio"):  # of which a killed run's journal knows only that there was one
            return (
                f"Remove {'a given share' if isinstance(ratio, str) else f'{ratio:.0%}'} of the multiply-adds"
            )
        if stated.get("threshold"):
            return f"Prune each group as far as it alone loses {stated['threshold']:.2%}"
        return f"A sparsity of {stated['sparsity']}" if stated.get("sparsity") else None

    def achievement(self, run: StoredRun) -> str | None:
        if "sparsity" in (found := run.description):
            return f"{found['sparsity']:.0%} of the weights zeroed"
        is_no_faster = found and run.chosen and not run.chosen.measurement.improves
        return f"{found['macs_removed']:.0%} of the multiply-adds removed" if is_no_faster else None

    def advice(self, outcome: Outcome) -> str | None:
        step = "remove less, or win the loss back by training, with --train-fn"
        return step if outcome.status == "not_met" else None

    def sections(self, run: StoredRun) -> Content:
        if "sparsity" in (found := run.description):
            rows = ([code(name), [f"{share:.1%}", meter(share)]] for name, share in found["layers"].items())
            return section("Pruning", table(["Layer", ">Weights that are zero"], rows))
        groups = table(["Group", ">Layers", ">Channels", ">Kept", "Why"], _groups(run, found))
        return section("Pruning", _plot(run), groups, by_reason("Left whole", found.get("left_whole", {})))


def _groups(run: StoredRun, found: Mapping[str, Any]) -> Iterator[list[Content]]:
    for group in found.get("groups", ()):
        name, members, share = group["name"], group["members"], group["kept"] / group["channels"]
        layers = tag("span", str(len(members)), title="\n".join(map(str, members)))
        widths = f"{group['channels']} → {group['kept']}"
        yield [code(name), layers, widths, [f"{share:.0%}", meter(share)], run.reasons.get(name)]


def curves(
    run: StoredRun, question: QuestionKind[..., float | None], harm: Callable[[float], float]
) -> Curves:
    """The answers about recipes that change exactly one site: the largest set that was asked alike."""
    whole = {site.name: site.options[0] for site in run.layout.sites}
    sets: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    for arguments, answer in run.journal.each(question):
        recipe = arguments["recipe"]
        changed = [pair for pair in recipe.choices.items() if whole.get(pair[0]) != pair[1]]
        if answer is not None and len(changed) == 1 and changed[0][1].isdecimal():
            sets[repr([dict(recipe.knobs), arguments.get("rough")])][changed[0][0]][changed[0][1]] = harm(
                answer
            )
    return max(sets.values(), key=_points, default={})


def _points(found: Curves) -> int:
    return sum(map(len, found.values()))


def _plot(run: StoredRun) -> Content:
    baseline = run.baseline or 0
    estimated = curves(run, questions.estimate, lambda metric: (metric - baseline) / (abs(baseline) or 1))
    probed = curves(run, questions.probe, lambda divergence: max(divergence, LEAST_HARM))
    if is_estimated := _points(estimated) >= _points(probed):
        found, harm = (
            estimated,
            Scale(f"Change in {run.metric}", plots.percent if baseline else "{:g}".format),
        )
    else:
        found, harm = probed, Scale("Divergence of the outputs", "{:g}".format, "log")
    widths = {site.name: int(site.options[0]) for site in run.layout.sites if site.name in found}
    choices = run.chosen.recipe.choices if run.chosen else {}

    def dot(name: str, option: str) -> tuple[float, float]:
        return 1 - int(option) / widths[name], found[name][option]

    def line(name: str, title: str | None, colour: str) -> Series:
        dots = sorted([*(dot(name, option) for option in found[name]), *[(0.0, 0.0)] * is_estimated])
        return Series(title, dots, colour, "o" if title or len(dots) == 1 else "", joined=True)

    def sensitivity(name: str) -> float:
        """Curves end at different shares, and are compared at one."""
        shares, harms = np.transpose([(0, 0), *sorted(dot(name, option) for option in found[name])])
        return float(np.interp(COMPARED_AT, shares, np.abs(harms)) * max(1, COMPARED_AT / shares[-1]))

    ranked = sorted(found, key=sensitivity, reverse=True)
    series = [line(name, None, plots.GREY) for name in ranked[LABELLED:]]
    series += [
        line(name, name, colour) for name, colour in zip(ranked[:LABELLED], plots.PALETTE, strict=False)
    ]
    chosen = [dot(name, choices[name]) for name in found if choices.get(name) in found[name]]
    series.append(Series("Chosen width", chosen, plots.INK, "D"))
    figure = plots.points(series, Scale("Share of the group's channels removed", plots.percent), harm)
    about = "Each curve is one group pruned alone, without training. The most sensitive groups are in colour."
    return figure and [note(about), figure]
