"""NDCG and MRR of the passages that a model ranks for each query.

Both follow from where each relevant passage stands: how many score higher, and how many score the same. Those
that tie count as in a random order, so a model gains nothing by answering alike.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore_tasks.metrics.base import AgainstLabels, misfit, numeric_labels, output
from lpcore_tasks.metrics.embedder import Embedder, paired
from lpcore_tasks.metrics.options import RankingOptions
from lpcore_tasks.metrics.retrieval import Search, packed, passage_numbers


class Standings(NamedTuple):
    """Where passages stand in their queries' rankings, as [queries, passages] each.

    A passage with no gain may be left out.
    """

    gains: Array
    above: Array
    tied: Array
    """With itself."""


def _standings(gains: Array, scores: Array) -> Standings:
    """The standings of one query's passages."""
    ordered = np.sort(scores)
    below, through = (np.searchsorted(ordered, scores, side) for side in ("left", "right"))
    return Standings(gains[None], len(scores) - through[None], (through - below)[None])


def _queries(batch: Batch) -> Iterator[tuple[int, Array]]:
    """The place of each query's first sample, and the places of its passages."""
    questions, apart = batch.extras["question"], "is_passage" in batch.extras
    for question in np.unique(questions):
        places = np.flatnonzero(questions == question)
        passages = places[1:] if apart else places
        assert batch.labels is not None
        # As in sentence-transformers, an embedding model is not scored on a query with nothing to tell apart.
        if not apart or np.ptp(batch.labels[passages]):
            yield places[0], passages


class _Ranking(Embedder, AgainstLabels):
    """A row is a query's score. In a retrieval, where that depends on other rows, it holds its embeddings."""

    def __init__(self, options: RankingOptions) -> None:
        super().__init__(options)
        self.k, self._search = options.k, Search()

    def _of(self, standings: Standings) -> Array:
        """Each query's score."""
        raise NotImplementedError

    def rows(self, observation: Observation) -> Array:
        batch, outputs = observation.batch, observation.outputs
        if "question" not in batch.extras or "offsets" in batch.extras:
            raise InputError(
                "This metric needs a table of queries, passages and their relevance, in which each query has "
                "several passages. Give that, or choose another --metric."
            )
        if (gains := numeric_labels(observation).astype(np.float64)).min() < 0:
            raise InputError(f"A relevance is 0 or more, and one is {gains.min():g}. Check --label-shift.")
        if "passage" in batch.extras:
            return packed(self.embeddings(outputs, batch), batch)
        apart = "is_passage" in batch.extras
        answers = self.embeddings(outputs, batch) if apart else self._scores(outputs, batch)
        rows = []
        for query, passages in _queries(batch):
            scores = (
                paired(answers[query], answers[passages], self.similarity) if apart else answers[passages]
            )
            rows.append(
                np.nan if np.isnan(scores).any() else self._of(_standings(gains[passages], scores))[0]
            )
        return np.array(rows, np.float64)

    def _scores(self, outputs: Arrays, batch: Batch) -> Array:
        """A cross-encoder's score for each pair. Of two classes, the second is the relevant one."""
        scores = output(outputs, self.options.output)
        scores = self.embeddings(outputs, batch) if scores.ndim == 3 else scores.astype(np.float64)
        if scores.ndim == 0 or (scores := scores.reshape(len(scores), -1)).shape[1] > 2:
            raise misfit("one score for each query and passage, or table.pairs=apart", outputs.values())
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def value(self, rows: Array) -> float:
        if not len(rows) or np.isnan(rows).any():
            return np.nan
        if rows.ndim == 2:
            rows = self._of(Standings(*self._search.standings(rows, self.similarity)))
        return float(rows.mean())

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        """Where all passages tie, which is also what a random order scores on average."""
        if rows.ndim == 2:
            numbers = passage_numbers(rows)
            everything = np.full(numbers.shape, len(np.unique(numbers[numbers >= 0])))
            return float(self._of(Standings(1.0 * (numbers >= 0), 0 * everything, everything)).mean())
        each = (np.asarray(batch.labels)[passages] for batch in batches for _, passages in _queries(batch))
        return float(np.mean([self._of(_standings(gains, 0 * gains)) for gains in each]))

    def divergence(self, observation: Observation) -> float:
        """The divergence of the embeddings, or of a cross-encoder's scores.

        It needs no whole queries, which probes lack.
        """
        batch, first = observation.batch, output(observation.reference, self.options.output)
        if first.size > 2 * batch.size and not self.model.is_cross_encoder:
            return super().divergence(observation)
        before, after = (self._scores(side, batch) for side in (observation.reference, observation.outputs))
        return float(np.mean((after - before) ** 2) / 8)  # for logits, about the KL divergence near a tie


class Ndcg(_Ranking):
    def _of(self, standings: Standings) -> Array:
        gains, above, tied = standings
        deepest = min(self.k, max(int((above + tied).max()), gains.shape[1]))
        discounts = 1 / np.log2(np.arange(deepest) + 2)
        through = np.append(0, discounts.cumsum())
        shares = (through[np.minimum(above + tied, deepest)] - through[np.minimum(above, deepest)]) / tied
        best = np.sort(gains)[:, ::-1][:, :deepest]
        ideal = best @ discounts[: best.shape[1]]
        return np.asarray((gains * shares).sum(1) / np.where(ideal > 0, ideal, 1))


class Mrr(_Ranking):
    def _of(self, standings: Standings) -> Array:
        gains, above, tied = standings
        above = np.where(gains > 0, above, np.inf)
        first = above.min(1, keepdims=True)
        size = np.take_along_axis(tied, above.argmin(1)[:, None], 1)
        relevant = (above == first).sum(1, keepdims=True)
        steps = np.arange(min(self.k, size.max()))
        # The chance that each place of the first tie holds a relevant passage, if none before it does.
        hits = np.minimum(relevant / np.maximum(size - steps, 1), 1)
        unanswered = np.cumprod(np.hstack([np.ones_like(first), 1 - hits[:, :-1]]), axis=1)
        ranks = first + steps + 1
        return np.asarray((unanswered * hits * (ranks <= self.k) / ranks).sum(1))
