"""Scores an original on several inputs of one shape at a time, where that leaves its outputs as they are.

A short text keeps a model waiting for its weights, so eight together take little more than half the time.
"""

import array
import itertools
from collections.abc import Sequence
from contextlib import closing
from typing import TypeAlias

import numpy as np

from lpcore.contracts import Arrays, Batch, Follows, Model, Outputs, Runs
from lpcore.data.binding import SMALL_WORK, fixed_batch_size, pieces, rejoined, work_of
from lpcore.data.raw import agree, form_of
from lpcore.data.spool import OnDemand

FEWEST_BATCHES = 64
MOST_JOINED = 64  # samples
COMPARED = 4
WINDOW = 1024  # batches among which partners are sought
WINDOW_BYTES = 2**25  # of the outputs that wait for them

Place: TypeAlias = tuple[int, int]
"""A batch's position in the order, and which of its pieces."""


def joining(runs: Runs, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
    """What `runs` gives, computed in joined batches where that is safe. It is for a caller that takes all of it."""
    if len(order) < FEWEST_BATCHES or fixed_batch_size(model.inputs) or isinstance(model, Follows):
        return runs(model, data, order)
    parts = pieces(data[order[0]], model.inputs)
    if _capacity(parts[0]) > 1:
        size = len(parts) * sum(output.nbytes for output in model.run(parts[0].inputs).values())
        groups = _Groups(model, data, order, max(1, min(WINDOW, WINDOW_BYTES // max(size, 1))))
        if _changes_nothing(model, groups.members(groups.largest)):
            return _joined_outputs(runs, model, groups)
    return runs(model, data, order)


def _capacity(piece: Batch) -> int:
    """How many pieces of this size may run together."""
    if any(each.shape[:1] != (piece.size,) for each in piece.inputs.values()):
        return 1
    return max(1, min(MOST_JOINED // piece.size, SMALL_WORK // max(work_of(piece), 1)))


class _Groups:
    """Pieces of one form from one window of the order. The groups of a window come before those of the next."""

    def __init__(self, model: Model, data: Sequence[Batch], order: Sequence[int], window: int) -> None:
        self._specs, self._data, self._order = model.inputs, data, order
        self._places, self._ends = array.array("i"), array.array("q", [0])
        for start in range(0, len(order), window):
            alike: dict[tuple[object, int], list[Place]] = {}
            for position in range(start, min(start + window, len(order))):
                for number, piece in enumerate(self.pieces(position)[1]):
                    alike.setdefault((form_of(piece.inputs), _capacity(piece)), []).append((position, number))
            for (_, capacity), places in alike.items():
                for first in range(0, len(places), capacity):
                    self._places.extend(itertools.chain(*places[first : first + capacity]))
                    self._ends.append(len(self._places))
        self.count, self.largest = len(self._ends) - 1, int(np.diff(self._ends).argmax())

    def pieces(self, position: int) -> tuple[Batch, list[Batch]]:
        return (batch := self._data[self._order[position]]), pieces(batch, self._specs)

    def places(self, number: int) -> list[Place]:
        own = self._places[self._ends[number] : self._ends[number + 1]]
        return list(zip(own[::2], own[1::2], strict=True))

    def members(self, number: int) -> list[Batch]:
        cut = {position: self.pieces(position)[1] for position in dict(self.places(number))}
        return [cut[position][piece] for position, piece in self.places(number)]


def _joined(members: Sequence[Batch]) -> Batch:
    if len(members) == 1:
        return Batch(members[0].inputs)
    return Batch(
        {name: np.concatenate([each.inputs[name] for each in members]) for name in members[0].inputs}
    )


def _apart(outputs: Arrays, samples: int, count: int) -> list[Arrays] | None:
    """Cuts joined outputs into `count` equal parts. None unless each output has a row for each sample."""
    if count == 1:
        return [outputs]
    if any(output.shape[:1] != (samples,) for output in outputs.values()):
        return None
    size = samples // count
    return [{name: each[at : at + size] for name, each in outputs.items()} for at in range(0, samples, size)]


def _changes_nothing(model: Model, members: Sequence[Batch]) -> bool:
    if len(members) == 1:
        return False
    try:
        found = _apart(model.run((joined := _joined(members)).inputs), joined.size, len(members))
    except Exception:  # it takes no such batch
        return False
    # Answers such as classes would agree by chance, where they only sometimes depend on the company.
    if found is None or not any(
        each.dtype.kind == "f" and (each != each.round()).any() for each in found[0].values()
    ):
        return False
    return all(agree(model.run(members[n].inputs), found[n]) for n in range(min(len(members), COMPARED)))


def _joined_outputs(runs: Runs, model: Model, groups: _Groups) -> Outputs:
    joined = OnDemand(range(groups.count), lambda number: _joined(groups.members(number)))
    waiting: dict[Place, Arrays] = {}
    position = 0
    with closing(runs(model, joined, range(groups.count))) as answers:
        for number, (together, outputs) in enumerate(answers):
            found = _apart(outputs, together.size, len(places := groups.places(number)))
            found = found or [model.run(member.inputs) for member in groups.members(number)]
            waiting |= zip(places, found, strict=True)
            while (position, 0) in waiting:
                batch, parts = groups.pieces(position)
                if any((position, piece) not in waiting for piece in range(len(parts))):
                    break
                yield batch, rejoined(batch, parts, [waiting.pop((position, n)) for n in range(len(parts))])
                position += 1
