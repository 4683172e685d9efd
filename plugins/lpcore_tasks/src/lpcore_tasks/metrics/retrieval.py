"""Finds where each query's relevant passages stand among the passages of all queries."""

import hashlib
from typing import NamedTuple

import numpy as np

from lpcore import Array, Batch
from lpcore_tasks.metrics.embedder import crossed, paired

# A row is the count of its texts and then each text: its passage's number, two halves of a digest, its embedding.
NUMBER, DIGEST, EMBEDDING = 0, slice(1, 3), slice(3, None)
MOST_SCORES = 2**22  # that are held at once
REMEMBERED = 3


def packed(embeddings: Array, batch: Batch) -> Array:
    """A row for each query of a batch, with room for as many passages as any query has."""
    questions, count = batch.extras["question"], 1 + int(batch.extras["most_passages"][0])
    texts = np.zeros((len(np.unique(questions)), count, 3 + embeddings.shape[1]), np.float32)
    texts[..., NUMBER] = -1
    for row, question in zip(texts, np.unique(questions), strict=True):
        for text, place in zip(row, np.flatnonzero(questions == question), strict=False):
            text[NUMBER], text[EMBEDDING] = batch.extras["passage"][place], embeddings[place]
            digest = hashlib.sha256(text.tobytes()).digest()
            text[DIGEST] = int.from_bytes(digest[:3]), int.from_bytes(digest[3:6])  # exact in a float32
    texts[~np.isfinite(texts)] = np.nan
    return np.hstack([np.full((len(texts), 1), count, np.float32), texts.reshape(len(texts), -1)])


def _texts(rows: Array) -> Array:
    return rows[:, 1:].reshape(len(rows), int(rows[0, 0]), -1)


def passage_numbers(rows: Array) -> Array:
    """The passages' numbers as [queries, passages], with -1 where a query has fewer."""
    return _texts(rows)[:, 1:, NUMBER].astype(np.int64)


class _Counted(NamedTuple):
    pairs: Array
    """The digest of each pair of a query and a relevant passage, in order."""
    counts: Array
    """[pairs, 2]: how many passages score higher, and how many the same."""
    passages: Array
    """Their digests."""
    embeddings: Array


class Search:
    """Ranks each query's relevant passages among all.

    An interval asks about many sets of rows that differ little. So it keeps a few answers, and corrects one.
    """

    def __init__(self) -> None:
        self._known: list[_Counted] = []

    def standings(self, rows: Array, similarity: str) -> tuple[Array, Array, Array]:
        """[queries, passages] each: whether there is a passage, how many score higher, and how many the same."""
        texts, numbers = _texts(rows), passage_numbers(rows)
        digests = texts[..., DIGEST].astype(np.int64) @ [2**24, 1]
        queries, slots = np.nonzero(numbers >= 0)
        # A passage of several queries is embedded with each. One copy stands for all, whatever the rows' order.
        copies = digests[queries, slots + 1]
        order = np.argsort(copies)
        _, firsts, inverse = np.unique(numbers[queries, slots][order], return_index=True, return_inverse=True)
        chosen, own = order[firsts], inverse[np.argsort(order)]
        passages, embeddings = copies[chosen], texts[queries[chosen], slots[chosen] + 1, EMBEDDING]
        pairs = 3 * digests[queries, 0] + passages[own]

        def count(among: Array, which: Array) -> Array:
            return _count(texts[queries[which], 0, EMBEDDING], embeddings[own[which]], among, similarity)

        counts, every = np.zeros((len(pairs), 2), np.int64), np.arange(len(pairs))
        if known := next((each for each in self._known if _is_near(each, pairs, passages)), None):
            is_old = np.isin(pairs, known.pairs)
            old, new = every[is_old], every[~is_old]
            counts[old] = known.counts[np.searchsorted(known.pairs, pairs[old])]
            counts[old] += count(embeddings[~np.isin(passages, known.passages)], old)
            counts[old] -= count(known.embeddings[~np.isin(known.passages, passages)], old)
            counts[new] = count(embeddings, new)
        else:
            counts, order = count(embeddings, every), np.argsort(pairs)
            known = _Counted(pairs[order], counts[order], passages, embeddings)
        self._known = [known, *(each for each in self._known if each is not known)][:REMEMBERED]
        placed = np.zeros((*numbers.shape, 2), np.int64)
        placed[queries, slots] = counts
        return 1.0 * (numbers >= 0), np.maximum(placed[..., 0], 0), np.maximum(placed[..., 1], 1)


def _is_near(known: _Counted, pairs: Array, passages: Array) -> bool:
    changed = len(np.setxor1d(known.passages, passages)) / len(passages)
    return bool(changed + np.mean(~np.isin(pairs, known.pairs)) < 0.3)


def _count(queries: Array, relevant: Array, among: Array, similarity: str) -> Array:
    """For each query, how many embeddings score higher than its relevant one, and how many the same."""
    counts, among = np.zeros((len(queries), 2), np.int64), among.astype(np.float64)
    step = max(1, MOST_SCORES // max(len(among), queries.shape[1]))
    for start in range(0, len(queries) if len(among) else 0, step):
        asked, wanted = (side[start : start + step].astype(np.float64) for side in (queries, relevant))
        # Rounding makes equal embeddings tie, in whichever order their products were summed.
        own = paired(asked, wanted, similarity).astype(np.float32)[:, None]
        scores = crossed(asked, among, similarity).astype(np.float32)
        counts[start : start + step] = np.column_stack([(scores > own).sum(1), (scores == own).sum(1)])
    return counts
