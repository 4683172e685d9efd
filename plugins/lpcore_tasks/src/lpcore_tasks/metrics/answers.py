"""SQuAD's exact match and F1, from the scores of an answer's first and last token."""

import re
import string
from collections import Counter
from collections.abc import Iterable

import numpy as np
from attrs import frozen
from numpy.lib.stride_tricks import sliding_window_view

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore.numerics import softmax_divergence
from lpcore_tasks.metrics.base import AgainstLabels, misfit
from lpcore_tasks.metrics.options import AnswerOptions

NEVER = -1e30  # the score of an answer that may not be given
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _words(answer: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _ends(outputs: Arrays, shape: tuple[int, ...]) -> Array:
    """[samples, 2, tokens]: the scores for the start and for the end."""
    named = [array for word in ("start", "end") for name, array in outputs.items() if word in name.lower()]
    arrays = named if len(named) == 2 else list(outputs.values())[:2]
    if arrays[0].shape == (*shape, 2):
        return arrays[0].swapaxes(1, 2).astype(np.float64)
    if len(arrays) != 2 or any(array.shape not in (shape, (*shape, 1)) for array in arrays):
        raise misfit("a start and an end score for each token", outputs.values())
    return np.stack([array.reshape(shape) for array in arrays], axis=1).astype(np.float64)


@frozen
class SquadExactMatch(AgainstLabels):
    options: AnswerOptions

    @staticmethod
    def _credit(found: list[str], wanted: list[str]) -> float:
        return float(found == wanted)

    def rows(self, observation: Observation) -> Array:
        extras, labels = observation.batch.extras, observation.batch.labels
        if "offsets" not in extras or labels is None:
            raise InputError(
                "This metric needs SQuAD JSON with answers. Give that, or choose another --metric."
            )
        ends, credits = _ends(observation.outputs, extras["offsets"].shape[:2]), []
        for question in np.unique(extras["question"]):
            windows = np.flatnonzero(extras["question"] == question)
            first = windows[0]
            score, start, end = self._best_span(ends[windows], extras["offsets"][windows])
            # SQuAD 2.0: the first token stands for no answer, and the window that doubts it most decides.
            abstains = extras["may_abstain"][first] and ends[windows, :, 0].sum(1).min() > score
            found = [] if abstains else _words(str(extras["context"][first])[start:end])
            wanted = [words for answer in labels[first] if (words := _words(answer))] or [[]]
            credits.append(max(self._credit(found, words) for words in wanted))
        return np.array(credits)

    def _best_span(self, ends: Array, offsets: Array) -> tuple[float, int, int]:
        """The score and the characters of the best answer in any of a question's windows."""
        longest = min(self.options.max_answer_length, ends.shape[2])
        starts, stops = np.where(offsets[:, None, :, 0] >= 0, ends, NEVER).swapaxes(0, 1)
        stops = np.pad(stops, ((0, 0), (0, longest - 1)), constant_values=NEVER)
        scores = np.nan_to_num(starts[..., None] + sliding_window_view(stops, longest, axis=1), nan=2 * NEVER)
        window, first, extent = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores.max()), offsets[window, first, 0], offsets[window, first + extent, 1]

    def value(self, rows: Array) -> float:
        return float(rows.mean())

    def divergence(self, observation: Observation) -> float:
        batch = observation.batch  # of the calibration data, which need not be questions
        real = np.ones(next(iter(batch.inputs.values())).shape, bool) if batch.mask is None else batch.mask
        if "offsets" in batch.extras:
            real = batch.extras["offsets"][..., 0] >= 0
        sides = (_ends(side, real.shape) for side in (observation.reference, observation.outputs))
        return softmax_divergence(*(np.where(real[:, None], side, NEVER) for side in sides))

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.0


class SquadF1(SquadExactMatch):
    @staticmethod
    def _credit(found: list[str], wanted: list[str]) -> float:
        shared = (Counter(found) & Counter(wanted)).total()
        return 2 * shared / (len(found) + len(wanted)) if found or wanted else 1.0
