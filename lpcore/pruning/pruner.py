"""One set of weights: which of its units go first, and what is left of it after a removal."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property

import numpy as np

from lpcore import Array, Arrays, SpaceRequest
from lpcore.pruning import criteria, repair
from lpcore.pruning.shim import Network, Prunable
from lpcore.pruning.surgery import Removal
from lpcore.pruning.ties import Group

Keep = Callable[[str, Callable[[], Arrays]], Arrays]
"""Gives the arrays that are kept under a name, after computing them if there are none."""


class Pruner:
    def __init__(
        self,
        backend: Prunable,
        tensors: Arrays,
        request: SpaceRequest,
        keep: Keep = lambda _, compute: compute(),
        gone: Removal | None = None,
    ) -> None:
        """The tensors have their full size, with zeros for what is `gone` already."""
        self._backend, self.tensors, self._request, self._keep = backend, tensors, request, keep
        self._gone = gone.units if gone else {}
        self.order = cache(self._order)

    def _order(self, group: Group) -> Array:
        """The units, the least important first."""
        criterion, layers = self._request.options.criterion, self._backend.layers
        inverses = self._inverses if criterion == "output" else {}
        scores = criteria.importance(criterion, self.tensors, group, layers, inverses)
        scores[self._gone.get(group, [])] = -1
        return np.argsort(scores, kind="stable")

    def removal(self, kept: Mapping[Group, int]) -> Removal:
        return Removal({g: self.order(g)[: g.units - units] for g, units in kept.items() if units < g.units})

    @cached_property
    def _whole(self) -> Network:
        return self._backend.assemble(self.tensors, {})

    @cached_property
    def _inverses(self) -> Arrays:
        layers, request = self._backend.layers, self._request
        return self._keep("precisions", lambda: repair.precisions(self._whole, layers, request))

    @cached_property
    def _statistics(self) -> Arrays:
        norms, request = self._backend.norms, self._request
        return self._keep("statistics", lambda: repair.statistics(self._whole, norms, request))

    def repaired(self, removal: Removal, how: str) -> Arrays:
        """The tensors without the removed units, repaired as `how` says."""
        backend, tensors = self._backend, self.tensors
        if not removal.indices:
            return tensors
        if how in ("refit", "both"):
            tensors = repair.refitted(tensors, backend.layers, self._inverses, removal)
        slim = removal.slim(tensors)
        if how in ("batch-norm", "both") and backend.norms:
            after = repair.statistics(backend.assemble(slim, removal.sizes), backend.norms, self._request)
            return repair.renormalized(slim, backend.norms, removal.slim(self._statistics), after)
        return slim
