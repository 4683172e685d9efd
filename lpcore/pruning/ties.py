"""From places that go together to groups of coupled channels."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from attrs import evolve, field, frozen

from lpcore import Array
from lpcore.pruning.layers import Layer, Place


@frozen(eq=False)
class Group:
    """Units that are alike: each is the least that can be removed, such as a channel or an attention head."""

    name: str
    members: tuple[str, ...]
    """The layers whose outputs it holds. The first gives the name."""
    channels: int
    """Of that first layer."""
    cuts: Mapping[tuple[str, int], Array]
    """For a tensor and an axis, the indices of each unit, as [units, indices]."""
    sizes: Mapping[Hashable, int] = field(factory=dict)
    """Stored sizes that shrink in proportion."""

    @property
    def units(self) -> int:
        return len(next(iter(self.cuts.values())))

    def coarser(self, units: int) -> "Group":
        return evolve(self, cuts={side: indices.reshape(units, -1) for side, indices in self.cuts.items()})


class Ties:
    def __init__(self) -> None:
        self._parents: dict[Place, Place] = {}
        self._pins: dict[Place, str] = {}

    def _root(self, place: Place) -> Place:
        parents = self._parents
        while (parent := parents.setdefault(place, place)) != place:
            parents[place] = parents[parent]
            place = parent
        return place

    def join(self, places: Iterable[Place]) -> None:
        first, *others = dict.fromkeys(map(self._root, places))
        self._parents.update(dict.fromkeys(others, first))

    def pin(self, places: Iterable[Place], reason: str) -> None:
        """Marks places that cannot be removed, nor anything that is joined to them."""
        for place in places:
            self._root(place)
            self._pins.setdefault(place, reason)

    def groups(self, layers: Sequence[Layer]) -> tuple[list[Group], dict[str, str]]:
        """The groups in running order, and the reason for each that is pinned."""
        units: dict[Place, list[Place]] = defaultdict(list)
        for place in self._parents:
            units[self._root(place)].append(place)
        alike: dict[Hashable, list[list[Place]]] = defaultdict(list)
        for unit in units.values():
            alike[frozenset(Counter(place[:2] for place in unit).items())].append(sorted(unit))
        order = {(layer.weight, layer.output_axis): number for number, layer in enumerate(layers)}
        found = []
        for members in alike.values():
            if made := sorted({order[p[:2]] for p in members[0] if p[:2] in order}):
                found.append((*self._group([layers[number] for number in made], members), made[0]))
        groups, pinned, names = [], {}, Counter[str]()
        for group, reason, _ in sorted(found, key=lambda entry: entry[2]):
            names[group.name] += 1
            name = group.name if names[group.name] == 1 else f"{group.name}#{names[group.name]}"
            if reason:
                pinned[name] = reason
            else:
                groups.append(evolve(group, name=name))
        return groups, pinned

    def _group(self, members: Sequence[Layer], units: list[list[Place]]) -> tuple[Group, str | None]:
        first = members[0].weight, members[0].output_axis
        units.sort(key=lambda unit: min(place[2] for place in unit if place[:2] == first))
        indices = np.array([[place[2] for place in unit] for unit in units])
        sides = [place[:2] for place in units[0]]
        cuts = {side: indices[:, [other == side for other in sides]] for side in dict.fromkeys(sides)}
        reason = next((self._pins[place] for unit in units for place in unit if place in self._pins), None)
        channels = cuts[first].size * members[0].width
        return Group(members[0].name, tuple(layer.name for layer in members), channels, cuts), reason
