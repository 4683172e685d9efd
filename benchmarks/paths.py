"""Where the benchmark finds its data and keeps what it makes."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("LPCORE_BENCH_CACHE") or REPOSITORY / ".cache" / "benchmarks").resolve()


def asset(name: str) -> Path:
    """A file of the evaluation data, whose terms keep it out of the repository."""
    root = os.environ.get("LPCORE_ASSETS")
    if not root:
        raise SystemExit("Set LPCORE_ASSETS to the folder that holds the evaluation data under data/.")
    path = Path(root) / "data" / name
    if not path.exists():
        raise SystemExit(f"{path} is missing: check LPCORE_ASSETS.")
    return path


def model_file(model: str) -> Path:
    return CACHE / "models" / f"{model}.onnx"


def tokenizer_file(model: str) -> Path:
    return CACHE / "models" / f"{model}.tokenizer.json"


def config_file(model: str) -> Path:
    """The model's Hugging Face configuration, which names its labels."""
    return CACHE / "models" / f"{model}.config.json"


def tokenizer_folder(model: str) -> Path:
    """The two files above as Hugging Face lays them out, which is what a user's `--tokenizer` names."""
    folder = CACHE / "models" / model
    folder.mkdir(exist_ok=True)
    shutil.copyfile(tokenizer_file(model), folder / "tokenizer.json")
    shutil.copyfile(config_file(model), folder / "config.json")
    return folder


def data_folder(dataset: str) -> Path:
    return CACHE / "data" / dataset


def result_folder(suite: str, case: str) -> Path:
    return CACHE / "results" / suite / case
