"""Metrics of the text that a model generates or transcribes."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

import numpy as np

from lpcore import Array, InputError, Observation, Quote
from lpcore.numerics import softmax_divergence
from lpcore_tasks.metrics import overlap
from lpcore_tasks.metrics.options import OutputOptions
from lpcore_tasks.metrics.transcripts import Transcriber

FEWEST_JUDGED, MOST_JUDGED = 20, 500  # answers, by which the references are seen to be theirs
# In chrF: answers must fit their own references this much better than the next sample's, unless they fit well.
LEAST_LEAD, GOOD_FIT = 0.02, 0.5


class TextMetric:
    """Compares answers with the references if it `needs_labels`, and else with the original's answers."""

    higher_is_better = True
    needs_labels = True
    needs_reference = True  # to quote the original

    def __init__(self, options: OutputOptions) -> None:
        self._output, self._transcriber = options.output, Transcriber(None, options.output)

    def use_companions(self, folder: Path) -> None:
        self._transcriber = Transcriber(folder, self._output)

    def _answers(self, seen: Observation) -> list[str]:
        return self._transcriber.texts(seen.outputs, seen.batch)

    def _originals(self, seen: Observation) -> list[str]:
        return self._transcriber.texts(seen.reference, seen.batch)

    def _pairs(self, seen: Observation) -> tuple[list[str], list[str]]:
        """The answers, and what they should be."""
        answers, labels = self._answers(seen), seen.batch.labels
        if not self.needs_labels:
            return answers, self._originals(seen)
        if labels is None or labels.dtype.kind != "U" or labels.size != len(answers):
            raise InputError(
                "This metric needs one reference text for each sample. Add them, or use --metric "
                "word-agreement or chrf-agreement."
            )
        return answers, labels.ravel().tolist()

    def prepare(self, observations: Iterable[Observation]) -> None:
        """Refuses an original whose answers could show no loss."""
        every = (pair for seen in observations for pair in zip(*self._pairs(seen), strict=True))
        pairs = list(islice(every, MOST_JUDGED))
        if len(pairs) < FEWEST_JUDGED:
            return
        answers, references = (
            [overlap.normalised(text) for text in side] for side in zip(*pairs, strict=True)
        )
        if not any(answers):
            raise InputError("The original model answers with no words, so no loss can show. Check the data.")
        own, others = (
            overlap.chrf(overlap.ngram_counts(answers, references[shift:] + references[:shift]))
            for shift in (0, len(pairs) // 2)
        )
        if own < min(GOOD_FIT, others + LEAST_LEAD):
            raise InputError(
                "The original model's answers fit their references no better than those of other samples, so "
                f"they cannot show a loss. It answers {pairs[0][0]!r:.80} for {pairs[0][1]!r:.80}. Check the "
                "columns, the language and the prompt. Or compare with the original's own text: --metric "
                "word-agreement or chrf-agreement."
            )

    def quotes(self, observation: Observation) -> Sequence[Quote]:
        batch, answers = observation.batch, self._answers(observation)
        given, expected = (_texts(array, len(answers)) for array in (batch.extras.get("given"), batch.labels))
        rows = zip(answers, self._originals(observation), given, expected, strict=True)
        return [Quote(answer, original, _change(answer, original), *rest) for answer, original, *rest in rows]

    def divergence(self, observation: Observation) -> float:
        """The divergence between the distributions of real CTC frames, or the mean change of finished text."""
        before, after = map(self._transcriber.answers, (observation.reference, observation.outputs))
        if before.ndim != 3:
            return float(np.mean([quote.change for quote in self.quotes(observation)]))
        real = self._transcriber.real_frames(before, observation.batch)
        return softmax_divergence(before[real], after[real])


def _texts(array: Array | None, count: int) -> list[str | None]:
    is_text = array is not None and array.dtype.kind == "U" and array.size == count
    return list(np.ravel(array).tolist()) if array is not None and is_text else [None] * count


def _change(answer: str, original: str) -> float:
    """The share of the words of both that do not match. Scripts without spaces go by character."""
    if answer == original:
        return 0.0
    has_words = " " in answer + original or (answer + original).isascii()
    sides = [text.split(" ") if has_words else list(text) for text in (original, answer)]
    return 1 - SequenceMatcher(None, sides[0], sides[1], autojunk=False).ratio()


class Edits(TextMetric):
    """A row holds the wrong words and the reference's words, and then the same in characters."""

    def rows(self, observation: Observation) -> Array:
        return np.array(list(map(overlap.edits, *self._pairs(observation))), np.float64)


class WordErrorRate(Edits):
    higher_is_better = False

    def value(self, rows: Array) -> float:
        return overlap.error_rate(rows[:, :2])

    def figures(self, rows: Array) -> Mapping[str, float]:
        return {"cer": overlap.error_rate(rows[:, 2:])}


class CharacterErrorRate(Edits):
    higher_is_better = False

    def value(self, rows: Array) -> float:
        return overlap.error_rate(rows[:, 2:])

    def figures(self, rows: Array) -> Mapping[str, float]:
        return {"wer": overlap.error_rate(rows[:, :2])}


class WordAgreement(Edits):
    needs_labels = False

    def value(self, rows: Array) -> float:
        return 1 - overlap.error_rate(rows[:, :2])


class Chrf(TextMetric):
    """A row holds, for each length of n-gram, the answer's count, the reference's and the matches."""

    def rows(self, observation: Observation) -> Array:
        return overlap.ngram_counts(*self._pairs(observation))

    def value(self, rows: Array) -> float:
        return overlap.chrf(rows)


class ChrfAgreement(Chrf):
    needs_labels = False
