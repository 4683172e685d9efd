"""Figures as the summary and the report write them."""

from collections import Counter
from collections.abc import Sequence

from lpcore import Estimate, Layout, Outcome, Recipe, Trial
from lpcore.config.units import format_figure
from lpcore.measure.goal import COUNTED, loss_scale

MOST_KINDS, MOST_NAMED = 7, 6
GAINS = {
    "latency": "as fast",
    "throughput": "the throughput",
    "size": "smaller",
    "memory": "less memory",
    COUNTED: "cheaper (counted, not timed)",
}
SETBACKS = {"size": ("the same size", "larger"), "memory": ("the same memory", "more memory")}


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


def loss(value: float, scale: float | None) -> str:
    """A loss as a share of `scale`, or without one in the metric's own units."""
    return f"{value / abs(scale) + 0.0:.2%}" if scale else format_figure(value + 0.0, 3)


def lost(result: Outcome, value: float, baseline: float | None = None) -> str:
    """A loss in the terms in which the run's limit was stated. `baseline` is the original's score on other data."""
    return loss(value, loss_scale(result.limits.loss_set_by, baseline or result.baseline.metric))


def gain(value: float, objective: str) -> str:
    """A gain with what it is a gain in, such as "2.10× as fast" or "3.90× smaller"."""
    if objective in SETBACKS and 0 < round(value, 2) <= 1:
        same, worse = SETBACKS[objective]
        return same if round(value, 2) == 1 else f"{1 / value:.2f}× {worse}"
    return f"{value:.2f}× {better(objective)}"


def better(objective: str) -> str:
    """The words that follow a gain's factor."""
    return GAINS.get(objective, f"better on {objective}")


def gained_in(result: Outcome) -> str:
    """What the run's gains are gains in. A run for accuracy has them in what it limits."""
    if result.best and result.best.objective is None:
        return COUNTED
    limited = "latency" if result.limits.latency_ms else "size"
    return limited if result.objective == "accuracy" else result.objective


def achieved(result: Outcome) -> str | None:
    """The gain of the run's result, or of its closest candidate."""
    return gain(result.best.gain.value, gained_in(result)) if result.best else None


def interval(ratio: Estimate) -> str:
    return f"{ratio.low:.2f} to {ratio.high:.2f}"


def conditions(statistic: str | None, batch_size: float | None, threads: int | None) -> str:
    """What a latency is, and what the model was timed with."""
    batch = f"batch {score(batch_size)}" if batch_size else None
    return ", ".join(filter(None, [statistic, batch, count(threads, "thread") if threads else None]))


def listed(parts: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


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
