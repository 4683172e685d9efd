"""Calls the user's `train_fn`: on a pruned network, or on a supernet whose widths change with every step."""

import contextlib
import functools
import logging
import math
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lpcore import Array, Arrays, InputError, Progress, SpaceRequest
from lpcore.pruning.pruner import Pruner
from lpcore.pruning.shim import Network, Prunable
from lpcore.pruning.ties import Group

log = logging.getLogger("lpcore")

TURNS = 128


@contextlib.contextmanager
def _signs_of_life(progress: Progress) -> Iterator[None]:
    """Reports progress each second, since a `train_fn` reports none and must not pass for a hang."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(1):
            with contextlib.suppress(BaseException):  # the budget's end, which the next real sign will raise
                progress("Training", 0, 0)

    progress("Training", 0, 0)
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def trained(
    network: Network,
    request: SpaceRequest,
    train_fn: Callable[[Any], Any] | None = None,
    gates: Arrays | None = None,
) -> Arrays:
    train_fn = train_fn or request.train_fn
    assert train_fn is not None
    before = {name: array.copy() for name, array in network.tensors().items()}
    # The seed follows from the weights too, or every round would train on the same batches.
    seed = functools.reduce(lambda crc, a: zlib.crc32(a.tobytes(), crc), before.values(), request.seed)
    with _signs_of_life(request.progress):
        network.train(train_fn, gates or {}, seed)
    after = network.tensors()
    if not all(np.isfinite(after[name]).all() for name in after if np.isfinite(before[name]).all()):
        raise InputError("train_fn left weights that are NaN or infinite.")
    if all(np.array_equal(before[name], after[name]) for name in after):
        log.warning("train_fn changed no weight. It must train the model that it is given.")
    return after


def supernet(backend: Prunable, groups: Sequence[Group], original: Pruner, request: SpaceRequest) -> Arrays:
    """Weights that work at many widths. Steps take turns: the widest, the narrowest, and two at random."""
    rng = np.random.default_rng(request.seed)
    shares = rng.uniform(request.options.narrowest, 1, (TURNS, len(groups)))
    shares[0::4], shares[1::4] = 1, request.options.narrowest
    layers = [layer for layer in backend.layers if layer.observable]
    gates: dict[str, Array] = {}
    for turn, row in enumerate(shares):
        removal = original.removal(
            {g: math.ceil(share * g.units) for g, share in zip(groups, row, strict=True)}
        )
        for layer in layers:
            if (lost := removal.indices.get((layer.weight, layer.input_axis))) is not None:
                width = backend.tensors[layer.weight].shape[layer.input_axis]
                gates.setdefault(layer.name, np.ones((TURNS, width), np.float32))[turn, lost] = 0
    tensors = backend.tensors
    for _ in range(request.options.rounds):
        tensors = trained(backend.assemble(tensors, {}), request, gates=gates)
    return tensors
