"""The default strategy. It asks cheap questions first, and spends full evaluations only on what can win.

1. `starts` ranks the space's presets by probe and measured gain, and tunes the best. That one usually passes.
2. If not, the other presets and `formats` have their turn.
3. `trade` gives up the sites that do the most damage for what they save, until the `record` of the trials
   says that the rest is within the limit.
4. With budget left, or if nothing has passed, `improve` tries the slow knobs, and to win sites back.
5. Any preset that could still beat the result is evaluated.

Where the space has measured each site's damage itself, the search is `priced` instead.
"""

from lpcore import Recipe, Study, Trial
from lpcore_strategies.guided import priced
from lpcore_strategies.guided.formats import capped
from lpcore_strategies.guided.improve import improve
from lpcore_strategies.guided.record import Record, gain_of
from lpcore_strategies.guided.starts import ladder, trimmed, tuned, with_best_knobs
from lpcore_strategies.guided.trade import mildest_that_fits, trade
from lpcore_strategies.trials import beats

# A recipe whose loss is expected to be this many times the limit gets no trial.
HOPELESS = 1.5
HOPELESS_AT_LAST = 10  # for a preset, when the run would otherwise end with nothing


class Guided:
    def search(self, study: Study) -> None:
        if study.layout.knows_damage and (points := priced.path(study)):
            priced.search(study, points)
            return
        record = Record(study)
        try:
            if study.seeks_accuracy:
                mildest_that_fits(record, ladder(study, study.layout.presets))
            else:
                _seek_gain(record)
        finally:  # also when the budget is spent
            record.reasons.tell([*record.trials, study.layout.mildest], record.failures)


def _seek_gain(record: Record) -> None:
    study, layout = record.study, record.study.layout
    starts = [preset for preset in layout.presets if layout.changed(preset)] or list(layout.presets)
    first = tuned(study, trimmed(record, ladder(study, starts)[0]))
    if record.may_win(first) or study.measure([first])[0].error:
        record.evaluate(first)
    # If it passes, the presets are beaten already, and only noise could make one of them look better.
    rivals = [] if record.best else list(dict.fromkeys([*starts, *capped(layout)]))
    if rivals:
        _descend(record, rivals)
    if study.keeps_improving or not record.best:
        improve(record)
    for start in sorted(rivals, key=lambda start: -study.measure([start])[0].gain.value):
        is_new = not any(
            trial.passed and trial.recipe.choices == start.choices for trial in record.trials.values()
        )
        if (
            is_new
            and record.may_win(start)
            and not any(_rules_out(record, t, start) for t in record.failures)
        ):
            record.evaluate(start)

    best, reserve = record.best, record.reserve
    if reserve and (not best or beats(study, reserve, best.measurement)):
        if not record.evaluate(layout.mildest).passed:  # then it set the others too high a bar
            _seek_gain(record)
    elif not record.trials:  # nothing gains, and the result is to say by how much
        record.evaluate(first)


def _descend(record: Record, starts: list[Recipe]) -> None:
    """Finds the strongest start that is accurate, and trades towards it from the failure that gains most."""
    study = record.study
    if record.failures and study.strained:  # the knobs were turned by probes that could not see the fault
        starts = [*starts, with_best_knobs(study, record.failures[0].recipe)]
    for rung in ladder(study, [trimmed(record, start) for start in starts]):
        is_likely = not any(_is_hopeless(study, failed, rung) for failed in record.failures)
        if is_likely and record.may_win(rung) and record.may_win(rung := tuned(study, rung)):
            record.evaluate(rung)
    best = record.best
    for failed in record.failures[:1]:
        # Its absolute time, which a limit is on, may have been taken at a busy moment.
        is_in_doubt = not best and not failed.measurement.fits and gain_of(failed) > 1
        if failed.error or is_in_doubt or record.may_win(failed.recipe):
            trade(record, failed, best.recipe if best else study.layout.mildest)


def _is_hopeless(study: Study, failed: Trial, recipe: Recipe, times: float = HOPELESS) -> bool:
    """Whether the recipe is far over the limit, if its loss stands to its damage as a failed trial's does."""
    theirs, own = study.probe([failed.recipe, recipe])
    return not failed.error and failed.loss * own > times * study.allowed_loss * theirs


def _rules_out(record: Record, failed: Trial, start: Recipe) -> bool:
    """Whether a failure condemns a start, by the sites that they share. Probes can misjudge another format."""
    layout = record.study.layout
    common = {site: option for site, option in start.choices.items() if option == failed.recipe.choices[site]}
    shared = layout.complete(Recipe(common, start.knobs))
    if shared == failed.recipe:
        return True
    times = HOPELESS if record.best or record.reserve else HOPELESS_AT_LAST
    return bool(layout.changed(shared)) and _is_hopeless(record.study, failed, shared, times)
