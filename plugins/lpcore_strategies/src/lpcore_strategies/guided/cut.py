"""The minimum cut of a graph, by augmenting paths."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping


def cheapest_set(
    rewards: Mapping[Hashable, float], ties: Mapping[tuple[Hashable, Hashable], float]
) -> set[Hashable]:
    """The smallest set of nodes whose rewards, less the ties that it breaks, are highest.

    A reward may be negative. The tie `(a, b)` breaks when `a` is in the set and `b` is not.
    """
    left = dict(rewards)
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for (a, b), strength in ties.items():
        room[a][b] += strength
    while True:
        reached = [node for node, reward in left.items() if reward > 0]
        paths: dict[Hashable, tuple[Hashable, ...]] = {node: (node,) for node in reached}
        for node in reached:  # which grows, so the search is breadth first
            for other, free in room[node].items():
                if free > 0 and other not in paths:
                    paths[other] = (*paths[node], other)
                    reached.append(other)
        if not (ends := [node for node in reached if left[node] < 0]):
            return set(reached)
        for path in map(paths.__getitem__, ends):
            steps = list(itertools.pairwise(path))
            flow = min(left[path[0]], -left[path[-1]], *(room[a][b] for a, b in steps))
            left[path[0]] -= flow
            left[path[-1]] += flow
            for a, b in steps:
                room[a][b] -= flow
                room[b][a] += flow
