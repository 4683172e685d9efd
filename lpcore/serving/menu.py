"""The settings that every runtime has: threads, workers and batches."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lpcore import InputError, Model, Site

log = logging.getLogger("lpcore")

BATCHES = (1, 4, 16)


def setting(name: str, values: Iterable[object], wished: Sequence[object] = ()) -> Site:
    """A site whose first value is the runtime's default, which the user's list may rule out."""
    default, *others = map(str, values)
    options = sorted(
        dict.fromkeys(map(str, wished or [default, *others])), key=lambda value: value != default
    )
    return Site(name, "Setting", tuple(options), forced=options[0] != default)


def thread_counts(limit: int) -> list[int]:
    """The limit, three quarters of it, and its halvings."""
    halves = [limit >> shift for shift in range(limit.bit_length())]
    return sorted({*halves, -(-limit * 3 // 4)}, reverse=True)


def at_most(limit: int, name: str, counts: Sequence[int]) -> list[int]:
    """The counts of threads in the option `name`, held to the limit."""
    if over := [count for count in counts if count > limit]:
        log.warning(
            "runtime.%s: %d is more than the %d threads allowed, which are used instead.",
            name,
            over[0],
            limit,
        )
    return [min(count, limit) for count in counts]


def serving_settings(
    model: Model, limit: int, workers: Sequence[int], batches: Sequence[int]
) -> Iterator[Site]:
    """The sites `workers` and `batch`, within the user's lists."""
    yield setting("workers", reversed(thread_counts(limit)), workers)
    if all(not spec.shape or not isinstance(spec.shape[0], int) for spec in model.inputs):
        yield setting("batch", BATCHES, batches)
    elif max(batches, default=1) > 1:
        raise InputError("runtime.request_batch needs a model whose batch axis is dynamic.")


def thread_shares(options: Mapping[str, Sequence[str]], limit: int) -> list[dict[str, str]]:
    """Each count of `workers` with the `intra_threads` that fill the limit, since workers pay off only with fewer."""
    shares = [(count, str(limit // int(count))) for count in options.get("workers", ())]
    return [{"workers": w, "intra_threads": t} for w, t in shares if t in options["intra_threads"]]
