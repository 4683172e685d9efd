"""Rough times, for a backend's profile."""

from collections.abc import Callable

from lpcore.stopwatch import seconds_of


def least_seconds(run: Callable[[], object], runs: int = 4) -> float:
    """The least time of several runs. A busy machine only ever adds time, and a first call may prepare weights."""
    return min(seconds_of(run) for _ in range(runs))
