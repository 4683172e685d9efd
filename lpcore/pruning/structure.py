"""Accepts a group only where removing its channels gives the same outputs as zeroing them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from lpcore import Arrays, Progress
from lpcore.numerics import relative_error
from lpcore.pruning.shim import Prunable
from lpcore.pruning.surgery import Removal
from lpcore.pruning.ties import Group

SAME = 2e-4
MOST_ATTEMPTS = 96
MOST_SIZES = 3
UNSAFE = "removing its channels does not give the same outputs as zeroing them"


def variances(backend: Prunable) -> frozenset[str]:
    return frozenset(norm.variance for norm in backend.norms)


def is_sound(backend: Prunable, tensors: Arrays, removal: Removal, inputs: Arrays) -> bool:
    try:
        slim = backend.assemble(removal.slim(tensors), removal.sizes).run(inputs)
    except MemoryError:
        raise
    except Exception:  # shapes that no longer fit, in whatever words the framework has for that
        return False
    masked = backend.assemble(removal.masked(tensors, variances(backend)), {}).run(inputs)
    return all(relative_error(masked[name], slim[name]) <= SAME for name in masked)


def _pass(backend: Prunable, groups: Sequence[Group], inputs: Arrays) -> bool:
    """Whether removing a quarter of the groups' units is sound.

    It tries scattered units, and then the first few, which is what a slice or a split would notice.
    """
    rng = np.random.default_rng(0)
    return all(
        is_sound(
            backend, backend.tensors, Removal({g: order(g.units)[: -(-g.units // 4)] for g in groups}), inputs
        )
        for order in (rng.permutation, np.arange)
    )


def _variants(backend: Prunable, group: Group) -> Iterator[Group]:
    """The group in ever larger blocks, each with every small set of stored sizes that could follow it."""
    stored = backend.stored_sizes(group.members)
    counts = [count for count in range(group.units, 1, -1) if group.units % count == 0]
    for number in range(MOST_SIZES + 1):
        for count in counts:
            fitting = [key for key, size in stored.items() if size % count == 0]
            for keys in itertools.combinations(fitting, number):
                yield evolve(group.coarser(count), sizes={key: stored[key] for key in keys})


def checked(
    backend: Prunable, groups: Sequence[Group], inputs: Arrays, progress: Progress
) -> tuple[list[Group], dict[str, str]]:
    """The groups that are safe, some of them in blocks, and the reason for each other one."""
    progress("Checking the groups", 0, 0)
    if not groups or _pass(backend, groups, inputs):
        return list(groups), {}
    if len(groups) > 1:
        middle = len(groups) // 2
        first, second = (
            checked(backend, half, inputs, progress) for half in (groups[:middle], groups[middle:])
        )
        return first[0] + second[0], first[1] | second[1]
    for variant in itertools.islice(_variants(backend, groups[0]), 1, MOST_ATTEMPTS):
        progress("Checking the groups", 0, 0)
        if _pass(backend, [variant], inputs):
            return [variant], {}
    return [], {groups[0].name: UNSAFE}
