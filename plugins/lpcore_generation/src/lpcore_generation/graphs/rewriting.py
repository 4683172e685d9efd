"""Fuses a network's norms and attention, in each graph where that is shown to give the same outputs."""

import logging
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import onnx_ir as ir
from attrs import define, evolve, field

from lpcore import Array, Arrays
from lpcore.numerics import SAME_OUTPUT, relative_error
from lpcore_generation.decoding import MASK, Decoder, Graph, cache_of
from lpcore_generation.graphs import attention, fusing, norms
from lpcore_generation.graphs.network import Network, array_of, tidy
from lpcore_generation.graphs.walking import Route, State, Walk
from lpcore_generation.model import Generator, Text

log = logging.getLogger("lpcore")

PROMPT = 7


@define
class _Recorded:
    graph: Graph
    feeds: list[Arrays] = field(factory=list)
    inputs = property(lambda self: self.graph.inputs)

    def run(self, feed: Arrays) -> dict[str, Array]:
        self.feeds.append(feed)
        return self.graph.run(feed)


def _feeds(model: Generator, text: Text) -> tuple[list[Arrays], list[Arrays], list[Arrays]]:
    """What the encoder, the first step and later steps get, for two texts of which one is padded."""
    context = {name: np.concatenate([array, array]) for name, array in text.context.items()}
    tokens = np.resize(text.tokens, (2, PROMPT + 2))
    mask = np.ones_like(tokens[:, :PROMPT])
    if MASK in context:
        context[MASK][1, max(1, context[MASK].shape[1] - 2) :] = 0
    elif not model.encoder:
        mask[0, :2] = 0
    first, later = _Recorded(model.first), _Recorded(model.later)
    decoder = Decoder(first, later, model.encoded(context))
    decoder.advance(tokens[:, :PROMPT], mask)
    for step in (PROMPT, PROMPT + 1):
        decoder.advance(tokens[:, step : step + 1])
    return [context], first.feeds, later.feeds


def _values(
    network: Network, model: ir.Model, feeds: Sequence[Arrays], wanted: Collection[ir.Value]
) -> Iterator[State]:
    """The outputs and the wanted values of each step. After the first, a step gets the graph's own cache."""
    route, cache = Route([model], {*wanted, *model.graph.outputs}), dict[str, Array]()
    constants = {value: array_of(value.const_value) for value in wanted if value.const_value is not None}
    for feed in feeds:
        walk = Walk(route, [route.start([{**feed, **cache}])], map)
        (state,) = walk.finish(lambda site: network.weights[site].matrix())
        cache = cache_of({str(value.name): state[value] for value in model.graph.outputs})
        yield constants | state


def _fused(network: Network, model: ir.Model, feeds: Sequence[Arrays]) -> ir.Model:
    changed = model.clone()
    found = list(attention.find(changed.graph))
    wanted = {value for each in found for value in fusing.looked_at(each)}
    before = list(_values(network, changed, feeds, wanted))
    expected = [state[changed.graph.outputs[0]] for state in before]
    fuser = fusing.Fuser(changed.graph, before[0], feeds[0])
    if not sum(map(fuser.fuse, found)) + norms.fuse(changed.graph):
        return model
    try:
        tidy(changed)
        after, result = _values(network, changed, feeds, ()), changed.graph.outputs[0]
        # What the padding on the left gives is of no account.
        worst = max(
            relative_error(one[:, -PROMPT + 2 :], other[result][:, -PROMPT + 2 :])
            for one, other in zip(expected, after, strict=True)
        )
        problem = f"its outputs would be off by {worst:.2g} of their norm" if worst > SAME_OUTPUT else None
    except MemoryError:
        raise
    except Exception as error:  # the runtime's errors share no base
        problem = f"it would not run ({error})"
    if problem:
        log.warning("A graph's attention is left unfused, since %s.", problem)
    return model if problem else changed


def fused(network: Network, model: Generator, example: Text) -> Network:
    for_encoder, first, later = _feeds(model, example)
    return evolve(
        network,
        encoder=network.encoder and _fused(network, network.encoder, for_encoder),
        first=_fused(network, network.first, first if network.later else first + later),
        later=network.later and _fused(network, network.later, later),
    )
