"""Turns weights that a module computes at each call into plain parameters with their present values."""

import torch
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm


def _untie(holder: nn.Module, name: str) -> None:
    """Gives a layer its own copy of a parameter.

    PyTorch writes the computed weight into the stored one, which another layer may share.
    """
    if isinstance(stored := getattr(holder, name, None), nn.Parameter):
        setattr(holder, name, nn.Parameter(stored.detach().clone(), stored.requires_grad))


def bake_hooks(module: nn.Module) -> None:
    """Removes the masks of `torch.nn.utils.prune`, and the old `weight_norm` and `spectral_norm`."""
    for part in module.modules():
        for hook in reversed(list(part._forward_pre_hooks.values())):  # a later one may feed an earlier one
            if isinstance(hook, prune.BasePruningMethod):
                _untie(part, f"{hook._tensor_name}_orig")
                prune.remove(part, hook._tensor_name)
            elif isinstance(hook, WeightNorm):
                nn.utils.remove_weight_norm(part, hook.name)
            elif isinstance(hook, SpectralNorm):
                nn.utils.remove_spectral_norm(part, hook.name)


def bake(module: nn.Module) -> None:
    """Removes those, and all that `torch.nn.utils.parametrize` has registered."""
    bake_hooks(module)
    for part in list(filter(parametrize.is_parametrized, module.modules())):
        for name, chain in list(part.get_submodule("parametrizations").named_children()):
            trains = [parameter.requires_grad for parameter in chain.parameters()]
            with torch.no_grad():
                value = getattr(part, name).clone(memory_format=torch.contiguous_format)
            _untie(chain, "original")
            parametrize.remove_parametrizations(part, name)
            if trains:  # or else it was a buffer
                setattr(part, name, nn.Parameter(value, any(trains)))
