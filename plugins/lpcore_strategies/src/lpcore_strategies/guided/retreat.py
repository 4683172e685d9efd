"""Orders runs of sites by the damage that giving them up removes, for the cost that it adds."""

import math

from attrs import frozen

from lpcore import Recipe, Study
from lpcore_strategies.guided.costs import CostModel
from lpcore_strategies.guided.damage import Run, damaging_runs

# No step is taken to be free: a site that saves no time, such as an embedding, still saves space.
LEAST_STEP = 0.004
BOLDEST_SHARE = 0.65  # of a failed trial's damage: a metric is too noisy to show a smaller change


@frozen
class Point:
    recipe: Recipe
    damage: float
    """That of the sites not yet given up."""
    cost: float
    """Predicted, over that of the first point."""


def retreat(study: Study, strong: Recipe, safe: Recipe) -> list[Point]:
    """From `strong` to `safe`, each point with one more run given up."""
    costs = CostModel(study, strong, safe)
    left = damaging_runs(study, strong, costs.sites) if costs.sites else {}
    given_up: list[str] = []
    points = [Point(strong, sum(left.values()), 1.0)]

    def worth(runs: tuple[Run, ...]) -> float:
        added = costs.relative([*given_up, *(site for run in runs for site in run)]) - points[-1].cost
        return sum(left[run] for run in runs) / max(added, LEAST_STEP * len(runs))

    while left:
        # Neighbours are weighed together too, since one float island pays for its conversions only once.
        runs = list(left)
        best = max(
            (tuple(runs[start : start + length]) for length in (1, 2, 3) for start in range(len(runs))),
            key=worth,
        )
        for run in sorted(best, key=left.__getitem__, reverse=True):
            given_up += run
            del left[run]
            points.append(Point(costs.recipe(given_up), sum(left.values()), costs.relative(given_up)))
    return points


def predicted_pass(points: list[Point], failed: int, loss: float, allowed: float) -> int:
    """The first point that should be accurate, given the loss at one that is not."""
    damage = points[failed].damage
    if math.isinf(damage):
        return next(index for index, point in enumerate(points) if point.damage < math.inf)
    if not 0 < allowed < loss < math.inf:
        return (failed + len(points)) // 2
    # Flipped answers grow with the root of the damage, and smooth metrics with the damage itself.
    target = damage * min((0.9 * allowed / loss) ** 1.6, BOLDEST_SHARE)
    return next(index for index, point in enumerate(points) if point.damage <= target)
