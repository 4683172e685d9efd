"""How much each unit of a group matters. The least important go first."""

from collections.abc import Iterator, Sequence

import numpy as np

from lpcore import Array, Arrays
from lpcore.pruning.layers import Layer
from lpcore.pruning.ties import Group


def _rows(tensors: Arrays, group: Group, tensor: str, axis: int) -> Array:
    """A tensor's weights by unit, as [units, weights]."""
    return np.moveaxis(tensors[tensor], axis, 0)[group.cuts[tensor, axis]].reshape(group.units, -1)


def _weights(tensors: Arrays, group: Group, layers: Sequence[Layer]) -> Iterator[Array]:
    """What the group's layers make and what reads them, in running order."""
    for layer in layers:
        for axis in {layer.output_axis, layer.input_axis}:
            if (layer.weight, axis) in group.cuts:
                yield _rows(tensors, group, layer.weight, axis)


def _distances(rows: Array) -> Array:
    """Each unit's summed distance to all others. One near their geometric median is the easiest to do without."""
    squares = (rows * rows).sum(axis=1)
    distances: Array = np.sqrt(np.maximum(squares + squares[:, None] - 2 * rows @ rows.T, 0)).sum(axis=1)
    return distances


def _output_errors(
    tensors: Arrays, group: Group, layers: Sequence[Layer], inverses: Arrays
) -> Iterator[Array]:
    """In each reading layer: the error that is left after the refit, as in optimal brain surgery."""
    for layer in layers:
        if (
            layer.name in inverses
            and (indices := group.cuts.get((layer.weight, layer.input_axis))) is not None
        ):
            weight = np.moveaxis(tensors[layer.weight], layer.input_axis, 0)
            errors = (weight * weight).reshape(len(weight), -1).sum(axis=1) / inverses[layer.name].diagonal()
            yield errors[indices].sum(axis=1)


def importance(
    criterion: str, tensors: Arrays, group: Group, layers: Sequence[Layer], inverses: Arrays
) -> Array:
    """A score for each unit of a group. Each layer's are scaled to a mean of 1, so that all have an equal say."""
    scores = list(_output_errors(tensors, group, layers, inverses)) if criterion == "output" else []
    if criterion == "first-l1":
        first = next(layer for layer in layers if layer.name == group.members[0])
        scores = [np.abs(_rows(tensors, group, first.weight, first.output_axis)).sum(axis=1)]
    elif criterion in ("l2", "median"):
        measure = _distances if criterion == "median" else lambda rows: np.linalg.norm(rows, axis=1)
        scores = [measure(rows) for rows in _weights(tensors, group, layers)]
    scores = scores or [np.abs(rows).sum(axis=1) for rows in _weights(tensors, group, layers)]
    total: Array = np.sum([score / (score.mean() or 1) for score in scores], axis=0)
    return total
