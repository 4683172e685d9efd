"""ResNets, a DLRM and BERT. The user's weights are safetensors, or for BERT a Hugging Face folder or name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from benchmarks.resnet import ResNet
from examples.zoo.loaders import dlrm as criteo
from examples.zoo.loaders import heads
from examples.zoo.loaders.seeding import Seeder, picture


@torch.no_grad()
def _seeded(model: nn.Module) -> nn.Module:
    seeder = Seeder()

    def seed(layer: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        if layer.bias is not None:
            layer.bias.zero_()
        seeder.fill(
            layer.weight.shape,
            lambda weights: layer.weight.copy_(torch.from_numpy(weights)),
            lambda: layer.forward(*inputs).numpy(),
        )

    layers = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
    hooks = [layer.register_forward_pre_hook(seed) for layer in layers]
    model(torch.from_numpy(picture(224)).permute(0, 3, 1, 2))
    for hook in hooks:
        hook.remove()
    return model


def resnet(
    weights: str | None, depths: Sequence[int], bottleneck: bool = True, repository: str | None = None
) -> nn.Module:
    """Its weights have the names of torchvision's and timm's."""
    model = ResNet(depths, bottleneck).eval()
    if not (file := weights or (repository and hf_hub_download(repository, "model.safetensors"))):
        return _seeded(model)
    model.load_state_dict(load_file(file))
    return model


def dlrm(weights: str | None) -> nn.Module:
    if not weights:
        return criteo.trained()
    state = load_file(weights)
    model = criteo.Dlrm([len(state[f"tables.{index}.weight"]) for index in range(criteo.SPARSE)])
    model.load_state_dict(state)
    return model.eval()


def hub(weights: str | None, repository: str) -> str:
    return weights or repository


def bert(weights: str | None, **task: Any) -> str:
    return weights or str(heads.fitted(**task))
