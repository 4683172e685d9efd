"""Counts that say how alike two texts are, and add up over a corpus."""

import math
import re
import unicodedata
from collections.abc import Sequence

import jiwer
import numpy as np
from sacrebleu.metrics.chrf import CHRF

from lpcore import Array

_CHRF = CHRF()
_INNER_APOSTROPHE = re.compile(r"(?<=\w)['\u2019](?=\w)")


def normalised(text: str) -> str:
    """The text in lower case, with a space for each punctuation mark other than the apostrophe inside a word."""
    parts = _INNER_APOSTROPHE.split(unicodedata.normalize("NFKC", text).lower())
    bare = ("".join(" " if unicodedata.category(c).startswith("P") else c for c in part) for part in parts)
    return " ".join("'".join(bare).split())


def edits(answer: str, reference: str) -> tuple[int, ...]:
    """The wrong words and the reference's words, and then the same in characters."""
    texts = normalised(reference), normalised(answer)
    counts: list[int] = []
    for found in (jiwer.process_words(*texts), jiwer.process_characters(*texts)):
        missed = found.substitutions + found.deletions
        counts += [missed + found.insertions, missed + found.hits]
    return tuple(counts)


def error_rate(counts: Array) -> float:
    """The error rate, from rows of errors and lengths."""
    errors, length = counts.sum(0)
    return float(errors / length) if length else math.nan


def ngram_counts(answers: Sequence[str], references: Sequence[str]) -> Array:
    """A row of chrF's statistics for each answer. sacrebleu's own bootstrap gets them this way."""
    return np.array(_CHRF._extract_corpus_statistics(answers, [references]), np.float64)


def chrf(counts: Array) -> float:
    """The chrF of rows of statistics, from 0 to 1."""
    return float(_CHRF._compute_score_from_stats(counts.sum(0).tolist()).score) / 100
