"""What the strategies share: when to stop, and which of two trials is nearer the goal."""

import math
from collections.abc import Iterable, Iterator, Sequence

from lpcore import Measurement, Recipe, Study, Trial

MUCH_LARGER = 1.25


def attempt(study: Study, recipe: Recipe, *, abandon: bool = False) -> Trial:
    return study.evaluate([recipe], abandon=abandon)[0]


def in_turn(study: Study, recipes: Sequence[Recipe], *, abandon: bool = False) -> Iterator[Trial]:
    """Evaluates each when it is asked for, and lets workers look ahead."""
    for number, recipe in enumerate(recipes):
        study.anticipate(recipes[number:])
        yield attempt(study, recipe, abandon=abandon)


def run_until_passed(study: Study, trials: Iterable[Trial]) -> None:
    """Draws lazily evaluated trials until one passes, or all of them if the study keeps improving."""
    for trial in trials:
        if trial.passed and not study.keeps_improving:
            return


def noise(study: Study) -> float:
    """The relative difference in gain that is not worth a trial."""
    return 0.03 if study.cost_unit == "seconds" else 0.015


def beats(study: Study, one: Measurement, other: Measurement) -> bool:
    """Whether one measurement is better: on the limits, or by more than noise.

    Timings taken apart differ by more than their intervals say.
    """
    if one.fits != other.fits:
        return one.fits
    margin = noise(study) if one.gain.low < one.gain.high else 0
    return one.gain.value > other.gain.value * (1 + margin) and one.gain.low > other.gain.value


def is_worthwhile(study: Study, trial: Trial) -> bool:
    """Whether only accuracy can stand between a trial and passing."""
    return trial.measurement.fits and (trial.measurement.improves or study.seeks_accuracy)


def merit(study: Study, trial: Trial) -> float:
    """A trial's rank, where higher is better.

    The tiers are failed, inaccurate, accurate and passed, and they do not overlap.
    """
    if trial.error:
        return 0.0
    closeness, gain = _squashed(-trial.loss), _squashed(math.log(trial.measurement.gain.value))
    if not trial.accurate:
        return 1 + closeness
    if not trial.passed:
        return 2 + (closeness if is_worthwhile(study, trial) else gain)
    return 3 + (closeness if study.seeks_accuracy else gain)


def _squashed(value: float) -> float:
    return 0.5 + math.atan(value) / math.pi
