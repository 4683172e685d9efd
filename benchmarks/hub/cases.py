"""The models of this suite and of tests/ecosystem, and their data in the forms that people have."""

from __future__ import annotations

import csv
import json
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.paths import asset

CALIBRATION, PASSAGES = 64, 8


def _rated(role: str, count: int) -> list[dict[str, Any]]:
    """Those that calibrate share no sentence with the others, so that a run scores all that it is given."""

    def read(split: str) -> list[list[str]]:
        with asset(f"stsb/stsb-en-{split}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    rows = read("dev")
    if role == "calib":
        scored = {text.lower() for row in rows for text in row[:2]}
        rows = [row for row in read("train") if scored.isdisjoint(map(str.lower, row[:2]))]
    chosen = random.Random(0).sample(rows, count)
    return [{"sentence1": one, "sentence2": other, "score": float(score)} for one, other, score in chosen]


def rated_pairs(role: str, count: int, folder: Path) -> Path:
    import pandas as pd

    pd.DataFrame(_rated(role, count)).to_parquet(folder / f"{role}.parquet")
    return folder / f"{role}.parquet"


def sentences(role: str, count: int, _folder: Path) -> list[str]:
    return [row["sentence1"] for row in _rated(role, count)]


def reviews(role: str, count: int, folder: Path) -> Path:
    import pandas as pd

    source = asset("sst2/dev.tsv" if role == "data" else "sst2/calib.tsv")
    pd.read_csv(source, sep="\t", quoting=csv.QUOTE_NONE)[:count].to_excel(
        folder / f"{role}.xlsx", index=False
    )
    return folder / f"{role}.xlsx"


def queries(role: str, count: int, _folder: Path) -> Any:
    """Each question with its own passage, the others of its article, and some of the next article."""
    import pandas as pd

    articles = json.loads(asset("squad/xquad.en.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    asked = {qa["question"]: number for number, each in enumerate(paragraphs) for qa in each["qas"]}
    shuffled = random.Random(0).sample(sorted(asked), len(asked))
    rows = [
        {"query": query, "passage": paragraphs[other]["context"], "relevance": int(other == asked[query])}
        for query in (shuffled if role == "data" else shuffled[::-1])[: count // PASSAGES]
        for first in [min(asked[query] // 5 * 5, len(paragraphs) - PASSAGES)]
        for other in range(first, first + PASSAGES)
    ]
    return pd.DataFrame(rows)


def photographs(role: str, count: int, folder: Path) -> Path:
    """A folder of images."""
    (images := folder / role).mkdir(exist_ok=True)
    lines = asset("imagenet/eval.txt" if role == "data" else "imagenet/calib.txt").read_text().splitlines()
    for path, _ in map(str.split, lines[:count]):
        shutil.copyfile(asset(f"imagenet/{path}"), images / Path(path).name)
    return images


@dataclass(frozen=True)
class Case:
    model: str
    source: Callable[[str, int, Path], Any]
    needs_torch: bool = True


BUILT = "MiniLM with CLS pooling and a Dense layer"
CASES = {
    "mpnet": Case("sentence-transformers/all-mpnet-base-v2", rated_pairs),
    "dense": Case(BUILT, rated_pairs),
    "xenova": Case("Xenova/all-MiniLM-L6-v2", sentences, needs_torch=False),
    "reranker": Case("cross-encoder/ms-marco-MiniLM-L6-v2", queries),
    "sentiment": Case("distilbert/distilbert-base-uncased-finetuned-sst-2-english", reviews),
    "dinov2": Case("facebook/dinov2-small", photographs),
}


def _build(folder: Path) -> None:
    """Saves a MiniLM whose embedding is a seeded layer over its first token."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    encoder = modules.Transformer("sentence-transformers/all-MiniLM-L6-v2", max_seq_length=32)
    layers = [modules.Pooling(384, pooling_mode="cls"), modules.Dense(384, 128), modules.Normalize()]
    SentenceTransformer(modules=[encoder, *layers]).save(str(folder), create_model_card=False)


def original(case: Case, folder: Path) -> str:
    """The model's name, or the folder in which it is built."""
    if case.model == BUILT and not (folder / "original").exists():
        _build(folder / "original")
    return str(folder / "original") if case.model == BUILT else case.model
