"""Runs a model over many batches, on several threads where that pays."""

import itertools
import math
import time
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from lpcore import Arrays, Batch, Model, Outputs, PoolRequest, Shareable, Unloads, files
from lpcore.data.binding import SMALL_WORK, forward, work_of
from lpcore.measure.residents import LARGE, unload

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
        """A copy for the lanes to share, or None unless they pay.

        They do for many small batches, which use threads poorly.
        """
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
    """Runs batches on several threads.

    The first few run alone, and if that is quicker than handing them to a thread, so do the rest.
    """
    rest, quickest = iter(batches), math.inf
    for batch in itertools.islice(rest, TRIED_ALONE if lanes > 1 else 0):
        start, outputs = time.perf_counter(), forward(model, batch)
        quickest = min(quickest, time.perf_counter() - start)
        yield batch, outputs
        if quickest > 100 * HANDOVER_SECONDS:  # which no warming up explains
            break
    if lanes == 1 or quickest < HANDOVER_SECONDS:
        yield from ((batch, forward(model, batch)) for batch in rest)
        return
    running: deque[tuple[Batch, Future[Arrays]]] = deque()
    with ThreadPoolExecutor(lanes) as pool:
        for batch in rest:
            running.append((batch, pool.submit(forward, model, batch)))
            if len(running) > lanes + 1:
                oldest, answer = running.popleft()
                yield oldest, answer.result()
        yield from ((batch, answer.result()) for batch, answer in running)
