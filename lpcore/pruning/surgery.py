"""Takes units out of tensors, as zeros or for good."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays
from lpcore.pruning.ties import Group


@frozen(eq=False, slots=False)
class Removal:
    units: Mapping[Group, Array]
    """Those that go."""

    @cached_property
    def indices(self) -> dict[tuple[str, int], Array]:
        """The indices that go, by tensor and axis."""
        parts = defaultdict(list)
        for group, units in self.units.items():
            for side, indices in group.cuts.items() if len(units) else ():
                parts[side].append(indices[units].ravel())
        return {side: np.unique(np.concatenate(found)) for side, found in parts.items()}

    @property
    def sizes(self) -> dict[Hashable, int]:
        sizes: dict[Hashable, int] = {}
        for group, units in self.units.items():
            for key, size in group.sizes.items():
                sizes[key] = sizes.get(key, size) - size // group.units * len(units)
        return sizes

    def slim(self, tensors: Arrays) -> dict[str, Array]:
        slim = dict(tensors)
        for (name, axis), indices in self.indices.items():
            if name in slim:
                slim[name] = np.delete(slim[name], indices, axis)
        return slim

    def masked(self, tensors: Arrays, variances: frozenset[str]) -> dict[str, Array]:
        return self.widened(self.slim(tensors), tensors, variances)

    def widened(self, slim: Arrays, like: Arrays, variances: frozenset[str]) -> dict[str, Array]:
        """Slim tensors at their full size again, with zeros for what is gone, and ones in a variance."""
        wide = dict(slim)
        for (name, axis), indices in self.indices.items():
            if name in wide:
                shape = list(wide[name].shape)
                shape[axis] = like[name].shape[axis]
                filled = np.full(shape, name in variances, wide[name].dtype)
                np.moveaxis(filled, axis, 0)[np.delete(np.arange(shape[axis]), indices)] = np.moveaxis(
                    wide[name], axis, 0
                )
                wide[name] = filled
        return wide
