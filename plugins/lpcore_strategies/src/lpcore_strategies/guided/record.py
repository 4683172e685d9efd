"""What the trials so far say: which gain there is to beat, and how much damage the limit tolerates."""

import math

from lpcore import Measurement, Recipe, Study, Trial
from lpcore_strategies.guided.reasons import Reasons
from lpcore_strategies.trials import MUCH_LARGER, attempt, noise

FREE_TRIALS = 3  # each one after these must promise twice as much as the one before
AIM = 0.9  # of the allowed loss
# Loss grows as a power of the damage: the root for flipped answers, and about the first for smooth metrics.
LEAST_POWER, USUAL_POWER, MOST_POWER = 0.5, 0.75, 1.5
APART = 1.5  # a metric is too noisy to show the power between damages that are closer than this
FAINT = 0.25  # and to tell a loss under this share of the limit from none
UNKNOWN_SHARE = 0.3  # of a failed trial's damage, where its loss says nothing


class Record:
    def __init__(self, study: Study) -> None:
        self.study, self.reasons = study, Reasons(study)
        self.trials: dict[Recipe, Trial] = {}
        mildest = study.layout.mildest
        is_rival = mildest in study.layout.presets and not study.layout.changed(mildest)
        self._untouched = mildest if is_rival else None

    def evaluate(self, recipe: Recipe) -> Trial:
        trial = attempt(self.study, recipe, abandon=not self.study.seeks_accuracy)
        self.trials[trial.recipe] = trial
        return trial

    @property
    def best(self) -> Trial | None:
        return max((trial for trial in self.trials.values() if trial.passed), key=gain_of, default=None)

    @property
    def failures(self) -> list[Trial]:
        """The trials that change some site and are not accurate, the one that gains most first."""
        failed = (t for t in self.trials.values() if not t.accurate and self.study.layout.changed(t.recipe))
        return sorted(failed, key=gain_of, reverse=True)

    @property
    def reserve(self) -> Measurement | None:
        """The untouched model's measurement, while a rewriting or another runtime makes it a gain without a trial."""
        if self._untouched is None or self._untouched in self.trials:
            return None
        (cost,) = self.study.measure([self._untouched])
        return cost if cost.fits and (cost.improves or not self.study.original_fits) else None

    @property
    def _bar(self) -> float:
        """The gain that the run has without another find."""
        best, reserve = self.best, self.reserve
        return max(
            self.study.original_fits, gain_of(best) if best else 0, reserve.gain.value if reserve else 0
        )

    def clears(self, recipe: Recipe) -> bool:
        """Whether the recipe is measured to gain enough over what the run has for one more trial."""
        (cost,) = self.study.measure([recipe])
        margin = noise(self.study)
        if (self.best or self.reserve) and not self.study.keeps_improving:
            spent = len(self.trials) + (not self.best)
            margin *= 2 ** max(0, spent - FREE_TRIALS)
        return cost.fits and cost.gain.value > self._bar * (1 + margin)

    def may_win(self, recipe: Recipe) -> bool:
        """Whether measurement leaves the recipe a chance to be the result. With nothing else in hand, doubt is one."""
        (cost,) = self.study.measure([recipe])
        margin, best, reserve = 1 + noise(self.study), self.best, self.reserve
        if not (best or reserve):
            return cost.fits and (cost.improves or cost.gain.high > self._bar * margin)
        is_smaller = reserve and MUCH_LARGER * (cost.size_bytes or 0) < (reserve.size_bytes or 0)
        if is_smaller and cost.improves and not best:  # then a tie is enough
            return cost.fits and cost.gain.value * margin >= self._bar
        return cost.fits and cost.gain.value > self._bar * margin

    def tolerated(self, failed: Trial) -> float:
        """The damage at which the loss should be just within the limit, from a failure and the trial nearest to it."""
        (damage,), allowed = self.study.probe([failed.recipe]), self.study.allowed_loss
        if not 0 < damage < math.inf:
            return damage
        others = zip(self.study.probe(list(self.trials)), self.trials.values(), strict=True)
        usable = [(d, trial) for d, trial in others if 0 < d < math.inf and not trial.error]
        below = max(((d, t.loss) for d, t in usable if t.accurate and d < damage), default=None)
        above = min(((d, t.loss) for d, t in usable if d > APART * damage and t.loss > allowed), default=None)
        if not 0 < allowed < failed.loss < math.inf:
            return math.sqrt(damage * below[0]) if below else UNKNOWN_SHARE * damage
        power = USUAL_POWER
        if other := below or above:
            power = math.log(failed.loss / max(other[1], FAINT * allowed)) / math.log(damage / other[0])
            power = min(max(power, 1 if other[1] < FAINT * allowed else LEAST_POWER), MOST_POWER)
        return float(damage * (AIM * allowed / failed.loss) ** (1 / power))


def gain_of(trial: Trial) -> float:
    return trial.measurement.gain.value
