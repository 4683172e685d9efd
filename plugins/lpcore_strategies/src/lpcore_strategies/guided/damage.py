"""Finds where the damage lies, with a number of probes that grows as the logarithm of the number of sites."""

import math
from collections.abc import Mapping

from lpcore import Recipe, Study
from lpcore_strategies.guided.costs import Run

SPLITS_PER_DOUBLING = 5
NEGLIGIBLE = 0.05  # a run with less than this share of all damage is not looked into...
BEARABLE = 0.2  # ...unless it has more than this share of what is tolerated
CHEAP = 0.0075  # nor is one that saves less than this share of the cost, since it can go whole


def damaging_runs(
    study: Study, recipe: Recipe, savings: Mapping[str, float], tolerated: float = math.inf
) -> dict[Run, float]:
    """Splits the sites of `savings` into runs of neighbours, the finer the more damage they do, and gives each run's.

    A run is probed alone in the otherwise untouched model. The small effect of taking it out of a fully
    changed model would drown in the others' noise.
    """
    sites, untouched = tuple(savings), study.layout.mildest.with_knobs(recipe.knobs)
    floor = study.probe([untouched], rough=True)[0] if study.layout.changed(untouched) else 0.0

    def damage(run: Run) -> float:
        alone = untouched.with_choices({site: recipe.choices[site] for site in run})
        (found,) = study.probe([alone], rough=True)
        return found if math.isinf(found) else max(found - floor, 0)

    def halves(run: Run, whole: float) -> dict[Run, float]:
        first, second = run[: len(run) // 2], run[len(run) // 2 :]
        found = damage(first)
        # Damage roughly adds up, so a large remainder needs no probe of its own.
        is_plain = found < whole / 2 < math.inf
        return {first: found, second: whole - found if is_plain else damage(second)}

    def is_divisible(run: Run) -> bool:
        return len(run) > 1 and sum(max(savings[site], 0) for site in run) > CHEAP

    runs = halves(sites, math.inf) if len(sites) > 1 else {sites: damage(sites)}
    for _ in range(round(SPLITS_PER_DOUBLING * math.log2(len(sites) + 1))):
        worst = max(filter(is_divisible, runs), key=runs.__getitem__, default=None)
        least = min(NEGLIGIBLE * sum(d for d in runs.values() if d < math.inf), BEARABLE * tolerated)
        if worst is None or runs[worst] <= least:
            break
        runs |= halves(worst, runs.pop(worst))
    return dict(sorted(runs.items(), key=lambda item: sites.index(item[0][0])))
