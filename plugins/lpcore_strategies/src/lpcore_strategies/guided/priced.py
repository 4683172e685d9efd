"""The search where a space has measured each site's damage, so that only how far to go is left to trials.

Every step to a cheaper option has a price: the damage that it adds for what it saves. Taking the steps from the
cheapest on gives a path of recipes, each with about the least damage for its cost.
"""

import bisect
import math
from collections.abc import Iterator, Mapping

from attrs import frozen

from lpcore import Recipe, SiteCost, Study, Trial
from lpcore_strategies.guided.costs import WORTH_OF_SIZE
from lpcore_strategies.guided.starts import with_best_knobs
from lpcore_strategies.trials import attempt, noise

AIM = 0.75  # of the allowed loss. Sites together do more damage than their sum, and data is noisy
MOST_GROWTH = 4  # of the damage, from a trial that passed: a loss near zero says little
RETREAT = 0.6  # the most that is left of the damage after a trial that failed
MOST_TRIALS_AFTER_A_PASS = 2
LARGE_STEP = 0.02  # of the whole cost


@frozen
class Point:
    recipe: Recipe
    cost: float
    damage: float


def _options(study: Study) -> dict[str, dict[str, SiteCost]]:
    """What each site costs under each of its options. Empty if the space fails to tell."""
    sites, found = study.layout.sites, dict[str, dict[str, SiteCost]]()
    for place in range(max(len(site.options) for site in sites)):
        choices = {site.name: site.options[min(place, len(site.options) - 1)] for site in sites}
        if not (costs := study.site_costs(Recipe(choices))):
            return {}
        for name, cost in costs.items():
            found.setdefault(name, {})[choices[name]] = cost
    return found


def _steps(options: Mapping[str, tuple[float, float]]) -> Iterator[tuple[float, str]]:
    """The price and the option of each step along the lower hull of a site's costs and damages."""
    cost, damage = next(iter(options.values()))
    while prices := {o: (harm - damage) / (cost - own) for o, (own, harm) in options.items() if own < cost}:
        option = min(prices, key=prices.__getitem__)
        yield prices[option], option
        cost, damage = options[option]


def path(study: Study) -> list[Point]:
    """The recipes from the mildest to the cheapest. Empty if the costs are not known."""
    options, choices = _options(study), dict(study.layout.mildest.choices)
    if not options:
        return []
    whole = {
        unit: sum(min(getattr(cost, unit) for cost in own.values()) for own in options.values()) or 1
        for unit in (study.cost_unit, "bytes")
    }

    def figures(cost: SiteCost) -> tuple[float, float]:
        share = getattr(cost, study.cost_unit) / whole[study.cost_unit]
        return share + WORTH_OF_SIZE * cost.bytes / whole["bytes"], cost.damage or 0.0

    table = {site: {option: figures(cost) for option, cost in own.items()} for site, own in options.items()}
    steps = sorted(
        ((price, site, o) for site in table for price, o in _steps(table[site])), key=lambda step: step[0]
    )
    points = []
    for change in ({}, *({site: option} for _, site, option in steps)):
        choices |= change
        costs, damages = zip(*(table[site][option] for site, option in choices.items()), strict=True)
        points.append(Point(study.layout.complete(Recipe(choices)), sum(costs), sum(damages)))
    return points


def search(study: Study, points: list[Point]) -> None:
    points = points[1:] or points
    if not study.original_fits:
        points = _from_first_that_fits(study, points)
    if not study.seeks_accuracy:
        _seek_gain(study, points)
        return
    # Where a fresh timing puts one over the limit, the next stands by.
    for point in points[:: max(1, len(points) // 50)]:
        trial = _tried(study, point, with_best_knobs(study, point.recipe))
        if trial.measurement.fits or trial.error:
            return


def _from_first_that_fits(study: Study, points: list[Point]) -> list[Point]:
    """The path from the first point within the limits.

    A large step across the limit is taken before all others, so that the room it leaves spares some of those.
    """
    first = bisect.bisect_left(
        points, True, 0, len(points) - 1, key=lambda p: study.measure([p.recipe])[0].fits
    )
    before, found = points[max(first - 1, 0)], points[first]
    saved, added = before.cost - found.cost, found.damage - before.damage
    if not study.seeks_accuracy or saved <= LARGE_STEP * found.cost:
        return points[first:]
    step = dict(found.recipe.choices.items() - before.recipe.choices.items())
    earlier = [
        Point(p.recipe.with_choices(step), p.cost - saved, p.damage + added) for p in points[: first - 1]
    ]
    return _from_first_that_fits(study, earlier + points[first:])


def _tried(study: Study, point: Point, recipe: Recipe) -> Trial:
    left = [site.name for site in study.layout.sites if point.recipe.choices[site.name] != site.options[-1]]
    study.explain(
        recipe, dict.fromkeys(left, "a cheaper format would do more damage for what it saves than others did")
    )
    return attempt(study, recipe, abandon=not study.seeks_accuracy)


def _seek_gain(study: Study, points: list[Point]) -> None:
    """Aims each trial by how the last one's loss stood to its damage. The first is the cheapest, and soon over."""
    passed, failed, index, spare = -1, len(points), len(points) - 1, MOST_TRIALS_AFTER_A_PASS
    while passed < index < failed:
        point = points[index]
        trial = _tried(
            study, point, with_best_knobs(study, point.recipe) if study.keeps_improving else point.recipe
        )
        scale = AIM * study.allowed_loss / trial.loss if trial.loss > 0 else math.inf
        if trial.accurate:
            passed, damage = index, point.damage * min(scale, MOST_GROWTH)
        else:
            failed, damage = index, point.damage * (min(scale, RETREAT) if 0 < scale < 1 else RETREAT**2)
        index = bisect.bisect_right(points, damage, 0, failed, key=lambda point: point.damage) - 1
        if passed < 0:
            index = max(index, 0)
        elif points[index].cost > points[passed].cost * (1 - 2 * noise(study)) or not (
            spare or study.keeps_improving
        ):
            return
        else:
            spare -= 1
