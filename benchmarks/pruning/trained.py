"""Each training method on Fashion-MNIST, and pruning followed by quantization."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

import lpcore
from benchmarks.pruning import fashion, network
from benchmarks.suite import Figures
from benchmarks.timing import FLOAT, speeds

STEPS = {"iterative": 300, "one-step": 300, "once-for-all": 900, "quantized": 900}  # of each call of train_fn
RUNS: dict[str, dict[str, Any]] = {
    **{method: {"method": method, "ratio": 0.51} for method in ("iterative", "one-step", "once-for-all")},
    "quantized": {"method": "one-step", "quantize": True},
}


@torch.no_grad()
def _speed_up(saved: Path, batch: torch.Tensor) -> float:
    """Over the original at its fastest: frozen, with its channels last."""
    torch.set_num_threads(1)
    original = torch.jit.trace(network.trained().to(memory_format=torch.channels_last), batch)
    models = {FLOAT: torch.jit.freeze(original), "lpcore": torch.jit.load(saved)}
    return float(speeds(models, [batch])["lpcore"]["speed_up"])


def run(case: str, work: Path) -> Figures:
    images, labels = fashion.read("t10k")
    result = lpcore.prune(
        network.trained(),
        data=(images, labels),
        calib=fashion.read("train")[0][:512],
        batch_size=network.BATCH,
        threads=1,
        max_loss="1%",
        train_fn=lambda model: network.train(model, STEPS[case]),
        out=work / "out",
        **RUNS[case],
    )
    print(result, flush=True)
    saved = result.folder / (result.details["model"] or result.details["closest"])
    return {**result.details, "speed_up": _speed_up(saved, torch.from_numpy(images[: network.BATCH]))}
