"""The tools compared: each is a command that quantizes a workload's model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.paths import model_file, tokenizer_folder
from benchmarks.workloads import Workload

METRICS = {
    "top-1": "top1",
    "Spearman": "embedding-spearman",
    "entity F1": "entity-f1",
    "characters": f"{Path(__file__).with_name('metrics.py')}:right_characters",
}
# What follows `python`, given the workload and the folder in which to leave the model.
Arguments = Callable[[Workload, Path], list[str]]


@dataclass(frozen=True)
class Tool:
    environment: str | None  # None is the driver's own
    packages: tuple[str, ...]  # whose versions are recorded
    arguments: Arguments


def peer(module: str, *flags: str) -> Arguments:
    script = ["-m", f"benchmarks.peers.{module}"]
    return lambda workload, out: [*script, workload.name, str(out / "model.onnx"), *flags]


def tuning(*flags: str, leeway: float = 1) -> Arguments:
    """The command that a user would type: the files, the metric and `leeway` times the loss, and no hints."""

    def arguments(workload: Workload, out: Path) -> list[str]:
        command: list[object] = ["-m", "lpcore", "tune", model_file(workload.model), "--out", out]
        command += ["--data", workload.file("eval"), "--calib", workload.file("calib")]
        command += ["--seed", 0, "--max-loss", leeway * workload.max_loss]
        if workload.metric in METRICS:  # or else there are no labels, and lpcore chooses
            command += ["--metric", METRICS[workload.metric]]
        if workload.file("eval").suffix != ".npz":
            command += ["--tokenizer", tokenizer_folder(workload.model)]
        return [*map(str, command), *flags]

    return arguments


# These save a model for ONNX Runtime.
TOOLS = {
    "lpcore": Tool(None, (), tuning()),
    "nncf": Tool("nncf", (), peer("nncf")),
    "inc": Tool("inc", (), peer("inc")),
    "stock": Tool("nncf", ("onnxruntime", "onnx"), peer("stock")),
}
TITLES = {
    "lpcore": "lpcore",
    "nncf": "NNCF",
    "inc": "Neural Compressor",
    "stock": "ONNX Runtime's quantizer",
}
