"""Turns sensitivity curves into a plan."""

import bisect
import functools
import math

from lpcore import Study
from lpcore_strategies.allocate.curves import Curves, Plan

SLACK = 0.01  # of the ratio, by which a plan may exceed it
LEAST_DAMAGE = 1e-9  # so that, of steps that do no harm, those that save most come first


class Planner:
    def __init__(self, study: Study, curves: Curves) -> None:
        self._study, self.curves = study, curves
        self.strongest = {site: len(options) - 1 for site, options in curves.options.items()}
        self._saves_bytes = study.cost_unit == "bytes"
        self._saving = functools.cache(self._saving_of)

    def _cost(self, plan: Plan, *, in_bytes: bool) -> float:
        costs = self._study.site_costs(self.curves.recipe(plan)) or {}
        return sum(cost.bytes if in_bytes else cost.macs for cost in costs.values())

    def removed(self, plan: Plan) -> float:
        """The exact share that a plan removes.

        A layer between two groups shrinks with both, so their savings do not add up.
        """
        in_bytes = self._saves_bytes and not self._study.amount.ratio  # which is of the multiply-adds
        return 1 - self._cost(plan, in_bytes=in_bytes) / (self._cost({}, in_bytes=in_bytes) or 1)

    def _saving_of(self, site: str) -> float:
        """What each step of a site saves, as a share of the whole."""
        before, after = (
            self._cost(p, in_bytes=self._saves_bytes) for p in ({}, {site: self.strongest[site]})
        )
        return (before - after) / (before or 1) / self.strongest[site]

    def _price(self, site: str, index: int) -> float:
        """The damage of going on from an index, for what that saves."""
        if index == self.strongest[site] or self._saving(site) <= 0:
            return math.inf
        low, high = self.curves.around(site, index)
        near, far = self.curves.damage(site, low), self.curves.damage(site, high)
        if math.isinf(far):
            return math.inf
        # Noise can make a late step look free, so none counts as cheaper than the mean of those up to it.
        return max((far - near) / (high - low), far / high, LEAST_DAMAGE) / self._saving(site)

    def toward(self, ratio: float) -> Plan:
        plan, open_sites = dict.fromkeys(self.strongest, 0), list(self.strongest)

        def removed_with(site: str, index: int) -> float:
            return self.removed(plan | {site: index})

        while open_sites and self.removed(plan) < ratio:
            site = min(open_sites, key=lambda site: self._price(site, plan[site]))
            if math.isinf(self._price(site, plan[site])):
                break
            end, most = self.curves.around(site, plan[site])[1], ratio * (1 + SLACK)
            if removed_with(site, end) > most:  # go as far as fits, and leave the rest to finer sites
                key = functools.partial(removed_with, site)
                end = bisect.bisect_right(range(end), most, plan[site] + 1, key=key) - 1
                open_sites.remove(site)
            plan[site] = end
        steps = [(site, plan[site] + 1) for site in plan if math.isfinite(self._price(site, plan[site]))]
        if steps and self.removed(plan) < ratio * (1 - SLACK):
            # Every step that is left overshoots. So take the least, and give back as much as it allows.
            plan.update([min(steps, key=lambda step: removed_with(*step))])
            for site in sorted(plan, key=lambda site: -self._price(site, max(plan[site] - 1, 0))):
                while plan[site] and removed_with(site, plan[site] - 1) >= ratio * (1 - SLACK):
                    plan[site] -= 1
        return plan

    def reasons(self, plan: Plan) -> dict[str, str]:
        unit = "the metric" if self.curves.by_metric else "probe damage"
        what = "weights" if self._saves_bytes else "multiply-adds"
        prices = {site: self._price(site, index) for site, index in plan.items()}
        cheapest = min(prices.values())

        def reason(site: str) -> str:
            if plan[site] == self.strongest[site]:
                return "it is as narrow as it may be, since each step did little damage for what it saved"
            if math.isinf(prices[site]):
                return "a further step would save nothing, or fails"
            return (
                f"a further step would cost {prices[site] / 100:.2g} of {unit} for each 1% of the {what} saved, "
                f"{prices[site] / cheapest:.1f}× the cheapest step that is left"
            )

        return {site: reason(site) for site in plan}

    def within(self, threshold: float) -> tuple[Plan, dict[str, str]]:
        """The plan in which each site goes on until its own damage would exceed the threshold, and its reasons."""
        plan, reasons = {}, {}
        for site, points in self.curves.points.items():
            over = next(
                (n for n, index in enumerate(points) if self.curves.damage(site, index) > threshold), None
            )
            plan[site] = points[-1 if over is None else over - 1]
            reasons[site] = f"alone, this loses {self.curves.damage(site, plan[site]):.2%}"
            if over is not None:
                width, damage = (
                    self.curves.options[site][points[over]],
                    self.curves.damage(site, points[over]),
                )
                reasons[site] += f", and {width} would lose {damage:.2%}, which is over the threshold"
        return plan, reasons
