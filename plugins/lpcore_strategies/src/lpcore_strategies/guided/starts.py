"""Chooses whole-model recipes by probes and measurement alone."""

import itertools
import math
from collections.abc import Collection, Sequence

from lpcore import Knob, Recipe, Study
from lpcore_strategies.guided.costs import CostModel
from lpcore_strategies.guided.record import Record
from lpcore_strategies.trials import MUCH_LARGER, beats, noise

CLOSER = 0.95  # a probe must fall to this share of another before it counts as better
LEAST_LOSS = 0.005  # the share of all cost that a run must add, to count as one that slows the model down
FEW_SITES = 0.03  # a knob that governs a smaller share of the sites is left for later
MOST_MEASURED_SITES = 16


def ladder(study: Study, starts: Sequence[Recipe]) -> list[Recipe]:
    """The starts worth evaluating: each is closer to the original than the one before, and gains less."""
    facts = {recipe: (study.probe([recipe])[0], study.measure([recipe])[0]) for recipe in starts}
    working = [recipe for recipe, (damage, cost) in facts.items() if math.isfinite(damage) and not cost.error]
    fitting = [recipe for recipe in working if facts[recipe][1].fits]
    candidates = working if study.seeks_accuracy else fitting or working
    rungs: list[Recipe] = []
    for recipe in sorted(candidates, key=lambda recipe: facts[recipe][0]):
        cost = facts[recipe][1]
        if not rungs or beats(study, cost, facts[rungs[0]][1]):
            rungs.insert(0, recipe)
    gaining = [recipe for recipe in rungs if facts[recipe][1].improves]
    return gaining or rungs[:1] or [starts[0]]


def tuned(study: Study, recipe: Recipe) -> Recipe:
    """The recipe with those knobs turned that are quick to try and govern enough sites."""
    if math.isinf(study.probe([recipe])[0]):
        return recipe
    for knob in study.layout.knobs:
        governed = sum(not knob.applies_to or option in knob.applies_to for option in recipe.choices.values())
        if not knob.last_resort and governed >= FEW_SITES * len(recipe.choices):
            recipe = turned(study, recipe, knob)
    return recipe


def with_best_knobs(study: Study, recipe: Recipe) -> Recipe:
    """The recipe with every knob turned, the last resorts too."""
    for knob in study.layout.knobs:
        recipe = turned(study, recipe, knob)
    return recipe


def turned(study: Study, recipe: Recipe, knob: Knob) -> Recipe:
    """The recipe with the knob's best value: the cheapest if it affects cost, or else the closest to the original."""
    for value in knob.values:
        other = study.layout.complete(recipe.with_knobs({knob.name: value}))
        if other == recipe:
            continue
        if knob.affects_cost:
            is_better = beats(study, *study.measure([other, recipe])) and math.isfinite(
                study.probe([other])[0]
            )
        else:
            is_better = study.probe([other])[0] < CLOSER * study.probe([recipe])[0]
        recipe = other if is_better else recipe
    return recipe


def trimmed(record: Record, recipe: Recipe) -> Recipe:
    """The recipe without the sites, and the runs of them, that cost more when changed."""
    study = record.study
    if math.isinf(study.probe([recipe])[0]):
        return recipe
    costs = CostModel(study, recipe, study.layout.mildest.with_knobs(recipe.knobs))
    found = _without_losers(study, costs) if costs.is_known else _by_measurement(study, recipe)
    record.reasons.note_losers(recipe, found)
    return study.layout.complete(found)


def _without_losers(study: Study, costs: CostModel) -> Recipe:
    losers: Collection[str] = costs.cheapest()
    if study.cost_unit == "seconds" and costs.added(losers) > -noise(study):  # then much of it is noise
        runs = [list(run) for is_in, run in itertools.groupby(costs.sites, losers.__contains__) if is_in]
        losers = [site for run in runs if costs.added(run) < -LEAST_LOSS for site in run]
    if not losers or len(losers) == len(costs.sites):
        return costs.strong
    with_them, without = study.measure([costs.strong, costs.recipe(losers)])
    is_better = (without.fits, without.gain.value) >= (with_them.fits, with_them.gain.value)
    if (without.size_bytes or 0) > MUCH_LARGER * (with_them.size_bytes or 0):
        is_better = beats(study, without, with_them)  # noise must not leave an embedding table in float
    return costs.recipe(losers) if is_better else costs.strong


def _by_measurement(study: Study, recipe: Recipe) -> Recipe:
    """For a space that cannot tell its costs: tries each site's options, or leaves runs of sites alone."""
    sites = study.layout.sites
    if len(sites) <= MOST_MEASURED_SITES:
        changes = [{site.name: option} for site in sites for option in site.options]
    else:
        step = math.ceil(len(sites) / MOST_MEASURED_SITES)
        changes = [
            {s.name: s.options[0] for s in sites[start : start + step]}
            for start in range(0, len(sites), step)
        ]
    for change in changes:
        other = recipe.with_choices(change)
        if other != recipe and beats(study, *study.measure([other, recipe])):
            recipe = other
    return recipe
