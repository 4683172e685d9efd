"""Similarities of embeddings: within rated pairs, or with the original model's."""

import numpy as np

from lpcore import Array, InputError, Observation
from lpcore_tasks.metrics.base import AgainstLabels, numeric_labels
from lpcore_tasks.metrics.embedder import Embedder, paired
from lpcore_tasks.metrics.regression import Correlation


class EmbeddingSimilarity(Embedder):
    higher_is_better = True
    needs_labels = False
    needs_reference = True

    def rows(self, observation: Observation) -> Array:
        before, after = (
            self.embeddings(side, observation.batch) for side in (observation.reference, observation.outputs)
        )
        return paired(before, after)

    def value(self, rows: Array) -> float:
        return float(rows.mean())


class EmbeddingPearson(Embedder, AgainstLabels, Correlation):
    """The correlation of pairs' similarities with their ratings.

    Successive samples are a pair, and a row holds its label and its similarity.
    """

    def rows(self, observation: Observation) -> Array:
        batch, labels = observation.batch, numeric_labels(observation).ravel()
        embeddings = self.embeddings(observation.outputs, batch)
        if len(embeddings) % 2 or len(labels) != len(embeddings) or (labels[::2] != labels[1::2]).any():
            raise InputError(
                "This metric needs pairs: a table of two texts and a rating (table.pairs=apart), or even "
                "batches in which successive samples share a label. embedding-similarity needs neither."
            )
        return np.column_stack([labels[::2], paired(embeddings[::2], embeddings[1::2], self.similarity)])


class EmbeddingSpearman(EmbeddingPearson):
    ranked = True
