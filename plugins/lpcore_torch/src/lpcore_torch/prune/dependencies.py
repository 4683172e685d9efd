"""Which channels go together, by torch-pruning's dependency graph."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch_pruning
from torch import nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd

from lpcore import InputError
from lpcore.pruning import Place, Ties
from lpcore_torch.prune.network import axes, is_depthwise, state_of
from lpcore_torch.session import quiet
from lpcore_torch.signature import named_tensors

BY_CHANNEL = (_NormBase, nn.GroupNorm, nn.PReLU)


class _Finder:
    def __init__(self, graph: Any, names: Mapping[int, str]) -> None:
        self._graph, self._names, self.ties = graph, names, Ties()
        self._seen: set[nn.Module] = set()

    def _places(self, node: Any, is_output: bool) -> list[list[Place]] | None:
        """The places of each channel on one side of a node. None if it holds nothing for its channels."""
        part = node.module
        if isinstance(part, nn.Parameter):
            return self._along([(part, node.pruning_dim)], part.shape[node.pruning_dim])
        if isinstance(part, BY_CHANNEL):
            held = [(t, 0) for t in (*part.parameters(False), *part.buffers(False)) if t.numel() > 1]
            return self._along(held, len(held[0][0])) if held else None
        if not isinstance(part, _ConvNd | nn.Linear) or id(part.weight) not in self._names:
            return None
        groups, (outward, inward) = getattr(part, "groups", 1), axes(part)
        made = [(part.weight, outward), *([] if part.bias is None else [(part.bias, 0)])]
        count = part.weight.shape[0] if (outward == 0) == is_output else part.weight.shape[1] * groups
        if is_depthwise(part) and not is_output:  # each input has its own run of filters
            filters, each = self._along(made, len(part.weight)), len(part.weight) // groups
            return [[p for own in filters[n * each : (n + 1) * each] for p in own] for n in range(groups)]
        places = self._along(made if is_output else [(part.weight, inward)], count)
        if groups > 1 and not is_depthwise(part):  # its groups stay equal, by losing the same offsets
            size = count // groups
            return [[place for same in places[n % size :: size] for place in same] for n in range(count)]
        return places

    def _along(self, held: Sequence[tuple[torch.Tensor, int]], count: int) -> list[list[Place]]:
        return [[(self._names[id(t)], axis, n % t.shape[axis]) for t, axis in held] for n in range(count)]

    def follow(self, layer: nn.Module) -> None:
        if layer in self._seen or (node := self._graph.module2node.get(layer)) is None:
            return
        if len(own := self._places(node, True) or []) < 2:
            return
        prune = self._graph.get_pruner_of_module(layer).prune_out_channels
        items = list(self._graph.get_pruning_group(layer, prune, list(range(len(own)))))
        sides = [(item.dep.target, self._graph.is_out_channel_pruning_fn(item.dep.handler)) for item in items]
        for (other, is_output), item in zip(sides, items, strict=True):
            # A single channel is broadcast, and does not go along with those that it meets.
            if (places := self._places(other, is_output)) and len(places) > 1:
                self._seen.update([other.module] if is_output and len(places) == len(own) else [])
                for mine, theirs in _pairs(item.root_idxs, item.idxs, len(own), len(places)):
                    self.ties.join([*own[mine], *places[theirs]])
        if reason := next(filter(None, (self._obstacle(*side) for side in sides)), None):
            self.ties.pin((places[0] for places in own), reason)

    def _obstacle(self, node: Any, is_output: bool) -> str | None:
        part = node.module
        if is_output and not node.outputs:
            return "its channels are outputs of the model"
        if node.type == torch_pruning.ops.OPTYPE.SPLIT:
            return "its channels are split into parts"
        if isinstance(part, _ConvNd | nn.Linear) and id(part.weight) not in self._names:
            return "it meets a layer whose weight is computed"
        if isinstance(part, nn.LayerNorm | nn.RMSNorm):
            return "a layer norm mixes its channels"
        if isinstance(part, nn.Embedding | nn.RNNBase | nn.MultiheadAttention):
            return f"it meets a {type(part).__name__}, whose width is not changed"
        return None


def _pairs(mine: Sequence[int], theirs: Sequence[int], count: int, other: int) -> Iterator[tuple[int, int]]:
    if max(theirs, default=0) < other and len(set(mine)) == count:
        yield from zip(mine, theirs, strict=True)
        return
    # The library lost track, as it does at a PixelShuffle or an Unflatten. There, runs of channels make one each.
    blocks = math.gcd(count, other)
    for n in range(count):
        first = n * blocks // count * (other // blocks)
        yield from ((n, match) for match in range(first, first + other // blocks))


def find_ties(module: nn.Module, call: Callable[[nn.Module], Any], layers: Sequence[nn.Module]) -> Ties:
    """The places of weights that must be pruned together.

    The module's parameters must require gradients, since the library follows autograd's graph.
    """
    names = {id(tensor): name for name, tensor in state_of(module).items()}
    try:
        with quiet(), torch.enable_grad():
            graph = torch_pruning.DependencyGraph().build_dependency(
                module,
                example_inputs=None,
                # Times one, so that an output is an end of the graph even where another layer reads it too.
                forward_fn=lambda model, _: [t * 1 for _, t in named_tensors(call(model)) if t.requires_grad],
                verbose=False,
            )
            finder = _Finder(graph, names)
            for layer in layers:
                finder.follow(layer)
    except (RuntimeError, ValueError, TypeError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"torch-pruning cannot follow the model's channels: {error}") from error
    return finder.ties
