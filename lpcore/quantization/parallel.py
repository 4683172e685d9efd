"""Threads for NumPy work."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def numeric_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Spreads layers over threads, with BLAS on one thread each, so that no sum depends on the thread count."""
    with threadpool_limits(1, "blas"):
        pool = ThreadPoolExecutor(threads)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
