"""Predicts what a mix of two recipes costs, without building it."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from lpcore import Recipe, SiteCost, Study


class CostModel:
    """For recipes that take each site's option from `strong`, unless the site is given up to `safe`."""

    def __init__(self, study: Study, strong: Recipe, safe: Recipe) -> None:
        self.sites = [site for site, option in strong.choices.items() if option != safe.choices[site]]
        self._strong, self._safe = strong, safe
        strong_costs, safe_costs = study.site_costs(strong), study.site_costs(safe)
        self.is_known = bool(strong_costs and safe_costs)
        self._links: list[tuple[str, str, float]] = []
        if not (strong_costs and safe_costs):  # then every site is taken to save the same
            self._base, self._savings = float(len(strong.choices)), dict.fromkeys(self.sites, 1.0)
            return

        def cost(costs: Mapping[str, SiteCost], site: str) -> float:
            return float(getattr(costs.get(site, SiteCost()), study.cost_unit))

        self._base = sum(cost(strong_costs, site) for site in strong.choices) or 1e-12
        self._savings = {site: cost(safe_costs, site) - cost(strong_costs, site) for site in self.sites}
        if study.cost_unit == "seconds":
            self._links = [
                (a, b, seconds) for b, c in strong_costs.items() for a, seconds in c.handover.items()
            ]

    def relative(self, given_up: Iterable[str]) -> float:
        """The cost with these sites given up, over the cost of `strong`."""
        return 1 + self._added(given_up) - self._own_conversions

    @cached_property
    def _own_conversions(self) -> float:
        return self._added(())

    def _added(self, given_up: Iterable[str]) -> float:
        sites = dict.fromkeys(given_up)

        def option(site: str) -> str:
            return (self._safe if site in sites else self._strong).choices[site]

        conversions = sum(seconds for a, b, seconds in self._links if option(a) != option(b))
        return (sum(self._savings[site] for site in sites) + conversions) / self._base

    def recipe(self, given_up: Iterable[str]) -> Recipe:
        return self._strong.with_choices({site: self._safe.choices[site] for site in given_up})
