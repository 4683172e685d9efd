"""Reads the clock around a model's calls. It runs on devices too, and so imports only the standard library."""

from __future__ import annotations

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Feed = Mapping[str, Any]
    Ready = Callable[[Feed], Callable[[], object]]
    """Puts inputs where a model reads them, and returns the call that is timed."""


def shapes_of(feed: Feed) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in feed.values())


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def steady_seconds(ready: Ready, feeds: Sequence[Feed]) -> float:
    """The time to run all the feeds, each at the median of its shape, which a busy machine's pauses hardly move."""
    times = defaultdict(list)
    for feed in feeds:
        times[shapes_of(feed)].append(seconds_of(ready(feed)))
    return sum(len(alike) * statistics.median_low(alike) for alike in times.values())
