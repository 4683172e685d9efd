"""A module with other weights: run, looked into, trained and saved."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd
from torch.optim.optimizer import register_optimizer_step_post_hook

from lpcore import Array, Arrays, Runtime
from lpcore_torch.model import TorchModel
from lpcore_torch.signature import Signature
from lpcore_torch.sources import Source
from lpcore_torch.training import run_train_fn


def state_of(module: nn.Module) -> dict[str, torch.Tensor]:
    """The parameters and buffers by name, each once."""
    return dict((*module.named_parameters(), *module.named_buffers()))


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, _ConvNd) and layer.groups == layer.in_channels > 1 and not layer.transposed


def axes(layer: nn.Module) -> tuple[int, int]:
    """The weight's axis of outputs, and its axis of inputs."""
    return (1, 0) if getattr(layer, "transposed", False) else (0, 1)


def _held(module: nn.Module) -> dict[str, torch.Tensor]:
    return {n: t for n, t in state_of(module).items() if t.is_floating_point()}


def tensors_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in _held(module).items()}


def _channel_axis(layer: Any) -> int:
    return -1 if isinstance(layer, nn.Linear) else 1 - layer.weight.ndim


@contextmanager
def watching(
    parts: Mapping[str, nn.Module], see: Callable[[str, torch.Tensor, torch.Tensor], torch.Tensor | None]
) -> Iterator[None]:
    """Hooks the parts while it lasts. `see` gets each part's name, input and output, and may return another output."""

    def hook(name: str, _: nn.Module, given: Any, keywords: Any, made: torch.Tensor) -> torch.Tensor | None:
        return see(name, (*given, *keywords.values())[0], made)

    with ExitStack() as hooks:
        for name, part in parts.items():
            hooks.enter_context(part.register_forward_hook(functools.partial(hook, name), with_kwargs=True))
        yield


class TorchNetwork:
    def __init__(self, module: nn.Module, signature: Signature, runtime: Runtime) -> None:
        self._module = module
        self.model = TorchModel(Source(module), signature, runtime)
        self._masks: dict[str, torch.Tensor] = {}
        self._borrows = True

    def tensors(self) -> Arrays:
        return tensors_of(self._module)

    def run(self, inputs: Arrays) -> Arrays:
        return self.model.run(inputs)

    def observe(self, inputs: Arrays, layers: Sequence[str]) -> Arrays:
        parts, seen = {name: self._module.get_submodule(name) for name in layers}, {}

        def see(name: str, given: torch.Tensor, _: torch.Tensor) -> None:
            seen[name] = given.clone().movedim(_channel_axis(parts[name]), -1).numpy()

        with watching(parts, see):
            self.run(inputs)
        return seen

    def batch_statistics(self, inputs: Arrays) -> Arrays:
        parts: dict[str, Any] = {n: p for n, p in self._module.named_modules() if isinstance(p, _BatchNorm)}
        seen = {}

        def see(name: str, given: torch.Tensor, _: torch.Tensor) -> torch.Tensor | None:
            if given.numel() == given.shape[1]:  # one value a channel has no statistics
                return None
            part, mean, variance = parts[name], *given.new_zeros(2, given.shape[1])
            made = nn.functional.batch_norm(
                given, mean, variance, part.weight, part.bias, True, 1.0, part.eps
            )
            seen[f"{name}.running_mean"], seen[f"{name}.running_var"] = mean.numpy(), variance.numpy()
            return made

        with watching(parts, see):
            self.run(inputs)
        return seen

    def _own_weights(self) -> None:
        """Copies the tensors, which are views of the caller's arrays until they are to change."""
        for tensor in (*self._module.parameters(), *self._module.buffers()) if self._borrows else ():
            tensor.data = tensor.data.clone()
        self._borrows = False

    def hold(self, masks: Arrays) -> None:
        self._own_weights()
        self._masks = {name: torch.from_numpy(mask) for name, mask in masks.items()}
        self._mask()

    def _mask(self, *_: Any) -> None:
        held = _held(self._module) if self._masks else {}
        for name, mask in self._masks.items():
            self._masks[name] = mask = mask.to(held[name].device)
            held[name].data.mul_(mask)

    def train(self, train_fn: Callable[[Any], Any], gates: Arrays, seed: int) -> None:
        def gate(rows: Iterator[torch.Tensor], layer: nn.Module, given: Any) -> Any:
            if not layer.training:
                return None
            shape = (-1, *[1] * (-1 - _channel_axis(layer)))
            return given[0] * next(rows).to(given[0]).reshape(shape), *given[1:]

        self._own_weights()
        with ExitStack() as hooks:
            hooks.enter_context(self._module.register_forward_pre_hook(self._mask))
            hooks.enter_context(register_optimizer_step_post_hook(self._mask))  # for a checkpoint's sake
            for name, table in gates.items():
                hook = functools.partial(gate, itertools.cycle(torch.from_numpy(table)))
                hooks.enter_context(self._module.get_submodule(name).register_forward_pre_hook(hook))
            run_train_fn(self._module, train_fn, seed)
        self._mask()

    def save_weights(self, folder: Path) -> None:
        state = {
            name: t.clone(memory_format=torch.contiguous_format)
            for name, t in self._module.state_dict().items()
        }
        safetensors.torch.save_file(state, folder / "model.safetensors")
