"""The peak memory of tuning large ONNX models, with an empty cache."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks import encoder, models, runs
from benchmarks.markdown import table
from benchmarks.paths import asset, tokenizer_folder
from benchmarks.suite import DEFAULT_CACHE, Figures, Suite, serve
from benchmarks.workloads import WORKLOADS

TITLES = {"bert-ner": "BERT NER", "xlm-roberta": "XLM-RoBERTa", "encoder": "An encoder with random weights"}


def _arguments(case: str, folder: Path) -> list[object]:
    if case == "encoder":
        np.savez(folder / "data.npz", x=np.random.default_rng(0).integers(0, encoder.VOCABULARY, (200, 24)))
        return [encoder.write(folder / "model.onnx", width=2048, layers=15), "--data", folder / "data.npz"]
    model = [*models.export(case), "--tokenizer", tokenizer_folder(case)]
    if workload := WORKLOADS.get(case):
        return [*model, "--data", workload.file("eval"), "--calib", workload.file("calib")]
    return [*model, "--data", asset("sst2/dev.tsv"), "--metric", "closeness"]


def measure(case: str, scratch: Path) -> Figures:
    out = scratch / "out"
    command = [sys.executable, "-m", "lpcore", "tune", *_arguments(case, scratch), "--out", out]
    run = runs.record(command, out)
    if run.outcome != "finished":
        raise SystemExit(f"{case}: {run.message}")
    return {
        "peak_bytes": run.peak_bytes,
        "baseline": json.loads((out / "result.json").read_text())["baseline"],
    }


def _table(found: Figures) -> str:
    rows = (
        [
            TITLES[case],
            *(f"{size / 1e9:.2f} GB" for size in (run["baseline"]["size_bytes"], run["peak_bytes"])),
        ]
        for case, run in found.items()
    )
    return table(["Model", "File", "Peak memory"], rows)


CASES = {case: case if case in WORKLOADS else None for case in TITLES}
SUITE = Suite("memory", CASES, {"memory": _table}, variables=DEFAULT_CACHE, untimed=["memory"])

if __name__ == "__main__":
    serve(measure)
