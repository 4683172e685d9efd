"""The default strategy. It asks cheap questions first, and spends full evaluations only on finalists.

1. `starts` ranks the space's presets by probe and measured gain, and tunes the one that is up next.
2. If that one is not accurate, `trade` gives up the sites that do the most damage for what they save, and
   bisects for the fewest that will do.
3. With budget left, `improve` tries to win sites back.
"""

from lpcore import Recipe, Study, Trial
from lpcore_strategies.guided.improve import improve
from lpcore_strategies.guided.starts import ladder, tuned, with_best_knobs
from lpcore_strategies.guided.trade import mildest_that_fits, trade


class Guided:
    def search(self, study: Study) -> None:
        rungs = ladder(study, study.layout.presets)
        if study.seeks_accuracy:
            mildest_that_fits(study, rungs)
            return
        failed, accurate = _bracket(study, rungs)
        if failed and study.strained:  # the first ladder was ranked by probes that could not see the fault
            remedy = with_best_knobs(study, failed.recipe)
            failed, accurate = _bracket(study, ladder(study, [*study.layout.presets, remedy]))
        if failed and (failed.measurement.fits or failed.error):
            accurate = trade(study, failed, accurate)
        if study.keeps_improving or not (accurate and accurate.passed):
            improve(study, failed, accurate)


def _bracket(study: Study, rungs: list[Recipe]) -> tuple[Trial | None, Trial | None]:
    """The mildest rung that is not accurate, and the strongest that is."""
    failed = accurate = None
    low, high, index = -1, len(rungs), 0  # the strongest goes first, since it usually passes
    while high - low > 1:
        (trial,) = study.evaluate([tuned(study, rungs[index])], abandon=True)
        if trial.accurate:
            accurate, high = trial, index
        else:
            failed, low = trial, index
        index = (low + high) // 2
    return failed, accurate
