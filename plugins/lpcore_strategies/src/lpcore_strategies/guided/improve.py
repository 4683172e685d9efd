"""What is tried only with budget to spare, or when nothing else has passed."""

from lpcore import Recipe, Trial
from lpcore_strategies.guided.costs import CostModel
from lpcore_strategies.guided.damage import damaging_runs
from lpcore_strategies.guided.record import Record, gain_of
from lpcore_strategies.guided.starts import with_best_knobs
from lpcore_strategies.trials import beats

LEAST_SAVING = 0.005
WORTH_A_TRY = 2  # times the tolerated damage


def improve(record: Record) -> None:
    study = record.study
    failures = [trial for trial in record.failures if not trial.error and record.may_win(trial.recipe)]
    if failed := min(failures, key=lambda trial: trial.divergence, default=None):
        turned = with_best_knobs(study, failed.recipe)
        is_likely = study.keeps_improving or study.probe([turned])[0] <= WORTH_A_TRY * record.tolerated(
            failed
        )
        if is_likely and record.may_win(turned):
            record.evaluate(turned)
    accurate = max((trial for trial in record.trials.values() if trial.accurate), key=gain_of, default=None)
    if accurate and study.keeps_improving:
        for target in dict.fromkeys([*([failed.recipe] if failed else []), *study.layout.presets]):
            accurate = _win_back(record, accurate, target)


def _win_back(record: Record, best: Trial, target: Recipe) -> Trial:
    """Moves runs of sites to the target's options, the least damaging for their saving first."""
    study = record.study
    costs = CostModel(study, target.with_knobs(best.recipe.knobs), best.recipe)
    saving = {site: share for site, share in costs.savings.items() if share > 0}
    if not saving:
        return best
    runs = damaging_runs(study, costs.strong, saving)
    savings = {run: sum(saving[site] for site in run) for run in runs}
    recipe = best.recipe
    for run in sorted(
        (run for run in runs if savings[run] > LEAST_SAVING), key=lambda r: runs[r] / savings[r]
    ):
        recipe = recipe.with_choices({site: target.choices[site] for site in run})
        if beats(study, study.measure([recipe])[0], best.measurement):  # or else the next run joins it
            trial = record.evaluate(recipe)
            best = trial if trial.accurate else best
            recipe = best.recipe
    return best
