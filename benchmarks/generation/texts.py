"""Scores what a model writes for unseen clips and prompts."""

from __future__ import annotations

from typing import Any

import jiwer
import sacrebleu
import soundfile
import soxr

from benchmarks.generation import data, pipelines
from benchmarks.generation.rows import ROWS, Model

BATCH = 16  # of prompts; clips go one at a time
THREADS = 2
WORDS = jiwer.Compose(
    [
        jiwer.ToLowerCase(),
        jiwer.RemovePunctuation(),
        jiwer.RemoveMultipleSpaces(),
        jiwer.Strip(),
        jiwer.ReduceToListOfListOfWords(),
    ]
)


def samples(model: Model) -> list[tuple[Any, str]]:
    """Inputs with their references, in random order."""
    if model.metric == "chrf":
        return data.unseen_pairs()
    return [
        (soxr.resample(*soundfile.read(clip, dtype="float32"), pipelines.RATE), text)
        for clip, text in data.unseen_clips()
    ]


def score(name: str) -> dict[str, float]:
    model, pipeline = ROWS[name].model, pipelines.load(name, THREADS)
    inputs, references = map(list, zip(*sorted(samples(model), key=lambda pair: len(pair[0])), strict=True))
    texts = [
        text for start in range(0, len(inputs), BATCH) for text in pipeline(inputs[start : start + BATCH])
    ]
    if model.metric == "chrf":
        metric = sacrebleu.corpus_chrf(texts, [references]).score / 100  # lpcore's scale
    else:
        metric = jiwer.wer(references, texts, reference_transform=WORDS, hypothesis_transform=WORDS)
    return {"metric": metric}
