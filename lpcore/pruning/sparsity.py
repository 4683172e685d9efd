"""Zeroes single weights, by magnitude or N of every M, at once or on a schedule while the user trains."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from lpcore import Array, InputError, Layout, Model, Recipe, Site, SpaceRequest
from lpcore.config import units
from lpcore.config.values import typed
from lpcore.errors import unknown
from lpcore.pruning import training
from lpcore.pruning.layers import Layer
from lpcore.pruning.options import PruningOptions
from lpcore.pruning.saving import save
from lpcore.pruning.shim import Network, Prunable

DENSE = "dense"
SCHEDULE = ("initial_sparsity", "start_epoch", "end_epoch", "frequency", "granularity")


def _block(sparsity: str) -> int | None:
    return int(sparsity.partition(":")[2]) if ":" in sparsity else None


def share_at(epoch: int, sparsity: str, schedule: PruningOptions) -> float:
    """The share of zeros in an epoch.

    It rises in equal steps, one every `frequency` epochs, and is whole at `end_epoch`.
    """
    kept, _, block = sparsity.partition(":")
    target = 1 - int(kept) / int(block) if block else float(kept)
    if not schedule.start_epoch <= epoch < schedule.end_epoch:
        return target if epoch >= schedule.end_epoch else 0.0
    start, since = min(schedule.initial_sparsity, target), epoch - schedule.start_epoch
    return start + (target - start) * (since - since % schedule.frequency) / (
        schedule.end_epoch - schedule.start_epoch
    )


def mask(weight: Array, layer: Layer, share: float, block: int | None, granularity: str) -> Array:
    """Zero for the smallest weights of each block of inputs, of each output channel, or of the whole."""
    axis, end = (layer.input_axis, -1) if block else (layer.output_axis, 0)
    moved = np.moveaxis(np.abs(weight), axis, end)
    rows = moved.reshape((-1, block) if block else (len(moved) if granularity == "per_channel" else 1, -1))
    kept = np.ones(rows.shape, weight.dtype)
    np.put_along_axis(kept, np.argsort(rows, kind="stable")[:, : round(share * rows.shape[1])], 0, axis=1)
    return np.ascontiguousarray(np.moveaxis(kept.reshape(moved.shape), end, axis))


class SparsitySpace:
    def __init__(self, backend: Prunable, request: SpaceRequest, excluded: set[str]) -> None:
        if request.options.method:
            raise InputError(
                "--method is for removing channels. With --sparsity, --train-fn follows the schedule."
            )
        self._backend, self._request = backend, request
        self._layers = {layer.name: layer for layer in backend.layers if layer.name not in excluded}
        asked: tuple[str, ...] = (DENSE, str(request.amount.sparsity))
        offered = dict.fromkeys(self._layers, asked)
        self._schedules: dict[str, PruningOptions] = dict.fromkeys(self._layers, request.options)
        for override in request.overrides:
            if not (
                chosen := [name for name, layer in self._layers.items() if override.matches(name, layer.kind)]
            ):
                raise unknown(
                    "layer in sites:", override.name or override.pattern or override.op_type, self._layers
                )
            for key in override.knobs.keys() - SCHEDULE:
                raise unknown("key in sites:", key, SCHEDULE)
            wished = (
                units.sparsity(option, "An option in sites") for option in override.options if option != DENSE
            )
            options = (DENSE, *wished)
            for name in chosen:
                offered[name] = options if override.options else offered[name]
                changed = attrs.asdict(self._schedules[name]) | dict(override.knobs)
                self._schedules[name] = typed(changed, PruningOptions, "sites")
        self._left_dense = dict.fromkeys(sorted(excluded), "it is excluded")
        sites = []
        for name, layer in self._layers.items():
            inputs = backend.tensors[layer.weight].shape[layer.input_axis]
            options = tuple(option for option in offered[name] if inputs % (_block(option) or 1) == 0)
            if len(options) > 1:
                sites.append(Site(name, layer.kind, options))
            else:
                is_wish = options == offered[name]
                self._left_dense[name] = (
                    "kept dense by an override" if is_wish else "its inputs make no whole blocks"
                )
        if not sites:
            raise InputError(
                f"No layer can be made sparse ({'; '.join(sorted(set(self._left_dense.values())))})."
            )
        self.layout = Layout(tuple(sites))

    def _hold(self, network: Network, recipe: Recipe, epoch: int | None) -> None:
        tensors, masks = network.tensors(), {}
        for name in self.layout.changed(recipe):
            layer, schedule, sparsity = self._layers[name], self._schedules[name], recipe.choices[name]
            share = share_at(schedule.end_epoch if epoch is None else epoch, sparsity, schedule)
            masks[layer.weight] = mask(
                tensors[layer.weight], layer, share, _block(sparsity), schedule.granularity
            )
        network.hold(masks)

    def _network(self, recipe: Recipe, train_fn: Callable[..., Any] | None) -> Network:
        network = self._backend.assemble(self._backend.tensors, {})
        begin_epoch = functools.partial(self._hold, network, recipe)

        def train(model: Any) -> Any:
            assert train_fn is not None
            parameters = inspect.signature(train_fn).parameters.values()
            if sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) > 1:
                return train_fn(model, begin_epoch)
            for epoch in range(1 + max(self._schedules[name].end_epoch for name in recipe.choices)):
                begin_epoch(epoch)
                returned = train_fn(model)
            return returned

        if train_fn and self.layout.changed(recipe):
            training.trained(network, self._request, train)
        begin_epoch(None)  # in case the user's loop ended early
        return self._backend.assemble(network.tensors(), {})

    def preview(self, recipe: Recipe) -> Model:
        return self._network(recipe, None).model

    def build(self, recipe: Recipe, folder: Path) -> Path:
        return save(self._backend, self._network(recipe, self._request.train_fn), self._request, folder)

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        shares = {
            name: share_at(self._schedules[name].end_epoch, recipe.choices[name], self._schedules[name])
            for name in self.layout.changed(recipe)
        }
        sizes = {layer.name: self._backend.tensors[layer.weight].size for layer in self._backend.layers}
        overall = sum(share * sizes[name] for name, share in shares.items()) / sum(sizes.values())
        return {"sparsity": overall, "layers": shares, "left_whole": self._left_dense}
