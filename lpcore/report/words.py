"""Figures as the summary and the report write them."""

from collections import Counter

from lpcore import Layout, Recipe, Trial
from lpcore.config.units import format_figure

MOST_KINDS, MOST_NAMED = 7, 6
GAINS = {"latency": "as fast", "throughput": "the throughput", "size": "smaller", "memory": "less memory"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def milliseconds(value: float | None) -> str | None:
    return None if value is None else f"{format_figure(value, 3)} ms"


def size(value: float | None) -> str | None:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if value and value >= scale:
            return f"{value / scale:.1f} {unit}"
    return None if value is None else f"{value:.0f} B"


def score(value: float | None) -> str | None:
    return None if value is None else format_figure(value)


def loss(value: float, baseline: float | None) -> str:
    return f"{value / abs(baseline):.2%}" if baseline else format_figure(value)


def gain(value: float, objective: str) -> str:
    if objective == "size" and round(value, 2) <= 1:
        return "the same size" if round(value, 2) == 1 else f"{1 / value:.2f}× larger"
    return f"{value:.2f}× {GAINS.get(objective, f'better on {objective}')}"


def recipe(chosen: Recipe, layout: Layout) -> str:
    parts = [f"{number} {option}" for option, number in Counter(chosen.choices.values()).most_common()]
    kinds = {option for site in layout.sites for option in site.options}
    if len(kinds) > MOST_KINDS or any(map(str.isdigit, kinds)):  # settings or widths
        changed = [f"{name}={chosen.choices[name]}" for name in layout.changed(chosen)]
        parts = (changed or ["as it is"]) if len(changed) <= MOST_NAMED else [f"{len(changed)} sites changed"]
    if layout.rewrites and not layout.changed(chosen):
        parts.append("rewritten")
    knobs = [f"{k.name}={chosen.knobs[k.name]}" for k in layout.knobs if chosen.knobs[k.name] != k.values[0]]
    return ", ".join([*parts, *knobs])


def outcome(trial: Trial) -> str:
    if trial.passed:
        return "passed"
    if trial.objection:
        return "refused"
    if trial.accurate:
        return "no gain" if trial.measurement.fits else "over a limit"
    return "abandoned" if trial.abandoned else "too much loss"
