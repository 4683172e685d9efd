"""Runs samples in mixed, padded batches, as a server would, and gives each its own outputs back."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np
from attrs import evolve

from lpcore import Array, Arrays, Batch, CheckRequest, Model, Outputs
from lpcore.checks.sizes import squared_errors
from lpcore.data.binding import fixed_batch_size, forward, run_size, take
from lpcore.data.raw import are_ordinary
from lpcore.data.spool import OnDemand

MIXED_BATCH = 64
MOST_BYTES = 2**25  # of a mixed batch's inputs, and of its outputs
TRIED_TOGETHER, PROBED = 4, 15
SAME = 1e-4


def _is_padded(array: Array, batch: Batch) -> bool:
    return batch.mask is not None and array.shape[:2] == batch.mask.shape


def _form(batch: Batch, *, pads: bool) -> tuple[object, ...]:
    """What batches must have in common to be joined: their shapes, less the axes that may differ."""
    return tuple(
        array.shape[2 if pads and _is_padded(array, batch) else 1 :] if array.ndim else array.item()
        for array in batch.inputs.values()
    )


def _length(batch: Batch) -> int:
    return 0 if batch.mask is None else batch.mask.shape[1]


def _magnitude(batch: Batch) -> float:
    return max(
        (float(np.abs(a).max()) for a in batch.inputs.values() if a.dtype.kind == "f" and a.size), default=0
    )


def _joined(batches: Sequence[Batch]) -> Arrays:
    longest = max(map(_length, batches))

    def padded(array: Array, batch: Batch) -> Array:
        missing = longest - _length(batch) if _is_padded(array, batch) else 0
        return np.pad(array, [(0, 0), (0, missing)] + [(0, 0)] * (array.ndim - 2)) if missing else array

    return {
        name: np.concatenate([padded(batch.inputs[name], batch) for batch in batches])
        if array.ndim
        else array
        for name, array in batches[0].inputs.items()
    }


def together(model: Model, batches: Sequence[Batch], outputs: Arrays | None = None) -> list[Arrays]:
    """Each batch's part of the `outputs` of one run of them all. Raises `ValueError` if they cannot be told apart."""
    outputs = outputs or model.run(_joined(batches))
    ends = list(itertools.accumulate(batch.size for batch in batches))
    if any(array.shape[:1] != (ends[-1],) for array in outputs.values()):
        raise ValueError("an output has no row for each sample")
    shortest, lengthwise = min(batches, key=_length), {}
    if _length(shortest) < max(map(_length, batches)):
        alone = model.run(shortest.inputs)
        lengthwise = {n: np.not_equal(a.shape[1:], alone[n].shape[1:]) for n, a in outputs.items()}

    def own(name: str, batch: Batch, end: int) -> Array:
        cuts = (slice(_length(batch) if is_cut else None) for is_cut in lengthwise.get(name, ()))
        return outputs[name][(slice(end - batch.size, end), *cuts)]

    return [
        {name: own(name, batch, end) for name in outputs} for batch, end in zip(batches, ends, strict=True)
    ]


def singles(batches: Iterable[Batch]) -> Iterator[Batch]:
    return (take(batch, slice(row, row + 1)) for batch in batches for row in range(batch.size))


