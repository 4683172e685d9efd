"""`allocate`: decides how much of each site to remove, where options run evenly from all of it to nearly none.

1. `curves` measures each site's damage alone, as far as is needed.
2. `plans` takes the cheapest steps until a ratio is reached, or each site's last step within a threshold.
3. With a method that asks for it, `evolution` looks for a better plan of the same cost.
4. Without a fixed amount, the ratio is bisected on the real metric.
"""

import math

from lpcore import Recipe, Study, Trial
from lpcore_strategies.allocate.curves import Curves
from lpcore_strategies.allocate.evolution import evolved
from lpcore_strategies.allocate.plans import Planner
from lpcore_strategies.guided.starts import with_best_knobs
from lpcore_strategies.options import AllocateOptions
from lpcore_strategies.trials import attempt

# The share of the work that is left in the first trial, and the ratio of two such shares that is close enough.
UNTRAINED, TRAINED = (0.85, 1.04), (0.5, 1.25)
FINEST = 1.01


class Allocate:
    def __init__(self, options: AllocateOptions) -> None:
        self._options = options

    def search(self, study: Study) -> None:
        amount, options = study.amount, self._options
        if amount.sparsity or study.site_costs(study.layout.mildest) is None:
            study.evaluate(study.layout.presets)
            return
        by_metric = options.sensitivity == "metric" or bool(amount.threshold and not options.sensitivity)
        planner = Planner(study, Curves(study, options.step, by_metric=by_metric))
        if options.whole_curves:
            planner.curves.measure_all()
        method = study.layout.mildest.knobs.get("method")
        knobs: dict[str, str] = {}

        def trial(recipe: Recipe, reasons: dict[str, str]) -> Trial:
            # Only once, since a repair that suits one plan suits all.
            if not knobs and study.layout.changed(recipe):
                recipe = with_best_knobs(study, recipe)
                knobs.update(recipe.knobs)
            study.explain(recipe := recipe.with_knobs(knobs), reasons)
            return attempt(study, recipe, abandon=not amount)

        def at(ratio: float) -> Trial:
            plan = planner.toward(ratio)
            reasons = planner.reasons(plan)
            if method in ("one-step", "once-for-all"):
                generations = options.generations if method == "once-for-all" else 0
                found = evolved(study, planner, plan, ratio, options.candidates, generations)
                why = f"the {method} search found this width better, beside the other groups' widths"
                reasons, plan = {s: reasons[s] if found[s] == plan[s] else why for s in plan}, found
            return trial(planner.curves.recipe(plan), reasons)

        if amount.threshold:
            plan, reasons = planner.within(amount.threshold)
            trial(planner.curves.recipe(plan), reasons)
        elif amount.ratio:
            at(amount.ratio)
        else:
            left, close = TRAINED if method else UNTRAINED
            mild, strong = 1.0, 0.0
            floor = 1 - planner.removed(planner.strongest)
            while mild > max(strong, floor) * (FINEST if study.keeps_improving else close):
                tried = at(1 - left)
                is_enough = tried.measurement.fits if study.seeks_accuracy else not tried.accurate
                mild, strong = (mild, left) if is_enough or tried.error else (left, strong)
                left = math.sqrt(mild * strong) if strong else max(left * left, left / 2, floor)
            if mild == 1.0 and not strong:  # there was next to nothing to remove
                trial(study.layout.strongest, {})
