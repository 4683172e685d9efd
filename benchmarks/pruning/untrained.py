"""ResNet-50 with no training, beside torch-pruning's uniform L1 pruning with recalibrated batch norms."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import torch
import torch_pruning
from safetensors.torch import load_file
from torch.utils.flop_counter import FlopCounterMode

import lpcore
from benchmarks import exporter, metrics
from benchmarks.metrics import Array
from benchmarks.suite import Figures
from benchmarks.workloads import WORKLOADS

RATIOS = (0.1, 0.2, 0.3)
TUNED_ON = 200
BATCH = 25
SMALL = 64  # pixels, of the image with which the peer traces the model
WORKLOAD = WORKLOADS["resnet50"]


def _macs(model: Any) -> float:
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(torch.zeros(1, 3, 224, 224))
    return counter.get_total_flops() / 2


def _slim(model: torch.nn.Module, result: lpcore.Result) -> torch.nn.Module:
    """The module with the saved weights in place of its own, so that its work can be counted apart from lpcore."""
    slim = copy.deepcopy(model)
    held = slim.state_dict(keep_vars=True)
    for name, tensor in load_file(result.folder / "model.safetensors").items():
        held[name].data = tensor
    return slim


def _uniform(model: Any, ratio: float, calib: Array) -> torch.nn.Module:
    def pruned(share: float) -> Any:
        copied, importance = copy.deepcopy(model), torch_pruning.importance.GroupMagnitudeImportance(p=1)
        example = torch.zeros(1, 3, SMALL, SMALL)
        torch_pruning.pruner.BasePruner(
            copied, example, importance, pruning_ratio=share, ignored_layers=[copied.fc]
        ).step()
        return copied

    # Work goes with the square of the width, but for the first and last layer. One correction is enough.
    share = 1 - (1 - ratio) ** 0.5
    peer = pruned(share * ratio / (1 - _macs(pruned(share)) / _macs(model)))
    torch.optim.swa_utils.update_bn(torch.from_numpy(calib).split(BATCH), peer)
    return peer.eval()


@torch.no_grad()
def _top1(model: Any) -> float:
    model, (images, labels) = (
        copy.deepcopy(model).to(memory_format=torch.channels_last),
        WORKLOAD.images("unseen"),
    )
    logits = torch.cat([model(batch) for batch in torch.from_numpy(images).split(4)])
    return metrics.top1(logits.numpy(), labels).value


def run(work: Path) -> Figures:
    model, calib, rows = exporter.load(WORKLOAD.spec), WORKLOAD.images("calib")[0], []

    def figures(pruned: torch.nn.Module) -> dict[str, float]:
        return {"removed": 1 - _macs(pruned) / _macs(model), "top1": _top1(pruned)}

    data = tuple(array[:TUNED_ON] for array in WORKLOAD.images("eval"))
    for ratio in RATIOS:  # each resumes from the one before, and so reuses its curves
        result = lpcore.prune(
            model, data=data, calib=calib, ratio=ratio, threads=1, out=work / "out", resume=bool(rows)
        )
        print(result, flush=True)
        ours, theirs = _slim(model, result), _uniform(model, ratio, calib)
        rows.append({"ratio": ratio, "lpcore": figures(ours), "uniform": figures(theirs)})
    return {"top1": _top1(model), "rows": rows}
