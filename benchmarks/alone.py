"""lpcore on its own: users' files as they come, and a language model by size."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import models, runs
from benchmarks.markdown import table
from benchmarks.paths import asset, data_folder, model_file, result_folder, tokenizer_folder

WIKITEXT_CHARACTERS = 50_000  # about 11,000 tokens; the whole set takes many minutes for each evaluation


@dataclass(frozen=True)
class Task:
    title: str
    model: str
    arguments: Callable[[], list[object]]


def _written(name: str, text: str) -> Path:
    path = data_folder("alone") / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def _wikitext(part: int) -> Path:
    text = asset("wikitext2/wiki.test.raw").read_text("utf-8")
    return _written(
        f"wikitext-{part}.txt", text[part * WIKITEXT_CHARACTERS : (part + 1) * WIKITEXT_CHARACTERS]
    )


TASKS = {
    "imagenet": Task(
        "ResNet-18, `imagenet/eval.txt`",
        "resnet18",
        lambda: [
            "--data",
            asset("imagenet/eval.txt"),
            "--calib",
            asset("imagenet/calib.txt"),
            "--preprocess",
            "imagenet",
        ],
    ),
    "sst2": Task("DistilBERT, `sst2/dev.tsv`", "distilbert-sst2", lambda: ["--data", asset("sst2/dev.tsv")]),
    "stsb": Task(
        "MiniLM, `stsb/stsb-en-dev.csv`", "minilm", lambda: ["--data", asset("stsb/stsb-en-dev.csv")]
    ),
    "xquad": Task(
        "DistilBERT, `squad/xquad.en.json`",
        "distilbert-squad",
        lambda: ["--data", asset("squad/xquad.en.json")],
    ),
    "wikitext": Task(
        "DistilGPT-2, WikiText-2, `--objective size --max-loss 2%`",
        "distilgpt2",
        lambda: [
            "--data",
            _wikitext(0),
            "--calib",
            _wikitext(1),
            "--objective",
            "size",
            "--max-loss",
            "2%",
            "--max-length",
            128,
        ],
    ),
}


def run(names: Iterable[str], again: bool, cap: float) -> None:
    for name in names:
        task, folder = TASKS[name], result_folder("alone", name)
        result = runs.read(folder)
        if again or result is None or result.outcome == "failed":
            models.export(task.model)
            command = [sys.executable, "-m", "lpcore", "tune", model_file(task.model), *task.arguments()]
            if models.MODELS[task.model].text:
                command += ["--tokenizer", tokenizer_folder(task.model)]
            result = runs.record([*map(str, command), "--out", str(folder)], folder, cap, 2, {})
        print(f"{name}: {result.outcome} after {result.seconds:.0f} s. {result.message}", flush=True)


def sections() -> dict[str, str]:
    header = [
        "Model and data",
        "Status",
        "Metric",
        "Float",
        "Result",
        "Speed-up",
        "Smaller",
        "Trials",
        "Time",
    ]
    return {"files": table(header, filter(None, map(_file_row, TASKS)))}


def _file_row(name: str) -> list[str] | None:
    folder = result_folder("alone", name)
    if not (recorded := runs.read(folder)) or not (folder / "result.json").exists():
        return None
    result = json.loads((folder / "result.json").read_text())
    before, after = result["baseline"], result["best"]
    return [
        TASKS[name].title,
        f"`{result['status']}`",
        result["metric"],
        f"{before['metric']:.4g}",
        f"{after['metric']:.4g}",
        f"{after['speedup']['value']:.2f}×",
        f"{before['size_bytes'] / after['size_bytes']:.2f}×",
        str(result["trials"]),
        f"{recorded.seconds:.0f} s",
    ]
