"""Runs a model over many batches, on several threads where that pays."""

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from attrs import frozen

from lpcore import Arrays, Batch, Model, PoolRequest, Shareable, files
from lpcore.contracts import Outputs
from lpcore.data.binding import forward

# Lanes need a second copy of the model, and the activations of a batch each.
FEWEST_BATCHES = 64
LARGEST_BATCH = 4
LARGEST_MODEL = 2**30


def for_lanes(model: Model, data: Sequence[Batch], count: int, threads: int) -> Model | None:
    """A copy on which each thread runs batches of its own, where that pays: small batches use threads poorly."""
    pays = threads > 1 and count >= FEWEST_BATCHES and data[0].size <= LARGEST_BATCH
    if pays and isinstance(model, Shareable) and files.total_size(model.files) < LARGEST_MODEL:
        return model.single_threaded()
    return None


@frozen
class Lanes:
    """The pool of a run without workers."""

    request: PoolRequest

    def outputs(self, model: Model, data: Sequence[Batch], order: Sequence[int]) -> Outputs:
        shared = for_lanes(model, data, len(order), threads := self.request.runtime.threads)
        yield from in_lanes(shared or model, (data[number] for number in order), threads if shared else 1)


def in_lanes(model: Model, batches: Iterable[Batch], lanes: int) -> Outputs:
    if lanes == 1:
        yield from ((batch, forward(model, batch)) for batch in batches)
        return
    running: deque[tuple[Batch, Future[Arrays]]] = deque()
    with ThreadPoolExecutor(lanes) as pool:
        for batch in batches:
            running.append((batch, pool.submit(forward, model, batch)))
            if len(running) > lanes + 1:
                oldest, outputs = running.popleft()
                yield oldest, outputs.result()
        yield from ((batch, outputs.result()) for batch, outputs in running)
