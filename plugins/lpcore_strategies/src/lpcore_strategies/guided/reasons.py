"""Says why each site was left as it is, or given a milder option."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from lpcore import Recipe, Study, Trial
from lpcore_strategies.guided.costs import Run

SLIGHT = 0.02  # a run with less than this share of the tolerated damage was not given up for its damage


class Harm(NamedTuple):
    option: str
    run: Run
    damage: float


class Reasons:
    """Collects why sites were spared, and tells the study.

    What a reason has before its colon is the same for all sites of its kind, so that reports can group them.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._harms: dict[str, Harm] = {}
        self._losers: set[str] = set()
        self.tolerated = math.inf

    def note_damage(self, recipe: Recipe, runs: Mapping[Run, float]) -> None:
        self._harms |= {site: Harm(recipe.choices[site], run, runs[run]) for run in runs for site in run}

    def note_losers(self, before: Recipe, after: Recipe) -> None:
        self._losers.update(site for site, option in before.choices.items() if option != after.choices[site])

    def tell(self, recipes: Collection[Recipe], failures: Sequence[Trial]) -> None:
        for recipe in recipes:
            changed = set(self._study.layout.changed(recipe))
            harmful = [site for site in recipe.choices if self._is_harmful(site, recipe)]
            harmful.sort(key=lambda site: -self._harms[site].damage)
            reasons = {site: self._damage(self._harms[site]) for site in harmful}
            others = (site for site in recipe.choices if site not in changed and site not in reasons)
            self._study.explain(recipe, reasons | {s: self._other(s, recipe, failures) for s in others})

    def _is_harmful(self, site: str, recipe: Recipe) -> bool:
        if not (harm := self._harms.get(site)) or any(
            recipe.choices[s] == self._harms[s].option for s in harm.run
        ):
            return False
        return harm.damage > (SLIGHT * self.tolerated if math.isfinite(self.tolerated) else 0)

    def _damage(self, harm: Harm) -> str:
        count = len(harm.run) - 1
        company = f"with {count} neighbour{'s' * (count > 1)}" if count else "alone"
        if math.isinf(harm.damage):
            return f"it fails as {harm.option}: {company}, it gives a model that does not run or gives no numbers"
        limit = f", and the limit allows about {self.tolerated:.2g} for the whole model"
        return (
            f"as {harm.option} it does too much damage for what it saves: {company}, it makes the outputs "
            f"diverge from the original's by {harm.damage:.2g}{limit * math.isfinite(self.tolerated)}"
        )

    def _other(self, site: str, recipe: Recipe, failures: Sequence[Trial]) -> str:
        if site not in self._harms and site not in self._losers:
            for trial in (trial for trial in failures if trial.recipe.choices[site] != recipe.choices[site]):
                how = (
                    "failed"
                    if trial.error
                    else f"diverged from the original's outputs by {trial.divergence:.2g}"
                )
                return f"the trial that had it as {trial.recipe.choices[site]} did not pass: that model {how}"
        if self._study.cost_unit == "seconds":
            return "changing it makes the model no faster, once conversions are counted"
        return (
            f"changing it makes the model no {'smaller' if self._study.cost_unit == 'bytes' else 'cheaper'}"
        )
