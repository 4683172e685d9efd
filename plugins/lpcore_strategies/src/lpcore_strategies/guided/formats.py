"""The milder options of sites: as whole-model recipes, and as what a site falls to when it is given up."""

import statistics
from collections import defaultdict

from lpcore import Layout, Recipe, Study
from lpcore_strategies.guided.costs import CostModel
from lpcore_strategies.guided.damage import damaging_runs
from lpcore_strategies.guided.retreat import first_within, retreat

MOST_FORMATS = 3


def _between(layout: Layout, strong: Recipe, safe: Recipe) -> dict[str, list[str]]:
    """The commonest options that lie between those of two recipes, mildest first, each with its sites."""
    places: dict[str, dict[str, float]] = defaultdict(dict)
    for site in layout.sites:
        low, high = (site.options.index(recipe.choices[site.name]) for recipe in (safe, strong))
        for place in range(low + 1, high):
            places[site.options[place]][site.name] = place
    common = sorted(places, key=lambda option: -len(places[option]))[:MOST_FORMATS]
    return {o: list(places[o]) for o in sorted(common, key=lambda o: statistics.fmean(places[o].values()))}


def capped(layout: Layout) -> list[Recipe]:
    """For each milder option, the recipe that takes it wherever it can, and nothing stronger anywhere."""
    strongest, mildest, recipes = layout.strongest, layout.mildest, []
    for option, sites in _between(layout, strongest, mildest).items():
        stronger = {
            o for s in layout.sites if option in s.options for o in s.options[s.options.index(option) :]
        }
        spared = {site: mildest.choices[site] for site, own in strongest.choices.items() if own in stronger}
        recipes.append(layout.complete(strongest.with_choices(spared | dict.fromkeys(sites, option))))
    return recipes


def cushion(study: Study, strong: Recipe, safe: Recipe, tolerated: float) -> Recipe:
    """`safe`, with an option between the two recipes' wherever that is cheaper and harmless enough.

    Those may do half of the damage that there is room for, which leaves the rest to the strong options.
    """
    if not (formats := _between(study.layout, strong, safe)):
        return safe
    budget = (study.probe([safe])[0] + tolerated) / 2
    for option, sites in formats.items():
        costs = CostModel(study, safe.with_choices(dict.fromkeys(sites, option)), safe)
        points = [costs.recipe(costs.cheapest()), safe]
        if first_within(study, points, budget):
            points = retreat(costs, damaging_runs(study, costs.strong, costs.savings, budget))
        safe = points[first_within(study, points, budget)]
    return safe
