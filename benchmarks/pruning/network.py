"""A residual network for Fashion-MNIST, and its training."""

from __future__ import annotations

import torch
from torch import nn

from benchmarks.paths import CACHE
from benchmarks.pruning import fashion
from benchmarks.resnet import Block

WIDTHS = (48, 96)
BATCH, RATE = 64, 2e-3
FIRST_STEPS, FIRST_RATE = 3500, 5e-3


def train(model: nn.Module, steps: int, rate: float = RATE) -> None:
    images, labels = map(torch.from_numpy, fashion.read("train"))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.15)
    order = torch.cat([torch.randperm(len(images)) for _ in range(1 + steps * BATCH // len(images))])
    for picks in order.split(BATCH)[:steps]:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[picks]), labels[picks]).backward()
        optimizer.step()
        schedule.step()


def trained() -> nn.Module:
    narrow, wide = WIDTHS
    torch.manual_seed(0)
    stem = nn.Conv2d(1, narrow, 5, 2, 2, bias=False), nn.BatchNorm2d(narrow), nn.ReLU()
    blocks = Block(narrow, narrow, 1, bottleneck=False), Block(narrow, wide, 2, bottleneck=False)
    model = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(wide, 10))
    if not (file := CACHE / "models" / "fashion.pt").exists():
        train(model, FIRST_STEPS, FIRST_RATE)
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), file)
    model.load_state_dict(torch.load(file))
    return model.to(memory_format=torch.contiguous_format).eval()
