"""Checks a candidate on inputs that the model's interface allows and the data may lack: other sizes, and zeros."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from lpcore import Arrays, Batch, Model, Progress, TensorSpec
from lpcore.data.binding import bind
from lpcore.data.raw import are_ordinary
from lpcore.errors import describe
from lpcore.numerics import resized

SAMPLES = 5
GROWTH = 10  # of the squared error: noise varies less than this between sizes, and a wrong kernel more
GARBAGE = 0.5  # as a squared error on zeros, which may lie outside the ranges of the data
ALIGNMENT = 32  # many convolutional models take only multiples of this
MOST_BYTES = 2**28
ZEROS = "an input of zeros, as from a dark image or silence"

Axis = frozenset[tuple[str, int]]
"""The places, as an input's name and an axis of it, that must have one length."""


def free_axes(inputs: Arrays, specs: Sequence[TensorSpec]) -> list[Axis]:
    """The dynamic axes beside the first.

    Equal lengths count as one axis, since exporters name it differently in each input.
    """
    free = {
        (spec.name, axis): (label, length)
        for spec in specs
        for axis, (label, length) in enumerate(zip(spec.shape or (), inputs[spec.name].shape, strict=False))
        if axis and length and not isinstance(label, int)
    }
    axes = (
        frozenset(
            place
            for place, (other, its) in free.items()
            if (label and other == label) or (place[1], its) == (axis, length)
        )
        for (_, axis), (label, length) in free.items()
    )
    return list(dict.fromkeys(axes))


@frozen
class Change:
    axis: Axis
    factor: float
    step: int

    def length(self, inputs: Arrays) -> int:
        name, axis = min(self.axis)
        return max(1, round(int(inputs[name].shape[axis]) * self.factor) + self.step)

    def of(self, inputs: Arrays) -> Arrays:
        changed, length = dict(inputs), self.length(inputs)
        for name, axis in self.axis:
            changed[name] = resized(changed[name], axis, length)
        return changed


@frozen(eq=False)
class Case:
    words: str
    seen: list[tuple[Batch, Arrays]]
    """Inputs, with the original's outputs."""
    is_realistic: bool
    """If not, a candidate only has to answer with numbers."""


def squared_errors(seen: Sequence[tuple[Batch, Arrays]], found: Sequence[Arrays]) -> list[float]:
    """For each batch, the worst output's squared error over its mean energy in all the batches."""
    errors = np.zeros(len(seen))
    for name in (name for name, array in seen[0][1].items() if array.dtype.kind == "f"):
        energies, wrong = np.zeros((2, len(seen)))
        for number, ((batch, expected), outputs) in enumerate(zip(seen, found, strict=True)):
            before, after = (batch.unpadded(side[name]).astype(np.float64) for side in (expected, outputs))
            ordinary = are_ordinary(batch.unpadded(expected[name]))
            if before.shape == after.shape and ordinary.any():
                energies[number] = np.mean(before[ordinary] ** 2)
                wrong[number] = np.mean((after[ordinary] - before[ordinary]) ** 2)
        errors = np.maximum(errors, wrong / max(float(energies.mean()), 1e-12))
    return list(np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


class OtherSizes:
    def __init__(self, original: Model, samples: Sequence[Batch], progress: Progress) -> None:
        self._original, self._progress, self._held = original, progress, 0
        feeds = [batch.inputs for batch in samples[:SAMPLES]]
        self._own = self._seen(feeds)
        cases = (
            Case(words, self._seen(changed), real) for words, changed, real in _variations(original, feeds)
        )
        self.cases = [case for case in cases if case.seen]
        self._zeros = next((case.seen for case in self.cases if case.words == ZEROS), [])

    def _seen(self, feeds: Sequence[Arrays]) -> list[tuple[Batch, Arrays]]:
        """The feeds that the original answers with numbers, each with those outputs."""
        seen = []
        for feed in feeds[: 1 if self._held > MOST_BYTES else None]:
            self._progress("Trying other inputs", 0, 0)
            with contextlib.suppress(Exception):
                outputs = self._original.run(feed)
                if not any(array.dtype.kind == "f" and np.isnan(array).any() for array in outputs.values()):
                    seen.append((bind(Batch(feed), self._original.inputs), outputs))
                    self._held += sum(array.nbytes for array in (*feed.values(), *outputs.values()))
        return seen

    def _errors(self, model: Model, seen: Sequence[tuple[Batch, Arrays]]) -> list[float]:
        self._progress("Trying other inputs", 0, 0)
        return squared_errors(seen, [model.run(batch.inputs) for batch, _ in seen])

    def _garbage(self, model: Model) -> float:
        """The squared error on zeros, against the size of usual outputs, if it is gross. Otherwise 0."""
        if not (self._zeros and self._own):
            return 0.0
        error, *usual = self._errors(model, [*self._zeros, *self._own])
        return error if error > max(GARBAGE, GROWTH * max(usual)) else 0.0

    def error(self, model: Model) -> float:
        """The typical squared error in the worst case. Infinite where the model gives no answer."""
        try:
            found = [
                (float(np.median(self._errors(model, case.seen))), case.is_realistic) for case in self.cases
            ]
            found.append((self._garbage(model), True))
        except MemoryError:
            raise
        except Exception:
            return math.inf
        return max((error for error, is_realistic in found if is_realistic or math.isinf(error)), default=0.0)

    def objection(self, model: Model, harmless: float) -> str | None:
        """What goes wrong, where the squared error is both above `harmless` and far above that on the data."""
        usual = max(self._errors(model, self._own)) if any(case.is_realistic for case in self.cases) else 0.0
        for case in self.cases:
            try:
                errors = self._errors(model, case.seen)
            except MemoryError:
                raise
            except Exception as error:
                return f"it fails on {case.words} ({describe(error)[:200]})"
            if math.isinf(max(errors)):
                return f"it answers NaN or infinity on {case.words}"
            if case.is_realistic and (typical := float(np.median(errors))) > max(harmless, GROWTH * usual):
                return (
                    f"its outputs are off by {math.sqrt(typical):.0%} on {case.words}, and by "
                    f"{math.sqrt(usual):.1%} at the data's size"
                )
        garbage = self._garbage(model)
        return f"its outputs are off by {math.sqrt(garbage):.0%} on {ZEROS}" if garbage else None


def _variations(model: Model, feeds: Sequence[Arrays]) -> Iterator[tuple[str, list[Arrays], bool]]:
    if any(array.dtype.kind == "f" for array in feeds[0].values()):
        zeros = {name: np.zeros_like(a) if a.dtype.kind == "f" else a for name, a in feeds[0].items()}
        yield ZEROS, [zeros], False
    for axis in free_axes(feeds[0], model.inputs):
        name, number = min(axis)
        length = feeds[0][name].shape[number]
        steps = (-1, 1, 2, -ALIGNMENT, ALIGNMENT) if length > 2 * ALIGNMENT else (-1, 1, 2)
        for change in (*(Change(axis, 1, step) for step in steps), Change(axis, 1.5, 0), Change(axis, 0, 1)):
            is_realistic = change.length(feeds[0]) >= max(2, length / 2)
            if change.length(feeds[0]) != length:
                words = f"a length of {change.length(feeds[0])} along axis {number} of {name}"
                yield words, [change.of(feed) for feed in feeds[: None if is_realistic else 1]], is_realistic
