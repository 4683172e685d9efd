"""F1 over whole entities, as conlleval counts them."""

from collections.abc import Iterable

import numpy as np
from attrs import frozen

from lpcore import Array, Batch, InputError, Observation
from lpcore_tasks.labels import IGNORED
from lpcore_tasks.metrics.base import (
    AgainstLabels,
    class_labels,
    misfit,
    numeric_labels,
    output,
    score_divergence,
)
from lpcore_tasks.metrics.options import EntityOptions

OPENING, CLOSING = ("B", "S", "U"), ("E", "L", "S", "U")


def entities(tags: Iterable[str]) -> set[tuple[str, int, int]]:
    """Each entity as (kind, first word, last word).

    An `I-` tag also opens an entity, so IOB1, IOB2 and BIOES all work.
    """
    found: list[tuple[str, int, int]] = []
    open_kind = None
    for position, tag in enumerate(tags):
        mark, _, kind = tag.upper().partition("-")
        if mark == "O":
            open_kind = None
            continue
        start = found.pop()[1] if kind == open_kind and mark not in OPENING else position
        found.append((kind, start, position))
        open_kind = None if mark in CLOSING else kind
    return set(found)


@frozen
class EntityF1(AgainstLabels):
    options: EntityOptions

    def rows(self, observation: Observation) -> Array:
        labels, scores = numeric_labels(observation), output(observation.outputs, self.options.output)
        batch = observation.batch
        if labels.ndim != 2 or labels.shape != scores.shape[:2] or scores.ndim > 3:
            raise misfit("a label and tag scores for each token", [labels, scores])
        tags = np.array(self.options.tags or batch.extras.get("tags", [()])[0], str)
        if not len(tags) or (scores.ndim == 3 and len(tags) != scores.shape[2]):
            raise InputError(
                f"entity-f1 needs a name for each of the model's tags, and has {len(tags)}. List them in the "
                "model's order: --label-names for a CoNLL file, or else --set entity-f1.tags=O,B-PER,…"
            )
        labels = class_labels(labels, len(tags))
        answers = scores.argmax(2) if scores.ndim == 3 else class_labels(scores, len(tags))
        words = (labels != IGNORED) & (True if batch.mask is None else batch.mask)
        rows = []
        for label, answer, scored in zip(labels, answers, words, strict=True):
            wanted, found = entities(tags[label[scored]]), entities(tags[answer[scored]])
            rows.append((2 * len(wanted & found), len(wanted) + len(found)))
        return np.array(rows, np.float64)

    def value(self, rows: Array) -> float:
        return float(rows[:, 0].sum() / max(rows[:, 1].sum(), 1))

    def divergence(self, observation: Observation) -> float:
        return score_divergence(observation, self.options.output)

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.0
