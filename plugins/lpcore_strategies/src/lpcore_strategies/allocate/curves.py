"""Each site's damage when it alone is pruned. A point is measured when it is first needed."""

import functools
import math
from collections.abc import Mapping

from lpcore import Recipe, Study

Plan = Mapping[str, int]
"""The index of each site's option."""


class Curves:
    def __init__(self, study: Study, step: float, *, by_metric: bool) -> None:
        self._study, self.by_metric = study, by_metric
        self.options = {site.name: site.options for site in study.layout.sites}
        self.points = {name: _points(len(options), step) for name, options in self.options.items()}
        self.damage = functools.cache(self._damage)

    def recipe(self, plan: Plan) -> Recipe:
        return self._study.layout.complete(Recipe({site: self.options[site][n] for site, n in plan.items()}))

    def measure(self, plan: Plan, *, rough: bool = False) -> float:
        study, recipes = self._study, [self.recipe(plan)]
        return (study.estimate(recipes) if self.by_metric else study.probe(recipes, rough=rough))[0]

    @functools.cached_property
    def _floor(self) -> float:
        """The damage where nothing is removed. Even there, a supernet differs from the original."""
        return self.measure({}, rough=True)

    def _damage(self, site: str, index: int) -> float:
        return self.measure({site: index}, rough=True) - self._floor if index else 0.0

    def measure_all(self) -> None:
        for site, points in self.points.items():
            for index in points:
                self.damage(site, index)

    def around(self, site: str, index: int) -> tuple[int, int]:
        """The last point up to an index, and the first beyond it."""
        points = self.points[site]
        return max(p for p in points if p <= index), min(p for p in points if p > index)


def _points(count: int, step: float) -> list[int]:
    shares = (number * step for number in range(math.ceil(1 / step)))
    return sorted({min(round(share * count), count - 1) for share in shares} | {count - 1})
