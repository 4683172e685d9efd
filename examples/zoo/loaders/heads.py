"""Fits a linear head on a pretrained encoder, which stays as it is."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.linear_model import LogisticRegression, Ridge

from examples.zoo.entries import FOLDER, source

BATCH, MOST_TOKENS, MOST_CLASSES = 8, 256, 2


def _pooled(model: Any, tokenizer: Any, texts: Sequence[Sequence[str]]) -> np.ndarray:
    features = []
    for start in range(0, len(texts), BATCH):
        columns = map(list, zip(*texts[start : start + BATCH], strict=True))
        tokens = tokenizer(
            *columns, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt"
        )
        features.append(model.base_model(**tokens).pooler_output)
    return torch.cat(features).numpy()


@torch.no_grad()
def fitted(encoder: str, train: str, texts: Sequence[int], label: int, quoted: bool = False) -> Path:
    """A Hugging Face folder. `texts` and `label` are columns of `train`, which has no header."""
    folder = FOLDER / "heads" / f"{Path(encoder).name}-{Path(train).parent}"
    if folder.exists():
        return folder
    path = source(train)
    with path.open(encoding="utf-8", newline="") as file:
        dialect = "excel" if path.suffix == ".csv" else "excel-tab"
        rows = list(csv.reader(file, dialect, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE))
    # By length, so that batches need little padding.
    rows.sort(key=lambda row: sum(len(row[column]) for column in texts))
    labels = [row[label] for row in rows]
    names = sorted(set(labels)) if len(set(labels)) <= MOST_CLASSES else ["score"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder, id2label=dict(enumerate(names))
    )
    features = _pooled(model.eval(), tokenizer, [[row[column] for column in texts] for row in rows])
    if len(names) == 1:
        head, signs = Ridge().fit(features, np.array(labels, float)), np.ones(1)
    else:
        head, signs = LogisticRegression(max_iter=2000).fit(features, labels), np.array([-0.5, 0.5])
    model.classifier.weight.copy_(torch.tensor(signs[:, None] * head.coef_))
    model.classifier.bias.copy_(torch.tensor(signs * head.intercept_))
    partial = folder.with_suffix(".partial")
    model.save_pretrained(partial)
    tokenizer.save_pretrained(partial)
    return partial.rename(folder)
