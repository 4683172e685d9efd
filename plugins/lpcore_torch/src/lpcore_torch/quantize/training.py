"""Quantization-aware training: the user's own module, with rounding simulated in its convolutions and products."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils import parametrize

from lpcore import InputError, SpaceRequest
from lpcore.numerics import Grid, WeightFormat, fit_grid, weight_grid
from lpcore_torch.quantize.backend import weight_bits
from lpcore_torch.reparametrized import bake_hooks
from lpcore_torch.signature import Signature
from lpcore_torch.sources import Source, copied
from lpcore_torch.training import run_train_fn

log = logging.getLogger("lpcore")

RANGE_MOMENTUM = 0.05


def _kind(layer: nn.Module) -> str | None:
    if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d):
        return "Conv"
    return "Linear" if isinstance(layer, nn.Linear) or _is_transposed(layer) else None


def _is_transposed(layer: nn.Module) -> bool:
    """Whether it is Hugging Face's linear layer for GPT-2, which holds its weight transposed."""
    return type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")


def _rounded(values: torch.Tensor, grid: Grid) -> torch.Tensor:
    """Rounds values to a grid. The gradient passes the rounding as if it were not there."""
    scale, zero_point = (values.new_tensor(array) for array in (grid.scale, grid.zero_point))
    steps = (values / scale + zero_point).clamp(grid.low, grid.high)
    return (steps + (steps.round() - steps).detach() - zero_point) * scale


class RoundedWeight(nn.Module):
    """Rounds a weight as it will be stored: with the batch norm after it folded in."""

    def __init__(self, form: WeightFormat, norm: _BatchNorm | None, *, transposed: bool) -> None:
        super().__init__()
        self._transposed = transposed
        self._form, self._norms = form, [norm] if norm else []  # a list, so that it is no child of this

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return self._by_rows(weight.t()).t().contiguous() if self._transposed else self._by_rows(weight)

    def _by_rows(self, weight: torch.Tensor) -> torch.Tensor:
        factor = weight.new_ones(len(weight))
        for norm in self._norms:
            assert norm.running_var is not None
            factor = (norm.running_var + norm.eps).rsqrt() * (norm.weight.detach() if norm.affine else 1)
        factor = torch.where(factor == 0, 1, factor)[:, None]
        rows = weight.flatten(1) * factor
        extremes = torch.stack(rows.detach().aminmax(dim=1), 1).cpu().numpy()
        return (_rounded(rows[None], weight_grid(extremes[None], self._form)) / factor).reshape(weight.shape)


class RoundedInput:
    """A hook that rounds a layer's input to a range that follows the training data."""

    def __init__(self) -> None:
        self._range: Any = None

    def __call__(self, layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        if inputs and inputs[0].numel() and (layer.training or self._range is None):
            seen = np.array([float(end) for end in inputs[0].detach().aminmax()])
            self._range = seen if self._range is None else self._range + RANGE_MOMENTUM * (seen - self._range)
        if not inputs or self._range is None:
            return inputs
        return _rounded(
            inputs[0], fit_grid(self._range[0], self._range[1], 0, 255, symmetric=False)
        ), *inputs[1:]


def _keep_statistics(norm: nn.Module, inputs: Any) -> None:
    """Keeps a norm's statistics fixed, since they would move the folded weights off their grid at each step."""
    norm.training = False


def _norms_after(module: nn.Module, run: Callable[[], Any]) -> dict[nn.Module, _BatchNorm]:
    outputs: list[tuple[nn.Module, Any]] = []
    pairs = {}

    def note(part: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if isinstance(part, _BatchNorm) and part.track_running_stats:
            pairs.update({layer: part for layer, made in outputs if made is inputs[0]})
        elif _kind(part):
            outputs.append((part, output))

    with ExitStack() as hooks, torch.no_grad():
        for part in module.modules():
            hooks.enter_context(part.register_forward_hook(note))
        run()
    return pairs


def _simulated(module: nn.Module, request: SpaceRequest) -> Iterator[tuple[nn.Module, WeightFormat]]:
    options = request.options
    for name, layer in module.named_modules():
        kind = _kind(layer)
        knobs = {"granularity": options.granularity, "weight_scheme": options.weight_scheme}
        allowed: tuple[str, ...] = ("static",)
        for override in (o for o in request.overrides if kind and o.matches(name, kind)):
            knobs, allowed = knobs | dict(override.knobs), override.options or allowed
        if kind and {"static", "dynamic"}.intersection(allowed):
            per_channel, symmetric = (
                knobs["granularity"] != "per_tensor",
                knobs["weight_scheme"] != "asymmetric",
            )
            yield layer, WeightFormat(weight_bits(request.target), per_channel, symmetric)


def train(source: Source, signature: Signature, train_fn: Callable[[Any], Any], request: SpaceRequest) -> Any:
    source.require_code("Training")
    module = copied(source.module)
    bake_hooks(module)  # which leave no parameter to round
    before = [parameter.detach().clone() for parameter in module.parameters()]
    trained = list(module.parameters())
    norms = _norms_after(module, lambda: signature.call(module, signature.fed(request.samples[0].inputs)))
    layers = dict(_simulated(module, request))
    with ExitStack() as stack:
        for layer, form in layers.items():
            rounding = RoundedWeight(form, norms.get(layer), transposed=_is_transposed(layer))
            parametrize.register_parametrization(layer, "weight", rounding)
            stack.enter_context(layer.register_forward_pre_hook(RoundedInput()))
            if layer in norms:
                stack.enter_context(norms[layer].register_forward_pre_hook(_keep_statistics))
        run_train_fn(module, train_fn, request.seed)
    if all(torch.equal(old, new) for old, new in zip(before, trained, strict=True)):
        log.warning("train_fn changed no weight. It must train the model that it is given.")
    if not all(parameter.isfinite().all() for parameter in trained):
        raise InputError("train_fn left weights that are NaN or infinite.")
    for layer in layers:  # the weights stay on their grid, where the search's rounding finds them
        parametrize.remove_parametrizations(layer, "weight", leave_parametrized=True)
    return module
