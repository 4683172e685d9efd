"""Bisects along the retreat from a strong recipe to a safe one."""

from lpcore import Recipe, Study, Trial
from lpcore_strategies.guided.retreat import predicted_pass, retreat
from lpcore_strategies.guided.starts import tuned
from lpcore_strategies.trials import noise


def _differing(one: Recipe, other: Recipe) -> int:
    return sum(option != other.choices[site] for site, option in one.choices.items())


def trade(study: Study, failed: Trial, accurate: Trial | None) -> Trial | None:
    """The strongest accurate trial between the two. Without `accurate`, that end is the untouched model."""
    safe = accurate.recipe if accurate else study.layout.mildest
    points = retreat(study, failed.recipe, safe)
    low, high = 0, len(points) - 1

    def settled(best_case: int) -> bool:
        """Whether the accurate end is as good as that point would be."""
        within_noise = points[high].cost <= min(p.cost for p in points[best_case : high + 1]) * (
            1 + noise(study)
        )
        return within_noise and accurate is not None and accurate.passed

    while high - low > 1 and not settled(low + 1):
        if high == len(points) - 1:  # until one passes, predict, in steps that grow
            index = max(predicted_pass(points, low, failed.loss, study.allowed_loss), low + low // 2)
        else:  # Then halve the difference in cost, but narrow the range by a share however the costs lie.
            middle, quarter = (points[low].cost + points[high].cost) / 2, (high - low) // 4
            index = min(range(low + quarter, high - quarter + 1), key=lambda i: abs(points[i].cost - middle))
        index = min(max(index, low + 1), high - 1)
        (trial,) = study.evaluate([points[index].recipe], abandon=True)
        if trial.accurate:
            accurate, high = trial, index
        else:
            failed, low = trial, index

    safe = accurate.recipe if accurate else study.layout.mildest
    if high - low == 1 and len(points) > 2 and not settled(low) and _differing(failed.recipe, safe) > 1:
        return trade(study, failed, accurate)  # the step between them is a whole run, so look inside it
    return accurate


def mildest_that_fits(study: Study, rungs: list[Recipe]) -> None:
    """For the most accurate model within limits on cost, which measurement alone can check."""
    fitting = [rung for rung in rungs if study.measure([rung])[0].fits]
    strong = tuned(study, fitting[-1] if fitting else rungs[0])
    if not study.evaluate([strong])[0].measurement.fits:
        return
    milder = rungs[rungs.index(fitting[-1]) + 1 :] if fitting else []
    safe = milder[0] if milder else study.layout.mildest
    while _differing(strong, safe) > 1:
        points = retreat(study, strong, safe)
        low, high = 0, len(points) - 1
        while high - low > 1:
            index = (low + high) // 2
            low, high = (index, high) if study.measure([points[index].recipe])[0].fits else (low, index)
        # The one before too, which stands by in case a fresh timing puts the last over the limit.
        study.evaluate([point.recipe for point in points[max(low - 1, 0) : low + 1]])
        strong, safe = points[low].recipe, points[high].recipe
