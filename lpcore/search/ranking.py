"""Ranks trials: the best that pass, the closest miss, and the trades between loss and gain."""

from collections.abc import Callable, Iterable

from lpcore.contracts import Layout, Recipe, Trial
from lpcore.measure.goal import Limits

FINALISTS = 3
SAME_GAIN = 0.03  # gains further apart than this differ, however wide their intervals are


def finalists(trials: Iterable[Trial], layout: Layout, *, by_loss: bool) -> list[Trial]:
    """The best passing trials. Of those whose gains are equal within noise, the closest to the original leads."""
    passed = [trial for trial in trials if trial.passed]
    if by_loss or not passed:
        return sorted(passed, key=lambda trial: (trial.loss, trial.divergence))[:FINALISTS]
    best = max((trial.measurement.gain for trial in passed), key=lambda gain: gain.value)

    def rank(trial: Trial) -> tuple[float, ...]:
        gain = trial.measurement.gain
        tied = gain.high >= best.low and gain.value >= best.value * (1 - SAME_GAIN)
        changed = len(layout.changed(trial.recipe))
        return (0, trial.divergence, trial.loss, changed) if tied else (1, -gain.value)

    return sorted(passed, key=rank)[:FINALISTS]


def closest(trials: Iterable[Trial], limits: Limits, changes: Callable[[Recipe], bool]) -> Trial | None:
    """The trial that misses the limits by least, or of those that keep them, the one that gains most."""

    def distance(trial: Trial) -> tuple[bool, float, bool, float]:
        measured = trial.measurement
        miss = max(0.0, trial.loss - limits.allowed_loss) / (abs(limits.baseline) or 1)
        miss += limits.excess(measured.size_bytes, measured.latency_ms, measured.removed)
        return not changes(trial.recipe), miss, not trial.accurate, -measured.gain.value

    return min((trial for trial in trials if not trial.error), key=distance, default=None)


def frontier(trials: Iterable[Trial]) -> list[Trial]:
    """The trials that gain, and that no other beats on both loss and gain. The most accurate is first."""
    whole = (t for t in trials if t.measurement.improves and not (t.error or t.abandoned))
    found: list[Trial] = []
    for trial in sorted(whole, key=lambda trial: (trial.loss, -trial.measurement.gain.value)):
        if not found or trial.measurement.gain.value > found[-1].measurement.gain.value:
            found.append(trial)
    return found
