"""Walks the retreat from a strong recipe to a safe one, with trials only where they can pass and win."""

import bisect
import math

from lpcore import Recipe, Trial
from lpcore_strategies.guided.costs import CostModel
from lpcore_strategies.guided.damage import damaging_runs
from lpcore_strategies.guided.formats import cushion
from lpcore_strategies.guided.record import Record
from lpcore_strategies.guided.retreat import first_within, retreat
from lpcore_strategies.guided.starts import trimmed, tuned
from lpcore_strategies.trials import noise

BOLDEST_SHARE = 0.7  # of a failed trial's damage, until one passes: a metric is too noisy for a smaller step
# A step is looked into if its safe end leaves room for so many times its damage: before a trial passes, and after.
FIRST_ROOM, LATER_ROOM = 2, 1.15
UNMOVED = 0.9  # of an earlier loss
PLAIN = 1.5  # times the allowed loss


def trade(record: Record, failed: Trial, safe: Recipe) -> None:
    """Looks for the strongest accurate recipe between a failure and one that is safe."""
    last = _walk(record, failed, safe)
    # Where giving up sites left a plain loss as it was, probes have blamed the wrong ones: try the complement.
    if (
        last is not failed
        and PLAIN * record.study.allowed_loss < UNMOVED * failed.loss < last.loss < math.inf
    ):
        innocent = {
            s: option for s, option in failed.recipe.choices.items() if option != last.recipe.choices[s]
        }
        kept = record.best.recipe if record.best else safe
        if record.clears(recipe := kept.with_choices(innocent).with_knobs(failed.recipe.knobs)):
            record.evaluate(recipe)


def _walk(record: Record, failed: Trial, safe: Recipe) -> Trial:
    """Aims each trial at the tolerated damage, while that can gain. Returns the mildest failure."""
    study = record.study
    points = _best_retreat(
        record, failed.recipe, safe.with_knobs(failed.recipe.knobs), record.tolerated(failed)
    )
    low, high, misses, has_passed = 0, len(points) - 1, 0, False
    opened = {(points[0], points[-1])}
    while low < high:
        (damage,), target = study.probe([failed.recipe]), record.tolerated(failed)
        record.reasons.tolerated = target
        if not (has_passed or record.best):  # each miss makes the next step longer
            target = min(target, damage * BOLDEST_SHARE ** (misses + 1))
        # Where probes see nothing, only halving is left.
        index = first_within(study, points, target, low + 1, high) if damage else (low + high + 1) // 2
        step = points[index - 1], points[index]
        if step not in opened and _is_coarse(
            record, *step, target / (LATER_ROOM if has_passed else FIRST_ROOM)
        ):
            opened.add(step)
            inner = [point for point in _best_retreat(record, *step, target) if point not in points]
            points[index:index], high = inner, high + len(inner)
            continue
        if index == high or not record.clears(points[index]):
            if has_passed:
                break
            # The mildest point that still gains is the last chance, and none beyond it is worth a trial.
            high = bisect.bisect_left(
                points, True, low + 1, index, key=lambda point: not record.clears(point)
            )
            if (index := high - 1) == low:
                break
        if (trial := record.evaluate(points[index])).accurate:
            high, has_passed = index, True
        else:
            failed, low, misses = trial, index, misses + 1
    return failed


def _is_coarse(record: Record, strong: Recipe, safe: Recipe, damage: float) -> bool:
    """Whether a step gives up several sites and real gain, and ends with no more than this damage."""
    study = record.study
    if _differing(strong, safe) < 2 or study.probe([safe])[0] > damage:
        return False
    before, after = study.measure([strong, safe])
    return bool(before.error) or (
        record.clears(strong) and before.gain.value > after.gain.value * (1 + noise(study))
    )


def _best_retreat(record: Record, strong: Recipe, safe: Recipe, tolerated: float) -> list[Recipe]:
    """Of the ways to retreat, the one that is measured to gain most at the tolerated damage.

    They go by the profile, which can be noisy, or by counted work, and to milder options or straight to `safe`.
    """
    study = record.study
    ends = dict.fromkeys([cushion(study, strong, safe, tolerated), safe])
    models = [CostModel(study, strong, end) for end in ends]
    if study.cost_unit == "seconds":
        models.append(CostModel(study, strong, models[0].safe, counted=True))
    savings = {site: max(costs.savings[site] for costs in models) for site in models[0].sites}
    if not savings:
        return [strong]
    runs = damaging_runs(study, strong, savings, tolerated)
    record.reasons.note_damage(strong, runs)

    def promise(points: tuple[Recipe, ...]) -> tuple[float, int]:
        index = first_within(study, points, tolerated, 1)
        gain = study.measure([points[index]])[0].gain.value if index < len(points) - 1 else -math.inf
        return gain, len(points)

    ways = list(dict.fromkeys(tuple(dict.fromkeys([*retreat(costs, runs), safe])) for costs in models))
    return list(max(ways, key=promise) if len(ways) > 1 else ways[0])


def _differing(one: Recipe, other: Recipe) -> int:
    return sum(option != other.choices[site] for site, option in one.choices.items())


def mildest_that_fits(record: Record, rungs: list[Recipe]) -> None:
    """Seeks the most accurate model within limits on cost, which measurement alone can check."""
    study = record.study
    fitting = [rung for rung in rungs if study.measure([rung])[0].fits]
    strong = tuned(study, trimmed(record, fitting[-1] if fitting else rungs[0]))
    if not record.evaluate(strong).measurement.fits:
        return
    milder = rungs[rungs.index(fitting[-1]) + 1 :] if fitting else []
    safe = milder[0] if milder else study.layout.mildest
    while _differing(strong, safe) > 1:
        costs = CostModel(study, strong, safe)
        runs = damaging_runs(study, strong, costs.savings)
        record.reasons.note_damage(strong, runs)
        if len(points := retreat(costs, runs)) == 2:
            return
        high = bisect.bisect_left(
            points, True, 1, len(points) - 1, key=lambda p: not study.measure([p])[0].fits
        )
        # The one before too, which stands by in case a fresh timing puts the last over the limit.
        for point in points[max(high - 2, 0) : high]:
            record.evaluate(point)
        strong, safe = points[high - 1], points[high]
