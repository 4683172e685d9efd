"""Sites are groups of coupled channels, and their options are how many channels to keep."""

import math
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from lpcore import (
    Arrays,
    InputError,
    Knob,
    Layout,
    LpcoreError,
    Model,
    Recipe,
    Site,
    SiteCost,
    Space,
    SpaceRequest,
)
from lpcore.errors import unknown
from lpcore.pruning import repair, structure, training
from lpcore.pruning.pruner import Pruner
from lpcore.pruning.saving import save
from lpcore.pruning.shim import Prunable
from lpcore.pruning.sparsity import SparsitySpace
from lpcore.pruning.surgery import Removal
from lpcore.pruning.ties import Group
from lpcore.quantization import least_seconds
from lpcore.quantization.store import Store

PRESET_WIDTHS = (0.5, 0.75)


def open_pruning(backend: Prunable, request: SpaceRequest) -> Space:
    names = [layer.name for layer in backend.layers]
    if not names:
        raise InputError("The model has no convolution or linear layer to prune.")
    excluded = set()
    for pattern in request.options.exclude:
        matching = {
            n for n in names if fnmatchcase(n, pattern) or n.startswith((f"{pattern}.", f"{pattern}/"))
        }
        if not matching:
            raise unknown("layer in --exclude:", pattern, names)
        excluded |= matching
    if request.options.method and request.train_fn is None:
        raise InputError(
            f"--method {request.options.method} needs --train-fn: a function that trains its argument."
        )
    return (SparsitySpace if request.amount.sparsity else ChannelSpace)(backend, request, excluded)


