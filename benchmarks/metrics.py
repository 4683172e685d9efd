"""The scorers that all tools share, and closeness to the float model. NumPy only: peers import them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Sequence[Array]
TEXT = 0.3  # the probability from which PaddleOCR takes a pixel for text
IGNORED = -100  # the label of special tokens, and of a word's pieces after the first


class Score(NamedTuple):
    value: float
    each: list[float]  # how well each sample fared; NNCF ranks layers on the samples that got worse


def top1(logits: Arrays, labels: Arrays) -> Score:
    each = [float(row.argmax() == label) for row, label in zip(logits, labels, strict=True)]
    return Score(float(np.mean(each)), each)


def spearman(pairs: Arrays, ratings: Arrays) -> Score:
    """Rank correlation of each pair of embeddings' cosine with its rating from 0 to 5."""
    found, wanted = np.array([_cosine(*pair) for pair in pairs]), np.array(ratings)
    value = np.corrcoef(_ranks(found), _ranks(wanted))[0, 1] if len(found) > 1 else 0.0
    return Score(float(value), (-np.abs(found - wanted / 5)).tolist())


def entity_f1(logits: Arrays, tags: Arrays) -> Score:
    """F1 over whole entities, each word being tagged by its first piece."""
    hits, totals = [], []
    for rows, gold in zip(logits, tags, strict=True):
        words = gold != IGNORED
        found, wanted = _entities(rows[0].argmax(-1)[words]), _entities(gold[words])
        hits.append(2 * len(found & wanted))
        totals.append(len(found) + len(wanted))
    each = [hit / total if total else 1.0 for hit, total in zip(hits, totals, strict=True)]
    return Score(sum(hits) / max(sum(totals), 1), each)


def characters(probabilities: Arrays, texts: Arrays) -> Score:
    each = right_characters(np.concatenate(probabilities), np.array(texts))
    return Score(float(each.mean()), each.tolist())


def right_characters(probabilities: Array, texts: Array) -> Array:
    """One minus the character error rate of each line's greedy CTC reading. Class 0 is the blank, and pads texts."""
    scores = []
    for best, text in zip(probabilities.argmax(-1), texts, strict=True):
        read, wanted = [key for key, _ in groupby(best) if key], text[text > 0]
        scores.append(1 - _edit_distance(read, wanted.tolist()) / len(wanted))
    return np.array(scores)


def mask_iou(probabilities: Arrays, masks: Arrays) -> Score:
    """Intersection over union of all pixels of text."""
    pairs = [(found[0] > TEXT, mask) for found, mask in zip(probabilities, masks, strict=True)]
    shared, united = np.array([((a & b).sum(), (a | b).sum()) for a, b in pairs]).T
    return Score(float(shared.sum() / max(united.sum(), 1)), (shared / np.maximum(united, 1)).tolist())


def _edit_distance(one: Sequence[int], other: Sequence[int]) -> int:
    row = list(range(len(other) + 1))
    for done, a in enumerate(one, 1):
        before, row = row, [done]
        for place, b in enumerate(other):
            row.append(min(row[-1] + 1, before[place + 1] + 1, before[place] + (a != b)))
    return row[-1]


def divergence(outputs: Arrays, reference: Arrays) -> float:
    """Mean KL divergence from the float model's softmax, over samples or tokens."""
    q, p = (_log_softmax(_rows(side)) for side in (outputs, reference))
    return float((np.exp(p) * (p - q)).sum(-1).mean())


def cosine_distance(outputs: Arrays, reference: Arrays) -> float:
    return float(np.mean(1 - _cosine(_rows(outputs), _rows(reference))))


def _rows(arrays: Arrays) -> Array:
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays]).astype(np.float64)


def _log_softmax(logits: Array) -> Array:
    return np.asarray(logits - np.logaddexp.reduce(logits, -1, keepdims=True))


def _cosine(a: Array, b: Array) -> Array:
    return np.asarray((a * b).sum(-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)))


def _ranks(values: Array) -> Array:
    """Ranks, with ties sharing their mean."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[index])


def _entities(tags: Array) -> set[tuple[int, int, int]]:
    """(kind, first word, last word) of each entity, as conlleval reads them.

    Tag 0 is O, and B-X and I-X of the k-th kind are 2k-1 and 2k.
    """
    kinds = (tags + 1) // 2
    starts = (tags % 2 == 1) | (np.diff(kinds, prepend=0) != 0)
    runs = (list(run) for _, run in groupby(range(len(tags)), np.cumsum(starts).__getitem__))
    return {(int(kinds[run[0]]), run[0], run[-1]) for run in runs if kinds[run[0]]}
