"""Predicts what a mix of two recipes costs, without building it."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping

from lpcore import Recipe, SiteCost, Study
from lpcore_strategies.guided.cut import cheapest_set

# Both are shares of the whole cost, for all sites together.
RELUCTANCE = 0.005  # so that no site is given up for nothing
WORTH_OF_SIZE = 0.04  # a site that saves no time, such as an embedding, still saves space

Run = tuple[str, ...]


class CostModel:
    """The costs of recipes that take each site's option from `strong`, unless the site is given up to `safe`.

    With `counted`, time is taken to follow multiply-adds, which no busy machine can disturb.
    """

    def __init__(self, study: Study, strong: Recipe, safe: Recipe, *, counted: bool = False) -> None:
        self.sites = [site for site, option in strong.choices.items() if option != safe.choices[site]]
        self.strong, self.safe = strong, safe
        strong_costs, safe_costs = study.site_costs(strong), study.site_costs(safe)
        self.is_known = bool(strong_costs and safe_costs)
        self._links: list[tuple[str, str, float]] = []
        if not (strong_costs and safe_costs):  # then every site is taken to save the same
            self.savings = dict.fromkeys(self.sites, 1 / len(strong.choices))
            return

        def total(costs: Mapping[str, SiteCost], unit: str) -> float:
            return float(sum(getattr(cost, unit) for cost in costs.values())) or 1e-12

        def saved(site: str, unit: str) -> float:
            before, after = (getattr(each.get(site, SiteCost()), unit) for each in (safe_costs, strong_costs))
            return float(before - after)

        unit = "macs" if counted else study.cost_unit
        whole, size = total(strong_costs, unit), total(safe_costs, "bytes")
        self.savings = {site: saved(site, unit) / whole for site in self.sites}
        if study.cost_unit == "seconds":
            for site in self.sites:
                self.savings[site] += (
                    RELUCTANCE / len(self.sites) + WORTH_OF_SIZE * saved(site, "bytes") / size
                )
            time = total(strong_costs, "seconds")
            self._links = [(a, b, s / time) for b, c in strong_costs.items() for a, s in c.handover.items()]

    def added(self, given_up: Collection[str]) -> float:
        """What giving up these sites adds, conversions included, as a share of the cost of `strong`."""
        choices, before = self.recipe(given_up).choices, self.strong.choices
        conversions = (s * ((choices[a] != choices[b]) - (before[a] != before[b])) for a, b, s in self._links)
        return math.fsum([*(self.savings[site] for site in given_up), *conversions])

    def cheapest(
        self,
        least: frozenset[str] = frozenset(),
        most: Collection[str] | None = None,
        rewards: Mapping[Run, float] | None = None,
    ) -> frozenset[str]:
        """The sites to give up, between `least` and `most`, for the lowest cost less the rewards of whole runs."""
        free = [site for site in self.sites if site not in least and (most is None or site in most)]
        kept, given_up = self.recipe(least).choices, self.recipe([*least, *free]).choices
        gains: dict[Hashable, float] = {site: -self.savings[site] for site in free}
        ties: dict[tuple[Hashable, Hashable], float] = defaultdict(float)
        for a, b, share in self._links:
            # The conversion's cost when neither is given up, when one is, and when both are.
            neither, only_b, only_a, both = (
                share * (x[a] != y[b]) for x in (kept, given_up) for y in (kept, given_up)
            )
            if a in gains:
                gains[a] -= only_a - neither
            if b in gains:
                gains[b] -= both - only_a
            if a in gains and b in gains:
                ties[b, a] += max(only_a + only_b - neither - both, 0)
        for run, reward in (rewards or {}).items():
            ties |= {(run, site): math.inf for site in run if site in gains}
            gains[run] = reward
        chosen = cheapest_set(gains, ties)
        return least.union(site for site in free if site in chosen)

    def recipe(self, given_up: Iterable[str]) -> Recipe:
        return self.strong.with_choices({site: self.safe.choices[site] for site in given_up})
