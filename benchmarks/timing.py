"""Speed at batch 1. In each round, every model in turn runs the same few inputs."""

from __future__ import annotations

import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

FLOAT = "float"
ROUNDS = 21
ROUND_SECONDS = 0.3  # for the float model: short, so that a round's models meet the same machine


def speeds(models: Mapping[str, Callable[[Any], object]], feeds: Sequence[Any]) -> dict[str, dict[str, Any]]:
    shuffle = random.Random(0)
    stream = itertools.cycle(shuffle.sample(feeds, len(feeds)))

    def one_round(count: int) -> dict[str, float]:
        batch, latencies = list(itertools.islice(stream, count)), {}
        for name in shuffle.sample(list(models), len(models)):
            start = time.perf_counter()
            for feed in batch:
                models[name](feed)
            latencies[name] = (time.perf_counter() - start) / count
        return latencies

    # OpenVINO compiles kernels for each shape that it meets, which a server soon has behind it.
    for feed in {
        str([np.shape(a) for a in feed.values()] if isinstance(feed, dict) else ""): feed for feed in feeds
    }.values():
        for model in models.values():
            model(feed)
    one_round(2)
    count = math.ceil(ROUND_SECONDS / one_round(2)[FLOAT])
    rounds = [one_round(count) for _ in range(ROUNDS)]
    return {
        name: {
            "latency_ms": 1000 * statistics.median(latencies[name] for latencies in rounds),
            "speed_up": statistics.median(latencies[FLOAT] / latencies[name] for latencies in rounds),
        }
        for name in models
    }
