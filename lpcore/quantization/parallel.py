"""Threads for calibrating and rounding."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from lpcore import Arrays, Batch
from lpcore.data.binding import SMALL_WORK, work_of
from lpcore.workers.lanes import in_order

TRACING_LANES, FEWEST_IN_LANES = 2, 16


@contextmanager
def numeric_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Spreads layers over threads, with BLAS on one thread each, so that no sum depends on the thread count."""
    with threadpool_limits(1, "blas"):
        pool = ThreadPoolExecutor(threads)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def traced(
    open_tracer: Callable[[int], Callable[[Batch], Arrays]], batches: Sequence[Batch], cores: int
) -> Iterator[tuple[Batch, Arrays]]:
    """Each batch with its tensors. Small ones are traced two at a time, while the caller works on the one before.

    `open_tracer` gets a number of threads, which the calls that run together share.
    """
    pays = cores > 1 and len(batches) >= FEWEST_IN_LANES and work_of(batches[0]) <= SMALL_WORK
    lanes = TRACING_LANES if pays else 1
    trace = open_tracer(cores - lanes + 1)
    return in_order(lambda batch: (batch, trace(batch)), batches, lanes, ahead=lanes)
