"""What is tried only with budget to spare, or when nothing else has passed."""

from lpcore import Recipe, Study, Trial
from lpcore_strategies.guided.costs import CostModel
from lpcore_strategies.guided.damage import damaging_runs
from lpcore_strategies.guided.starts import with_best_knobs

LEAST_SAVING = 0.005


def improve(study: Study, failed: Trial | None, accurate: Trial | None) -> None:
    if failed and not failed.error:
        (trial,) = study.evaluate([with_best_knobs(study, failed.recipe)], abandon=True)
        accurate = trial if trial.accurate else accurate
    if accurate:
        for target in dict.fromkeys([*([failed.recipe] if failed else []), *study.layout.presets]):
            accurate = _win_back(study, accurate, target)


def _win_back(study: Study, best: Trial, target: Recipe) -> Trial:
    """Moves runs of sites to the target's options, the least damaging for their saving first."""
    costs = CostModel(study, target.with_knobs(best.recipe.knobs), best.recipe)
    saving = [site for site in costs.sites if costs.relative([site]) > 1]
    if not saving:
        return best
    runs = damaging_runs(study, target.with_knobs(best.recipe.knobs), saving)
    savings = {run: costs.relative(run) - 1 for run in runs}
    for run in sorted(
        (run for run in runs if savings[run] > LEAST_SAVING), key=lambda r: runs[r] / savings[r]
    ):
        recipe = best.recipe.with_choices({site: target.choices[site] for site in run})
        if study.measure([recipe])[0].gain.value > best.measurement.gain.value:
            (trial,) = study.evaluate([recipe], abandon=True)
            best = trial if trial.accurate else best
    return best
