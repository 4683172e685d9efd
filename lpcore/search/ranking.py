"""Ranks trials: the best that pass, the closest miss, and the trades between loss and gain."""

from collections.abc import Callable, Iterable, Sequence

from lpcore.contracts import Estimate, Recipe, Trial
from lpcore.measure.goal import Limits

FINALISTS = 3
SAME_GAIN = 0.03  # gains further apart than this differ, however wide their intervals are
MUCH_LARGER = 1.25


def outruns(one: Estimate, other: Estimate) -> bool:
    """Whether one gain is higher than another by more than noise."""
    return one.value > other.value * (1 + SAME_GAIN) and one.low > other.value


def finalists(
    trials: Iterable[Trial],
    changed: Callable[[Recipe], Sequence[str]],
    *,
    by_loss: bool,
    prefers_changed: bool,
) -> list[Trial]:
    """The best passing trials, given the sites that a recipe changes.

    One that changes none goes last with `prefers_changed`, or if a much smaller one gains as much.
    """
    passed = [trial for trial in trials if trial.passed]
    others = [trial.measurement for trial in passed if changed(trial.recipe)]

    def gives_way(trial: Trial) -> bool:
        own = trial.measurement
        smaller = (each for each in others if MUCH_LARGER * (each.size_bytes or 0) < (own.size_bytes or 0))
        is_matched = not by_loss and any(not outruns(own.gain, each.gain) for each in smaller)
        return not changed(trial.recipe) and (prefers_changed or is_matched)

    last = list(filter(gives_way, passed))
    first = [trial for trial in passed if trial not in last]
    return [*_ranked(first, changed, by_loss), *_ranked(last, changed, by_loss)][:FINALISTS]


def _ranked(passed: list[Trial], changed: Callable[[Recipe], Sequence[str]], by_loss: bool) -> list[Trial]:
    """The best first. Of those whose gains are equal within noise, the closest to the original leads."""
    if by_loss or not passed:
        return sorted(passed, key=lambda trial: (trial.loss, trial.divergence))
    best = max((trial.measurement.gain for trial in passed), key=lambda gain: gain.value)

    def rank(trial: Trial) -> tuple[float, ...]:
        gain = trial.measurement.gain
        tied = gain.high >= best.low and gain.value >= best.value * (1 - SAME_GAIN)
        return (0, trial.divergence, trial.loss, len(changed(trial.recipe))) if tied else (1, -gain.value)

    return sorted(passed, key=rank)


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
