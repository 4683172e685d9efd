"""Runs a model over many batches, on several threads where that pays."""

import itertools
import math
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lpcore import Batch, Model, PoolRequest, Shareable, Unloads, files
from lpcore.contracts import Outputs
from lpcore.data.binding import SMALL_WORK, forward, work_of
from lpcore.measure.residents import LARGE, unload

T = TypeVar("T")
U = TypeVar("U")

# Lanes need a second copy of the model, and the activations of a batch each.
FEWEST_BATCHES = 48
LARGEST_BATCH = 4
TRIED_ALONE, HANDOVER_SECONDS = 4, 1e-4
LARGEST_MODEL = 2**30  # unless it can make room for its copy


def is_small(batch: Batch) -> bool:
    return batch.size <= LARGEST_BATCH or work_of(batch) <= SMALL_WORK


class Copies:
    """Makes the copies on which each thread runs batches of its own. A small model's lasts as long as the model."""

    def __init__(self) -> None:
        self._kept = weakref.WeakKeyDictionary[Model, Model]()

    def for_lanes(self, model: Model, data: Sequence[Batch], count: int, threads: int) -> Model | None:
        """None unless lanes pay, as they do for many small batches, which use threads poorly."""
        pays = threads > 1 and count >= FEWEST_BATCHES and is_small(data[0])
        if not (pays and isinstance(model, Shareable)):
            return None
        if (size := files.total_size(model.files)) <= LARGE:
            return self._kept.get(model) or self._kept.setdefault(model, model.single_threaded())
        unload(model)
        return model.single_threaded() if size < LARGEST_MODEL or isinstance(model, Unloads) else None


class Lanes:
    """The pool of a run without workers."""

    def __init__(self, request: PoolRequest) -> None:
        self._threads, self._copies = request.runtime.threads, Copies()

    def outputs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        shared = self._copies.for_lanes(model, data, len(order), self._threads)
        try:
            yield from in_lanes(shared or model, map(data.__getitem__, order), self._threads if shared else 1)
        finally:
            if shared:
                unload(shared)


def in_lanes(model: Model, batches: Iterable[Batch], lanes: int) -> Outputs:
    """The first few batches run alone. If they are quicker than handing them to a thread, so do the rest."""
    rest, quickest = iter(batches), math.inf
    for batch in itertools.islice(rest, TRIED_ALONE if lanes > 1 else 0):
        start, outputs = time.perf_counter(), forward(model, batch)
        quickest = min(quickest, time.perf_counter() - start)
        yield batch, outputs
        if quickest > 100 * HANDOVER_SECONDS:  # which no warming up explains
            break
    lanes = lanes if quickest > HANDOVER_SECONDS else 1
    yield from in_order(lambda batch: (batch, forward(model, batch)), rest, lanes, ahead=lanes + 1)


def in_order(
    function: Callable[[T], U], items: Iterable[T], lanes: int, ahead: int
) -> Generator[U, None, None]:
    """Like `map`, on so many threads, which work at most so many items `ahead` of the one that is given."""
    if lanes == 1:
        yield from map(function, items)
        return
    running: deque[Future[U]] = deque()
    with ThreadPoolExecutor(lanes) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
