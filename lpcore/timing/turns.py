"""Times models in alternation, so that a machine's drift cancels out of their ratios."""

import functools
import math
import statistics
import time
import weakref
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from lpcore import Batch, Estimate, Hosted, Model, Progress, TimerRequest, TimesItself, Timing
from lpcore.contracts import timed
from lpcore.measure.goal import LEAST_GAIN
from lpcore.stopwatch import shapes_of
from lpcore.timing.memory import peak_memory


@frozen
class Effort:
    """How long a timing lasts: at least `rounds`, and then until the ratios are `precise` or `seconds` are spent.

    A ratio far from 1 needs less precision, and one that has lost needs fewer rounds.
    """

    rounds: int
    seconds: float
    precise: float

    def has_lost(self, gain: Estimate, to_beat: float, rounds: int) -> bool:
        """Whether a gain is so plainly below `to_beat` that more rounds would only say by how much."""
        if rounds >= self.rounds:
            return gain.high < LEAST_GAIN * to_beat
        return self is not FINAL and rounds > 1 and gain.high < CLEAR_LOSER * to_beat

    def is_enough(self, speedups: Sequence[Estimate], rounds: int, seconds: float) -> bool:
        settled = all(
            s.high - s.low <= 2 * max(self.precise * s.value, DECIDED * (s.value - 1)) for s in speedups
        )
        # A likely gain that a stray round puts in doubt is worth more time.
        in_doubt = any(s.low <= 1 < 1.1 < s.value for s in speedups)
        is_late = seconds > self.seconds * (5 if in_doubt else 1) or rounds >= MOST_ROUNDS
        return rounds >= self.rounds and (settled or is_late)


SCREENING = Effort(rounds=5, seconds=1.2, precise=0.02)
FINAL = Effort(rounds=9, seconds=3.0, precise=0.015)
DECIDED = 0.06  # of the gain over 1: an interval that reaches no further decides any question about it
CLEAR_LOSER = 0.8  # a candidate that gains less than this share of its rival, twice, gets no more rounds
BLOCK_SECONDS = 0.03  # a model keeps its turn for about this long, so that its weights are in cache
BLOCK_RUNS = 32
GOLDEN = (5**0.5 - 1) / 2  # whose multiples fill the unit interval most evenly
MOST_ROUNDS = 200
SAMPLED_TIMES = 60


def median_estimate(values: Sequence[float]) -> Estimate:
    """The median, with the sign test's 95% interval, which stray slow rounds cannot move."""
    ordered, cut = sorted(values), _outside_interval(len(values))
    return Estimate(statistics.median(ordered), ordered[cut], ordered[-1 - cut])


@functools.cache
def _outside_interval(count: int) -> int:
    tails = np.cumsum([math.comb(count, k) / 2**count for k in range(count // 2 + 1)])
    return max(0, int(np.searchsorted(tails, 0.025, side="right")) - 1)


def sampled_ms(seconds: Sequence[float]) -> tuple[float, ...]:
    """Some of the times in milliseconds, at evenly spaced ranks, so that the journal stays small."""
    ranks = np.linspace(0, 1, min(len(seconds), SAMPLED_TIMES))
    return tuple(float(f"{1000 * value:.4g}") for value in np.quantile(seconds, ranks, method="nearest"))


def _block(model: Model, batches: Sequence[Batch], notes: list[Mapping[str, float]] | None = None) -> float:
    """The time for one batch. Any further figures are added to `notes`."""
    if isinstance(model, TimesItself):
        seconds, figures = model.seconds(batches), list(model.figures)
    else:
        seconds, figures = timed(model, [batch.inputs for batch in batches])
    if recorded := sum(
        float(batch.extras["seconds"].sum()) for batch in batches if "seconds" in batch.extras
    ):
        figures.append({"real_time_factor": seconds / recorded})
    if notes is not None:
        notes += figures
    return seconds / len(batches)


def _medians(notes: Sequence[Mapping[str, float]]) -> dict[str, float] | None:
    names = dict.fromkeys(name for note in notes for name in note)
    return {name: statistics.median(note[name] for note in notes if name in note) for name in names} or None


def of_each_shape(batches: Sequence[Batch]) -> list[Batch]:
    """The batches to warm up on. Some runtimes compile kernels for each new shape, which a server soon has done."""
    return list({shapes_of(batch.inputs): batch for batch in batches}.values())


def _spread_over(by_size: Sequence[Batch], count: int, turn: int) -> list[Batch]:
    """Batches of all sizes, and others in each turn. A speed-up depends on the size, so turns are then alike."""
    shift = (0.5 + turn * GOLDEN) % 1
    return [by_size[int((number + shift) * len(by_size) / count)] for number in range(count)]


def compare(
    models: Sequence[Model],
    batches: Sequence[Batch],
    effort: Effort,
    progress: Progress,
    to_beat: float = 0.0,
) -> list[Timing]:
    for model in models:
        _block(model, batches[:1])
    runs = min(BLOCK_RUNS, math.ceil(BLOCK_SECONDS / _block(models[0], batches[:1])))
    by_size = sorted(batches, key=lambda batch: sum(array.size for array in batch.inputs.values()))
    rounds: list[list[float]] = []
    notes: list[list[Mapping[str, float]]] = [[] for _ in models]
    last = 0

    def turn(number: int, block: Sequence[Batch]) -> float:
        """Times one model's turn.

        One that takes over first runs the block untimed, since its weights need several runs to be in cache.
        """
        nonlocal last
        if number != last and runs > 1:
            _block(models[number], block)
        last = number
        return _block(models[number], block, notes[number])

    start = time.perf_counter()
    while True:
        progress("Timing", min(len(rounds), effort.rounds), effort.rounds)
        block = _spread_over(by_size, runs, len(rounds))
        step = -1 if len(rounds) % 2 else 1  # whoever goes second finds the data in cache
        rounds.append([turn(i, block) for i in range(len(models))[::step]][::step])
        speedups = [median_estimate([times[0] / times[i] for times in rounds]) for i in range(len(models))]
        has_lost = (
            effort is not FINAL and len(models) > 1 and effort.has_lost(speedups[-1], to_beat, len(rounds))
        )
        if has_lost or effort.is_enough(speedups, len(rounds), time.perf_counter() - start):
            original_ms = 1000 * float(np.median([times[0] for times in rounds]))
            return [
                Timing(
                    original_ms / speedup.value,
                    speedup,
                    sampled_ms([times[i] for times in rounds]),
                    figures=_medians(notes[i]),
                )
                for i, speedup in enumerate(speedups)
            ]


class InProcess:
    """The default timer."""

    def __init__(self, request: TimerRequest) -> None:
        self._request, self._warm = request, weakref.WeakSet[Model]()

    def compare(self, models: Sequence[Model], *, final: bool, to_beat: float) -> list[Timing]:
        for model in (model for model in models if model not in self._warm):
            self._request.progress("Warming up", 0, 0)
            _block(model, of_each_shape(self._request.batches))
            self._warm.add(model)
        effort = FINAL if final else SCREENING
        return compare(models, self._request.batches, effort, self._request.progress, to_beat)

    def peak_memory(self, model: Model) -> Estimate:
        request = self._request
        load = model.load if isinstance(model, Hosted) else request.load
        return peak_memory(load, model.files[0], request.runtime, request.batches, request.work)
