"""Measures how far each site alone moves the model's scores, in each format."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from lpcore import Array, Progress
from lpcore_generation import formats
from lpcore_generation.formats import Rounded
from lpcore_generation.graphs.network import Network
from lpcore_generation.graphs.walking import Use, Walk

SMALL = 1e-30


def _divergence(probabilities: Array, before: Array, after: Array) -> float:
    """The summed KL divergence, in a form that float32 can hold for slight shifts."""
    shifts = after - before
    shifts -= np.einsum("ij,ij->i", probabilities, shifts)[:, None]
    return float(
        np.log1p(
            np.einsum("ij,ij->i", probabilities, np.expm1(np.minimum(shifts, 60, out=shifts), out=shifts))
        ).sum()
    )


def _noise(use: Use, given: Sequence[Array], weights: Array, rounded: Rounded) -> float:
    """The typical squared error of a row of the site's output, with its input as the kernel reads it."""
    values = rounded.values()
    if use.is_lookup:
        errors = [values[tokens] - weights[tokens] for tokens in given]
    else:
        errors = [rounded.as_read(rows) @ values.T - rows @ weights.T for rows in given]
    # The mean of the roots, since the few largest rows would be all of a plain mean.
    return float(np.concatenate([np.linalg.norm(error, axis=-1).ravel() for error in errors]).mean()) ** 2


def measured(
    network: Network,
    walk: Walk,
    starts: Sequence[int],
    options: Mapping[str, Sequence[str]],
    rounded: Callable[[str, str], Rounded],
    progress: Progress,
) -> Iterator[tuple[str, dict[str, float]]]:
    """Each site's KL divergence under each of its options. The walk leaves the logits, which count from `starts` on.

    One option is run to the end of the model. The others follow from how their noise stands to that one's.
    """
    output = network.first.graph.outputs[0]

    def logits(changed: Mapping[str, Array]) -> list[Array]:
        states = walk.fork().finish(
            lambda site: changed[site] if site in changed else network.weights[site].matrix()
        )
        return [state[output][0, start:] for state, start in zip(states, starts, strict=True)]

    before = logits({})
    probabilities = [np.exp(scores - scores.max(1, keepdims=True)) for scores in before]
    probabilities = [each / each.sum(1, keepdims=True) for each in probabilities]
    products, found = network.products(), dict[str, float]()
    while use := walk.next_use():
        weights = network.weights[use.site].matrix()
        if own := options.get(use.site):
            progress("Measuring each layer's damage", len(found), len(options))
            probed = formats.INT4 if formats.INT4 in own else own[-1]
            if use.site not in found:
                after = logits({use.site: rounded(use.site, probed).values()})
                found[use.site] = sum(map(_divergence, probabilities, before, after)) / sum(map(len, before))
            if use.is_lookup == (use.site not in products):  # a table that is also the head is judged as that
                given = [use.given(state) for state in walk.states]
                noises = {option: _noise(use, given, weights, rounded(use.site, option)) for option in own}
                yield (
                    use.site,
                    {
                        option: max(found[use.site], 0) * noises[option] / (noises[probed] + SMALL)
                        for option in own
                    },
                )
        walk.take(use, weights)
