"""Fidelity: one minus the error's energy over the original output's energy, for the worst output.

Plain energy is blind to a small-valued part beside a large one, such as a detector's scores beside its
boxes. So each axis of an output is split into parts of like magnitude, the parts count equally, and the worst
axis is the one that counts.
"""

import itertools
from collections.abc import Iterable

import numpy as np

from lpcore import Array, Observation
from lpcore.data.raw import are_ordinary
from lpcore.numerics import are_probabilities

FEW_COLUMNS = 16  # up to this many, each column is a part
ENERGY_GAP = 16.0  # a step of 4× in magnitude separates two parts
PREPARED_BATCHES = 256
WHOLE = 0  # stands for the axis of an output that is one part


def _parts(energy: Array) -> Array:
    """A part number for each column. Columns that are always zero join the smallest part."""
    order = np.argsort(energy, kind="stable")
    smaller, larger = energy[order][:-1], energy[order][1:]
    starts = (smaller > 0) & ((larger > ENERGY_GAP * smaller) | (len(energy) <= FEW_COLUMNS))
    parts = np.zeros(len(energy), np.intp)
    parts[order[1:]] = np.cumsum(starts)
    return parts


def _energies(observation: Observation, name: str) -> tuple[Array, Array]:
    """Squared error and squared signal, as [samples, ...] arrays that are zero on padding."""
    reference, output = observation.reference[name], observation.outputs[name]
    if output.shape != reference.shape:  # say, another number of detections
        is_sized = reference.dtype.kind == "f" and reference.size
        filled = [max(length, 1) for length in reference.shape]
        error = signal = np.square(reference, dtype=np.float64) if is_sized else np.ones(filled)
    elif reference.dtype.kind != "f":
        error, signal = (output != reference).astype(np.float64), np.ones(reference.shape)
    else:
        # An infinity or a mask's huge constant has no energy to compare with: it only has to be reproduced.
        ordinary = are_ordinary(reference)
        with np.errstate(invalid="ignore", over="ignore"):
            signal = np.square(reference, dtype=np.float64)
            error = np.square(np.subtract(output, reference, dtype=np.float64))
        if not ordinary.all():
            kept = np.isclose(output, reference, equal_nan=True)
            signal, error = np.where(ordinary, signal, 0), np.where(ordinary | ~kept, error, 0)
    mask, size = observation.batch.mask, observation.batch.size
    if mask is not None and reference.ndim >= 2 and reference.shape[:2] == mask.shape and not mask.all():
        real = mask.reshape(mask.shape + (1,) * (reference.ndim - 2))
        error, signal = np.where(real, error, 0), np.where(real, signal, 0)
    if signal.ndim == 0 or len(signal) != size:  # not per sample, so shared out evenly
        shape = (size, *signal.shape)
        error, signal = np.broadcast_to(error / size, shape), np.broadcast_to(signal / size, shape)
    return error, signal


def _along(energy: Array, axis: int) -> Array:
    """[samples, columns]: the sums over every other axis."""
    kept = (0,) if axis == WHOLE else (0, energy.ndim + axis)
    sums: Array = energy.sum(tuple(a for a in range(energy.ndim) if a not in kept))
    return sums.reshape(len(energy), -1)


def _column_axes(observation: Observation, name: str) -> range:
    """The axes, counted from the end, that run over neither samples nor token positions."""
    reference, mask = observation.reference[name], observation.batch.mask
    if are_probabilities(reference):  # rare classes are small by nature, and no part of their own
        return range(0)
    leading = 2 if mask is not None and reference.shape[:2] == mask.shape else 1
    return range(leading - reference.ndim, 0)


class Fidelity:
    higher_is_better = True
    needs_labels = False
    needs_reference = True

    def __init__(self) -> None:
        self._splits: dict[tuple[str, int], Array] = {}

    def prepare(self, observations: Iterable[Observation]) -> None:
        """Find the parts of each output, along every axis whose length never changes."""
        totals: dict[tuple[str, int], Array] = {}
        unfit: set[tuple[str, int]] = set()
        for observation in itertools.islice(observations, PREPARED_BATCHES):
            for name in observation.reference:
                signal = _energies(observation, name)[1]
                for axis in (WHOLE, *_column_axes(observation, name)):
                    energy = _along(signal, axis).sum(0)
                    total = totals.setdefault((name, axis), np.zeros_like(energy))
                    if total.shape == energy.shape:
                        total += energy
                    else:
                        unfit.add((name, axis))
        parts = {key: _parts(total) for key, total in totals.items() if key not in unfit and len(total)}
        self._splits = {key: part for key, part in parts.items() if key[1] == WHOLE or part.any()}

    def rows(self, observation: Observation) -> Array:
        energies = {name: _energies(observation, name) for name in observation.reference}
        columns = []
        for (name, axis), parts in self._splits.items():
            members = parts[:, None] == np.arange(parts.max() + 1)
            for energy in energies[name]:
                sums = _along(energy, axis)
                # The axis can have another length in data that `prepare` never saw.
                fits = sums.shape[1] == len(parts)
                columns.append(sums @ members if fits else np.zeros((len(sums), members.shape[1])))
        return np.concatenate(columns, axis=1)

    def value(self, rows: Array) -> float:
        totals, start, losses = rows.sum(0), 0, []
        for parts in self._splits.values():
            count = parts.max() + 1
            error, signal = totals[start : start + 2 * count].reshape(2, count)
            losses.append(np.mean(np.divide(error, signal, out=np.sign(error), where=signal > 0)))
            start += 2 * count
        return float(1 - np.max(losses))