class Mixer:
    """Joins batches in the ways that leave the original's answers as they are."""

    def __init__(self, request: CheckRequest) -> None:
        self._samples, self._runs, self._remembering = request.samples, request.runs, request.remembering
        self._original = original = request.remembering(request.original)
        self._tried: list[Batch] = []
        self._hardest: list[tuple[Batch, Arrays]] = []
        self._pads, self._most = False, MIXED_BATCH
        if fixed_batch_size(original.inputs):
            return
        some = list(itertools.islice(singles(request.samples), MIXED_BATCH))
        for self._pads in (True, False):
            group = max(self.groups(some), key=len)[:TRIED_TOGETHER]
            try:
                if len(group) > 1 and _dependence(original, group) < SAME:
                    self._tried = group
                    break
            except Exception:  # the original takes no such batch, so no candidate has to
                continue
        if self._tried:
            arrays = (self._tried[0].inputs, original.run(self._tried[0].inputs))
            largest = max(sum(array.nbytes for array in side.values()) for side in arrays)
            self._most = max(TRIED_TOGETHER, min(MIXED_BATCH, MOST_BYTES // max(largest, 1)))

    def dependence(self, model: Model) -> float | None:
        """How far a few samples' outputs move in company. None where the original takes no mixed batches."""
        return _dependence(self._remembering(model), self._tried) if self._tried else None

    def error(self, model: Model, data: Sequence[Batch]) -> float:
        """The typical squared error of a few samples, in a batch with the one that holds the largest value."""
        if not self._tried:
            return 0.0
        if not self._hardest:
            some = [max(singles(data), key=_magnitude), *itertools.islice(singles(self._samples), PROBED)]
            self._hardest = [(sample, self._original.run(sample.inputs)) for sample in some]
        found = self._outputs(model, [sample for sample, _ in self._hardest], itertools.repeat(None))
        return float(np.median(squared_errors(self._hardest, found)))

    def groups(self, batches: Sequence[Batch]) -> list[list[Batch]]:
        filling: dict[tuple[object, ...], list[Batch]] = {}
        groups: list[list[Batch]] = []
        for batch in batches:
            form = _form(batch, pads=self._pads)
            if form not in filling or sum(each.size for each in filling[form]) + batch.size > self._most:
                groups.append([])
                filling[form] = groups[-1]
            filling[form].append(batch)
        return groups

    def joined(self, batches: Sequence[Batch]) -> list[Batch]:
        return [Batch(_joined(group)) for group in self.groups(list(singles(batches)))]

    def _runs_apart(self, batch: Batch) -> bool:
        """Whether a batch cannot be joined with others, as a query with all its passages may not."""
        return bool(run_size(batch)) and (not self._pads or batch.size > self._most)

    def _joinable(self, batches: Sequence[Batch]) -> list[list[Batch]]:
        return self.groups([batch for batch in batches if not self._runs_apart(batch)])

    def _outputs(
        self, model: Model, batches: Sequence[Batch], joined: Iterator[Arrays | None]
    ) -> list[Arrays]:
        """Each batch's outputs, from running it in company.

        `joined` has the outputs of each joinable group, where they are known.
        """
        found, model = dict[Batch, Arrays](), self._remembering(model)
        for batch in filter(self._runs_apart, batches):
            largest = evolve(batch, extras={"run_size": np.array([self._most])})
            found[batch] = forward(model, largest if self._pads else batch)
        for group in self._joinable(batches):
            found |= zip(group, together(model, group, next(joined)), strict=True)
        return [found[batch] for batch in batches]

    def runs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        """A `Runs` in mixed batches. Those go to the run's pool, so that any workers share them."""
        step = max(1, self._most // data[order[0]].size)
        starts = range(0, len(order), step)

        @functools.lru_cache(1)
        def some(start: int) -> list[Batch]:
            return [data[number] for number in order[start : start + step]]

        places = [(start, n) for start in starts for n in range(len(self._joinable(some(start))))]
        joined = OnDemand(places, lambda place: Batch(_joined(self._joinable(some(place[0]))[place[1]])))
        with closing(self._runs(model, joined, range(len(joined)))) as answers:
            for batches in map(some, starts):
                yield from zip(
                    batches, self._outputs(model, batches, (own for _, own in answers)), strict=True
                )


def _dependence(model: Model, samples: Sequence[Batch]) -> float:
    """The RMS change of the worst output, relative to its size, between running alone and in company."""
    alone, joined = [model.run(sample.inputs) for sample in samples], together(model, samples)
    changes = [0.0]
    for name in alone[0]:
        apart, mixed = (
            np.concatenate(
                [sample.unpadded(own[name]).ravel() for sample, own in zip(samples, side, strict=True)]
            )
            for side in (alone, joined)
        )
        if apart.dtype.kind != "f":
            changes.append(np.count_nonzero(apart != mixed) / max(1, apart.size))
        elif (ordinary := are_ordinary(apart)).any() and (
            size := np.linalg.norm(apart[ordinary].astype(float))
        ):
            changes.append(float(np.linalg.norm((mixed[ordinary] - apart[ordinary]).astype(float)) / size))
    return float(np.max(changes))
