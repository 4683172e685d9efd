"""Two workers on two cores against one process on one, on a search whose time goes into evaluations."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any

import lpcore
from benchmarks import models
from benchmarks.markdown import table
from benchmarks.paths import asset, tokenizer_folder
from benchmarks.suite import Suite, serve

SUITE = Suite("workers", {"minilm": None})
PAIRS = 3500
CORES = sorted(os.sched_getaffinity(0))
SEARCH = {"strategy": "basic", "approach": "dynamic", "calib_samples": 16, "threads": 1}


def _search(data: Path, workers: int) -> dict[str, Any]:
    (model,), out = models.export("minilm"), data.with_name(f"out-{workers}")
    os.sched_setaffinity(0, CORES[:workers])  # or the run of one worker would calibrate on both
    start = time.perf_counter()
    result = lpcore.tune(
        model, data=data, tokenizer=str(tokenizer_folder("minilm")), workers=workers, out=out, **SEARCH
    )
    seconds = time.perf_counter() - start
    entries = [json.loads(line) for line in (out / "journal.jsonl").read_text().splitlines()[1:]]
    return {
        "workers": workers,
        "seconds": seconds,
        "evaluating_seconds": sum(
            e["seconds"] for e in entries if e["question"] in ("baseline", "score", "examine")
        ),
        "trials": result.details["trials"],
        "metrics": [result.details[key]["metric"] for key in ("baseline", "best")],
        "model_digest": json.loads((out / "recipe.json").read_text())["model_digest"],
        "warnings": result.details["warnings"],
        "load_average": os.getloadavg()[0],
    }


def compare(_: str, scratch: Path) -> list[dict[str, Any]]:
    rows = asset("stsb/stsb-en-train.csv").read_bytes().splitlines(keepends=True)
    (data := scratch / "pairs.csv").write_bytes(b"".join(rows[:PAIRS]))
    return [_search(data, workers) for workers in (1, 2)]


def sections() -> dict[str, str]:
    searches = SUITE.figures().get("minilm", [])
    rows = (
        [
            str(search["workers"]),
            str(search["trials"]),
            *(
                f"{search[k]:.0f} s, {searches[0][k] / search[k]:.2f}×"
                for k in ("seconds", "evaluating_seconds")
            ),
            *(f"{metric:.8f}" for metric in search["metrics"]),
        ]
        for search in searches
    )
    header = ["Workers", "Trials", "Whole run", "Its evaluations", "Original's Spearman", "Tuned model's"]
    return {"workers": table(header, rows)}


if __name__ == "__main__":
    serve(compare)
