"""Orders runs of sites by the damage that giving them up removes, for the cost that it adds."""

import bisect
import math
from collections.abc import Mapping, Sequence

from lpcore import Recipe, Study
from lpcore_strategies.guided.costs import CostModel, Run

UNSEEN = 1e-12  # the damage of a run in which probes find none


def retreat(costs: CostModel, runs: Mapping[Run, float]) -> list[Recipe]:
    """From the strong recipe to the safe one, each with more given up, and the cheapest for the damage that it does.

    Sites that are not worth their conversions once their neighbours have gone go with them.
    """

    def between(low: frozenset[str], high: frozenset[str]) -> list[frozenset[str]]:
        left = {
            run: d + UNSEEN for run, d in runs.items() if high.issuperset(run) and not low.issuperset(run)
        }
        if len(left) < 2:
            return []
        # At this price for damage the two ends are equally good, so whatever is better lies between them.
        price = (costs.added(high) - costs.added(low)) / sum(left.values())
        middle = costs.cheapest(low, high, {run: price * damage for run, damage in left.items()})
        if middle in (low, high):
            middle = costs.cheapest(low.union(max(left, key=left.__getitem__)), high)
        return [] if middle == high else [*between(low, middle), middle, *between(middle, high)]

    first = costs.cheapest(frozenset(site for run in runs if math.isinf(runs[run]) for site in run))
    last = frozenset(costs.sites)
    return [
        costs.recipe(sites) for sites in dict.fromkeys([frozenset[str](), first, *between(first, last), last])
    ]


def first_within(study: Study, points: Sequence[Recipe], damage: float, low: int = 0, high: int = -1) -> int:
    """The first point from `low` on whose own probe finds at most this damage, or else `high`."""

    def is_within(recipe: Recipe) -> bool:
        (found,) = study.probe([recipe])
        return found <= damage and math.isfinite(found)

    return bisect.bisect_left(points, True, low, high % len(points), key=is_within)