class ChannelSpace:
    def __init__(self, backend: Prunable, request: SpaceRequest, excluded: set[str]) -> None:
        self._backend, self._request, self._store = backend, request, Store(request.work)
        self._method = request.train_fn and (request.options.method or "iterative")
        self._variances = structure.variances(backend)
        request.progress("Finding coupled channels", 0, 0)
        groups, self._left_whole = backend.ties().groups(backend.layers)
        self._left_whole |= {g.name: "it is excluded" for g in groups if excluded.intersection(g.members)}
        groups, unsafe = structure.checked(
            backend, self._usable(groups), request.samples[0].inputs, request.progress
        )
        self._left_whole |= unsafe
        self._groups = {group.name: group for group in self._usable(groups)}
        if not self._groups:
            reasons = "; ".join(f"{name}: {why}" for name, why in list(self._left_whole.items())[:4])
            raise InputError(f"No channels of the model can be removed ({reasons}).")
        sites = Layout(tuple(map(self._site, self._groups.values()))).within(request.overrides).sites
        presets = tuple(Recipe({s.name: _nearest(s, width) for s in sites}) for width in PRESET_WIDTHS)
        self.layout = Layout(sites, self._knobs(), presets)
        self._original = Pruner(backend, backend.tensors, request, self._kept)
        if self._method == "once-for-all":
            groups = list(self._groups.values())
            self._supernet = self._kept(
                "supernet", lambda: training.supernet(backend, groups, self._original, request)
            )

    def _kept(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        if name not in self._store:
            self._store[name] = dict(compute())
        return self._store[name]

    def _site(self, group: Group) -> Site:
        step = math.lcm(self._request.options.channel_multiple, group.channels // group.units)
        fewest = self._request.options.narrowest * group.channels if self._method == "once-for-all" else 1
        widths = [width for width in range(step, group.channels, step) if width >= fewest]
        return Site(group.name, "Channels", tuple(map(str, [group.channels, *reversed(widths)])))

    def _usable(self, groups: Sequence[Group]) -> list[Group]:
        for group in (group for group in groups if len(self._site(group).options) == 1):
            self._left_whole.setdefault(group.name, "no narrower width is a multiple of --channel-multiple")
        return [group for group in groups if group.name not in self._left_whole]

    def _knobs(self) -> tuple[Knob, ...]:
        pinned, has_norms = self._request.options.repair, bool(self._backend.norms)
        repairs = ("refit", *["both", "batch-norm"] * has_norms) if self._request.calibration else ("none",)
        if pinned not in (None, "none") and not self._request.calibration:
            raise InputError(f"pruning.repair={pinned} needs data to calibrate on. Give --calib.")
        if self._method == "once-for-all" and has_norms and not self._request.calibration:
            raise InputError("once-for-all sets each subnetwork's batch norms from data. Give --calib.")
        repairs = repairs[:1] if self._method == "once-for-all" else repairs
        method = [Knob("method", (self._method,))] if self._method else []
        return Knob("repair", (pinned,) if pinned else repairs), *method

    def _units(self, recipe: Recipe) -> dict[Group, int]:
        return {g: int(recipe.choices[name]) * g.units // g.channels for name, g in self._groups.items()}

    def _untrained(self, recipe: Recipe) -> tuple[Removal, Arrays]:
        removal = self._original.removal(self._units(recipe))
        if self._method != "once-for-all":
            return removal, self._original.repaired(removal, recipe.knobs["repair"])
        slim, norms = removal.slim(self._supernet), self._backend.norms
        # A supernet's running statistics are a blend of all widths, and right for none.
        network = self._backend.assemble(slim, removal.sizes)
        return removal, slim | (repair.statistics(network, norms, self._request) if norms else {})

    def _trained(self, recipe: Recipe) -> tuple[Removal, Arrays]:
        backend, request = self._backend, self._request
        if self._method != "iterative":
            removal, slim = self._untrained(recipe)
            return removal, training.trained(backend.assemble(slim, removal.sizes), request)
        pruner, rounds, final = self._original, request.options.rounds, self._units(recipe)
        for done in range(1, rounds + 1):  # each round removes the same share of what is left
            removal = pruner.removal(
                {g: round(g.units * (n / g.units) ** (done / rounds)) for g, n in final.items()}
            )
            slim = pruner.repaired(removal, recipe.knobs["repair"])
            slim = training.trained(backend.assemble(slim, removal.sizes), request)
            pruner = Pruner(
                backend, removal.widened(slim, backend.tensors, self._variances), request, gone=removal
            )
        return removal, slim

    def preview(self, recipe: Recipe) -> Model:
        removal, slim = self._untrained(recipe)
        return self._backend.assemble(slim, removal.sizes).model

    def build(self, recipe: Recipe, folder: Path) -> Path:
        backend, request = self._backend, self._request
        planned = self._original.removal(self._units(recipe))
        if not structure.is_sound(backend, backend.tensors, planned, request.samples[0].inputs):
            raise LpcoreError(
                f"For this plan, {structure.UNSAFE}. Use --exclude on the layers that are unusual."
            )
        if not planned.indices:
            return save(backend, backend.assemble(backend.tensors, {}), request, folder)
        removal, slim = self._trained(recipe) if self._method else self._untrained(recipe)
        if request.options.masked:
            network = backend.assemble(removal.widened(slim, backend.tensors, self._variances), {})
        else:
            network = backend.assemble(slim, removal.sizes)
        return save(backend, network, request, folder)

    def _shares(self, recipe: Recipe) -> dict[str, float]:
        """What is left of each tensor."""
        lost: dict[tuple[str, int], int] = {}
        for group, units in self._units(recipe).items():
            for side, indices in group.cuts.items():
                lost[side] = lost.get(side, 0) + (group.units - units) * indices.shape[1]
        shares = dict.fromkeys(self._backend.tensors, 1.0)
        for (name, axis), count in lost.items():
            shares[name] *= 1 - count / self._backend.tensors[name].shape[axis]
        return shares

    @cached_property
    def _seconds_per_mac(self) -> float:
        model, inputs = self.preview(self.layout.mildest), self._request.samples[0].inputs
        return least_seconds(lambda: model.run(inputs), 3) / sum(layer.macs for layer in self._backend.layers)

    def costs(self, recipe: Recipe, *, timed: bool) -> Mapping[str, SiteCost]:
        """Each group's cost.

        They add up to the whole: a layer counts for the groups that hold its outputs, or else for all.
        """
        shares, macs, size = (
            self._shares(recipe),
            dict.fromkeys(self._groups, 0.0),
            dict.fromkeys(self._groups, 0.0),
        )
        for layer in self._backend.layers:
            owners = [
                name for name, group in self._groups.items() if layer.name in group.members
            ] or self._groups
            for name in owners:
                macs[name] += layer.macs * shares[layer.weight] / len(owners)
                size[name] += self._backend.tensors[layer.weight].nbytes * shares[layer.weight] / len(owners)
        pace = self._seconds_per_mac if timed else 0.0
        return {name: SiteCost(size[name], macs[name], macs[name] * pace) for name in self._groups}

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        shares, tensors, samples = self._shares(recipe), self._backend.tensors, self._request.samples[0].size
        before = sum(layer.macs for layer in self._backend.layers)
        after = sum(layer.macs * shares[layer.weight] for layer in self._backend.layers)
        left = sum(a.size * shares[name] for name, a in tensors.items()) / sum(
            a.size for a in tensors.values()
        )
        return {
            "macs_before": before / samples,
            "macs_after": after / samples,
            "macs_removed": 1 - after / before,
            "weights_removed": 1 - left,
            "masked": self._request.options.masked,
            "groups": [
                {
                    "name": name,
                    "members": g.members,
                    "channels": g.channels,
                    "kept": int(recipe.choices[name]),
                }
                for name, g in self._groups.items()
            ],
            "left_whole": self._left_whole,
        }


def _nearest(site: Site, share: float) -> str:
    return min(site.options, key=lambda width: abs(int(width) - share * int(site.options[0])))
