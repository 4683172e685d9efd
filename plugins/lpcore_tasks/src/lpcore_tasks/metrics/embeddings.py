"""Cosines between embeddings: within rated pairs, or with the original model's."""

from collections.abc import Callable, Iterable

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore_tasks.metrics.base import AgainstLabels, misfit, numeric_labels, output
from lpcore_tasks.metrics.options import EmbeddingOptions
from lpcore_tasks.metrics.regression import correlation

POOLS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda tokens: tokens.mean(0),
    "max": lambda tokens: tokens.max(0),
    "cls": lambda tokens: tokens[0],
    "last": lambda tokens: tokens[-1],
}


def _cosines(first: Array, second: Array) -> Array:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    cosines: Array = (first * second).sum(1) / np.maximum(lengths, 1e-300)
    return cosines


@frozen
class _Embeddings:
    options: EmbeddingOptions

    def _pooled(self, outputs: Arrays, mask: Array | None) -> Array:
        name = self.options.output or ("sentence_embedding" if "sentence_embedding" in outputs else None)
        states = output(outputs, name).astype(np.float64)
        if states.ndim < 2:
            raise misfit("an embedding for each sample or token", [states])
        if states.ndim != 3:
            return states.reshape(len(states), -1)
        real = (
            mask if mask is not None and mask.shape == states.shape[:2] else np.ones(states.shape[:2], bool)
        )
        pool = POOLS[self.options.pooling or "mean"]
        return np.stack([pool(tokens[own]) for tokens, own in zip(states, real, strict=True)])

    def _closeness(self, observation: Observation) -> Array:
        sides = (observation.reference, observation.outputs)
        return _cosines(*(self._pooled(side, observation.batch.mask) for side in sides))

    def divergence(self, observation: Observation) -> float:
        return float(np.maximum(1 - self._closeness(observation).mean(), 0))


class EmbeddingSimilarity(_Embeddings):
    higher_is_better = True
    needs_labels = False
    needs_reference = True

    def rows(self, observation: Observation) -> Array:
        return self._closeness(observation)

    def value(self, rows: Array) -> float:
        return float(rows.mean())


class EmbeddingPearson(_Embeddings, AgainstLabels):
    """Successive samples are a pair, and a row holds its label and its cosine."""

    ranked = False

    def rows(self, observation: Observation) -> Array:
        batch, labels = observation.batch, numeric_labels(observation).ravel()
        embeddings = self._pooled(observation.outputs, batch.mask)
        if len(embeddings) % 2 or len(labels) != len(embeddings) or (labels[::2] != labels[1::2]).any():
            raise InputError(
                "This metric needs pairs: a table of two texts and a rating (table.pairs=apart), or even "
                "batches in which successive samples share a label. embedding-similarity needs neither."
            )
        return np.column_stack([labels[::2], _cosines(embeddings[::2], embeddings[1::2])])

    def value(self, rows: Array) -> float:
        return correlation(rows, ranked=self.ranked)

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.0


class EmbeddingSpearman(EmbeddingPearson):
    ranked = True
