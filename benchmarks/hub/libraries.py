"""Scores a case's original and its output folder without lpcore, by the lines that the result gives."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.hub.cases import CASES, Case, original

Scores = tuple[float, float]
"""The original's, and the output folder's."""


def _loaded(out: Path) -> dict[str, Any]:
    names: dict[str, Any] = {}
    with contextlib.chdir(out):
        exec(json.loads(Path("result.json").read_bytes())["loading"], names)
    return names


def _cosine(one: Any, other: Any) -> float:
    lengths = np.linalg.norm(one, axis=-1) * np.linalg.norm(other, axis=-1)
    return float(np.mean((one * other).sum(-1) / lengths))


def rated_pairs(name: str, data: Path, out: Path) -> Scores:
    import pandas as pd
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import evaluation

    columns = [list(column) for _, column in pd.read_parquet(data).items()]
    evaluator = evaluation.EmbeddingSimilarityEvaluator(*columns, batch_size=1)
    before, after = (
        evaluator(m)["spearman_cosine"] for m in (SentenceTransformer(name), _loaded(out)["model"])
    )
    return before, after


def queries(name: str, data: Any, out: Path) -> Scores:
    from sentence_transformers.cross_encoder import CrossEncoder, evaluation

    samples = [
        {"query": query, "positive": list(rows.passage[is_right]), "negative": list(rows.passage[~is_right])}
        for query, rows in data.groupby("query")
        for is_right in [rows.relevance > 0]
    ]
    evaluator = evaluation.CrossEncoderRerankingEvaluator(samples, batch_size=1)
    before, after = (evaluator(model)["ndcg@10"] for model in (CrossEncoder(name), _loaded(out)["model"]))
    return before, after


def reviews(name: str, data: Path, out: Path) -> Scores:
    import pandas as pd
    from optimum.onnxruntime import ORTModelForSequenceClassification
    from transformers import pipeline

    rows, tuned = (
        pd.read_excel(data, engine="openpyxl"),
        ORTModelForSequenceClassification.from_pretrained(out),
    )

    def accuracy(classify: Any) -> float:
        numbers = classify.model.config.label2id
        return float(
            np.mean([numbers[each["label"]] for each in classify(list(rows.sentence))] == rows.label)
        )

    task = "text-classification"
    return accuracy(pipeline(task, name)), accuracy(pipeline(task, tuned, tokenizer=str(out)))


def _outputs(name: str, images: list[Path], out: Path) -> list[tuple[Any, Any]]:
    """Each image's outputs, from the original and from the output folder."""
    import torch
    import transformers
    from PIL import Image

    Image.open(images[0]).save(out / "a.jpg")  # which the result's lines open
    session, model = _loaded(out)["session"], transformers.AutoModel.from_pretrained(name).eval()
    own, shipped = (transformers.AutoImageProcessor.from_pretrained(place) for place in (name, out))
    with torch.no_grad():
        return [
            (
                [output.numpy() for output in model(**own(image, return_tensors="pt")).values()],
                session.run(None, dict(shipped(image, return_tensors="np"))),
            )
            for image in (Image.open(path).convert("RGB") for path in images)
        ]


def photographs(name: str, data: Path, out: Path) -> Scores:
    pairs = _outputs(name, sorted(data.iterdir()), out)
    return 1.0, float(np.mean([list(map(_cosine, *pair)) for pair in pairs], axis=0).min())


def sentences(name: str, data: list[str], out: Path) -> Scores:
    """In transformers.js, from the folder of packages that `$NODE_PROJECT` names."""
    from huggingface_hub import hf_hub_download

    files = [hf_hub_download(name, file) for file in ("config.json", "onnx/model.onnx")]
    lines = json.loads((out / "result.json").read_bytes())["loading_in_javascript"]
    script = Path(os.environ["NODE_PROJECT"]) / "embed.mjs"
    script.write_text(lines + (Path(__file__).parent / "embed.mjs").read_text())

    def embed(folder: Path) -> list[Any]:
        printed = subprocess.check_output(["node", script], cwd=folder, input=json.dumps(data).encode())
        return [np.array(states) for states in json.loads(printed)]

    return 1.0, float(np.mean(list(map(_cosine, embed(Path(files[0]).parent), embed(out)))))


SCORERS = {scorer.__name__: scorer for scorer in (rated_pairs, sentences, reviews, queries, photographs)}


def scores(case: Case, samples: int, folder: Path) -> Scores:
    """By the scorer that has the name of the case's source of data."""
    scorer = SCORERS[case.source.__name__]
    return scorer(original(case, folder), case.source("data", samples, folder), folder / "out")


if __name__ == "__main__":
    case, samples, folder = CASES[sys.argv[1]], int(sys.argv[2]), Path(sys.argv[3])
    (folder / "scores.json").write_text(json.dumps(list(map(float, scores(case, samples, folder)))))
