"""The `Prunable` shim: a module's layers and ties, and modules assembled from smaller arrays."""

import importlib.util
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase
from torch.nn.modules.conv import _ConvNd

from lpcore import Arrays, InputError, Model, Runtime, SpaceRequest
from lpcore.pruning import Layer, Norm, Ties
from lpcore_torch.model import TorchModel
from lpcore_torch.prune.network import TorchNetwork, axes, is_depthwise, state_of, tensors_of, watching
from lpcore_torch.reparametrized import bake
from lpcore_torch.sources import copied


class TorchPrunable:
    def __init__(self, request: SpaceRequest, load: Callable[[Path], Model]) -> None:
        source = request.source
        assert isinstance(source, TorchModel)
        source.source.require_code("Pruning")
        if importlib.util.find_spec("torch_pruning") is None:
            raise InputError("Pruning needs torch-pruning. Install lpcore_torch[prune].")
        self._request, self._signature, self.load = request, source.signature, load
        self._module = copied(source.source.module)
        bake(self._module)
        self.tensors = tensors_of(self._module)
        self._names = {id(t): name for name, t in state_of(self._module).items()}
        self.layers = list(self._layers())
        self.norms = [
            Norm(self._names[id(part.running_mean)], self._names[id(part.running_var)])
            for part in self._module.modules()
            if isinstance(part, _BatchNorm) and part.track_running_stats
        ]

    def _call(self, module: nn.Module) -> Any:
        return self._signature.call(module, self._signature.fed(self._request.samples[0].inputs))

    def _layers(self) -> Iterator[Layer]:
        parts: dict[str, Any] = {
            name: part
            for name, part in self._module.named_modules()
            if isinstance(part, _ConvNd | nn.Linear) and id(part.weight) in self._names
        }
        positions = Counter[str]()

        def count(name: str, given: torch.Tensor, made: torch.Tensor) -> None:
            counted = given if getattr(parts[name], "transposed", False) else made
            positions[name] += counted.numel() // len(parts[name].weight)

        with watching(parts, count), torch.no_grad():
            self._call(self._module)
        for name, total in positions.items():
            output_axis, input_axis = axes(part := parts[name])
            yield Layer(
                name=name or "model",
                kind="Linear" if isinstance(part, nn.Linear) else "Conv",
                weight=self._names[id(part.weight)],
                output_axis=output_axis,
                input_axis=input_axis,
                macs=total * part.weight.numel(),
                observable=bool(name) and getattr(part, "groups", 1) == 1,
            )

    def ties(self) -> Ties:
        from lpcore_torch.prune.dependencies import find_ties

        module = copied(self._module).requires_grad_()
        parts = dict(module.named_modules())
        return find_ties(module, self._call, [parts.get(layer.name, module) for layer in self.layers])

    def stored_sizes(self, layers: Sequence[str]) -> Mapping[Hashable, int]:
        """Whole numbers on the modules around the layers, and in the shapes of their neighbours, nearest first."""
        parents = (name.rsplit(".", n)[0] if n <= name.count(".") else "" for n in (1, 2) for name in layers)
        sizes: dict[Hashable, int] = {}
        for parent in dict.fromkeys(parents):
            holder = self._module.get_submodule(parent)
            helpers = {
                f"{parent}.{name}".lstrip("."): part
                for name, part in holder.named_children()
                if isinstance(part, nn.Unflatten | nn.GroupNorm)
            }
            for path, part in {parent: holder, **helpers}.items():
                for name, value in vars(part).items():
                    values = dict(enumerate(value)) if isinstance(value, tuple | list) else {None: value}
                    sizes |= {(path, name, n): v for n, v in values.items() if type(v) is int and v > 1}
        return sizes

    def assemble(self, tensors: Arrays, sizes: Mapping[Hashable, int]) -> TorchNetwork:
        replaced: dict[int, Any] = {}
        for name, old in state_of(self._module).items():
            if name in tensors:
                new = torch.from_numpy(tensors[name]).to(old.dtype)
                replaced[id(old)] = (
                    nn.Parameter(new, old.requires_grad) if isinstance(old, nn.Parameter) else new
                )
        module = copied(self._module, replaced)
        for part in module.modules():
            _fit_to_weights(part)
        for key, size in sizes.items():
            assert isinstance(key, tuple)
            part, name, index = module.get_submodule(key[0]), *key[1:]
            held = getattr(part, name)
            setattr(
                part, name, size if index is None else type(held)([*held[:index], size, *held[index + 1 :]])
            )
        runtime = Runtime(self._request.threads, self._request.target)
        return TorchNetwork(module, self._signature, runtime)


def _fit_to_weights(part: Any) -> None:
    if isinstance(part, nn.Linear):
        part.out_features, part.in_features = part.weight.shape
    elif isinstance(part, _ConvNd):
        first, second = part.weight.shape[:2]
        if is_depthwise(part):
            part.groups = first * part.in_channels // part.out_channels
        widths = (second * part.groups, first)
        part.in_channels, part.out_channels = widths[::-1] if part.transposed else widths
    elif isinstance(part, _NormBase) and (
        held := [t for t in (part.weight, part.running_mean) if t is not None]
    ):
        part.num_features = len(held[0])
    elif isinstance(part, nn.GroupNorm) and part.affine:
        part.num_channels = len(part.weight)
    elif isinstance(part, nn.PReLU):
        part.num_parameters = len(part.weight)
