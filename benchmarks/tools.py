"""The tools compared. To add one, give it an entry in `TOOLS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.paths import model_file, tokenizer_folder
from benchmarks.workloads import Workload

METRICS = {
    "top-1": "top1",
    "agreement": "agreement",
    "Spearman": "embedding-spearman",
    "entity F1": "entity-f1",
    "characters": f"{Path(__file__).with_name('metrics.py')}:right_characters",
    "lines": f"{Path(__file__).with_name('metrics.py')}:right_lines",
}


@dataclass(frozen=True)
class Tool:
    title: str
    environment: str | None  # None is the driver's own
    packages: tuple[str, ...]  # whose versions are recorded
    # What follows `python`, given the workload and the folder in which to leave `model.onnx`.
    arguments: Callable[[Workload, Path], list[str]]
    only: str | None = None  # the one workload that it runs on
    follows: str | None = None  # the tool whose cache it finds


def peer(module: str, *flags: str) -> Callable[[Workload, Path], list[str]]:
    script = ["-m", f"benchmarks.peers.{module}"]
    return lambda workload, out: [*script, workload.name, str(out / "model.onnx"), *flags]


def tuning(seed: int, *flags: str, leeway: float = 1) -> Callable[[Workload, Path], list[str]]:
    """The command that a user would type: the files, the metric and the loss, and no hints."""

    def arguments(workload: Workload, out: Path) -> list[str]:
        command: list[object] = [
            "-m",
            "lpcore",
            "tune",
            model_file(workload.model),
            "--out",
            out,
            "--seed",
            seed,
        ]
        command += ["--data", workload.file("eval"), "--calib", workload.file("calib")]
        command += ["--max-loss", leeway * workload.max_loss]
        if workload.metric in METRICS:  # or else there are no labels, and lpcore chooses
            command += ["--metric", METRICS[workload.metric]]
        if workload.file("eval").suffix != ".npz":
            command += ["--tokenizer", tokenizer_folder(workload.model)]
        return [*map(str, command), *flags]

    return arguments


TOOLS = {
    "stock": Tool("ONNX Runtime, defaults", "nncf", ("onnxruntime", "onnx"), peer("stock")),
    "inc": Tool("Neural Compressor", "inc", ("neural-compressor", "onnxruntime", "onnx"), peer("inc")),
    "nncf": Tool("NNCF", "nncf", ("nncf", "onnxruntime", "onnx"), peer("nncf")),
    "lpcore": Tool("lpcore", None, ("lpcore", "onnxruntime"), tuning(0)),
    "lpcore-again": Tool(
        "lpcore again, at 1.5 times the limit", None, (), tuning(0, leeway=1.5), follows="lpcore"
    ),
    "lpcore-1": Tool("lpcore, seed 1", None, (), tuning(1), only="resnet50-hard"),
    "lpcore-2": Tool("lpcore, seed 2", None, (), tuning(2), only="resnet50-hard"),
}
