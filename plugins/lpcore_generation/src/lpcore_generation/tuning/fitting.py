"""Walks the calibration texts through a network, and rounds each weight where they reach it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import onnx_ir as ir

from lpcore import Array, Progress
from lpcore_generation.formats import Rounded
from lpcore_generation.graphs.network import Network
from lpcore_generation.graphs.walking import Use, Walk
from lpcore_generation.tuning.moments import Moments, mean_over, moments_of, weighting

Round = Callable[[str, Array, Moments], Rounded]
DAMPING = 0.01


def rows_of(walk: Walk, value_of: Callable[[Any], Array]) -> Array:
    arrays = [value_of(state) for state in walk.states]
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])


def float_moments(network: Network, walk: Walk) -> Iterator[tuple[str, Moments]]:
    """Of the input of each site that multiplies, in the float model."""
    left, given, moments, each = network.products(), None, None, walk.each
    while left and (use := walk.next_use()):
        if not use.is_lookup and use.site in left:
            if use.inputs != given or moments is None:
                given, moments = use.inputs, moments_of(rows_of(walk, use.given), each)
            left.remove(use.site)
            yield use.site, moments
        if left:
            walk.take(use, network.weights[use.site].matrix())


def _residual(use: Use, walk: Walk) -> ir.Value | None:
    """What the product is added to, past any bias, if that is computed already."""
    value = use.outputs[0]
    while len(readers := value.consumers()) == 1 and readers[0].op_type in ("Add", "Reshape"):
        (other,), value = (each for each in readers[0].inputs if each is not value), readers[0].outputs[0]
        if readers[0].op_type == "Add" and other and not other.is_initializer():
            return other if other in walk.states[0] else None
    return None


def chained(
    network: Network,
    exact: Walk,
    fixed: Mapping[str, Rounded],
    sites: Sequence[str],
    round_: Round,
    progress: Progress,
) -> Iterator[tuple[str, Rounded]]:
    """Fits each of the `sites` to give the float model's values, from what the rounded layers before it give.

    With X the float input, X̃ the one that it gets, and R and R̃ what its product is then added to, its weights move to

        W + (W·(X − X̃)ᵀ + (R − R̃)ᵀ)·X̃·(X̃ᵀ·X̃ + ridge)⁻¹

    before they are rounded. So it makes up for the errors before it, as far as a linear layer can.
    """
    real, left, done, each = exact.fork(), list(sites), dict(fixed), exact.each
    given, moments, inverse, drift = None, None, np.empty(0), np.empty(0)
    while left and (use := exact.next_use()) and real.next_use():
        weights = network.weights[use.site].matrix()
        if use.site in left:
            progress("Fitting layers", len(sites) - len(left), len(sites))
            rows = rows_of(real, use.given)
            if use.inputs != given or moments is None:
                given, moments = use.inputs, moments_of(rows, each)
                inverse, drift = _inverse(moments), _against(rows, exact, real, use.given, each)
            wanted = weights @ drift
            residual = _residual(use, real)
            if residual and all(
                state[residual].size * rows.shape[1] == use.given(state).size * len(weights)
                for state in real.states
            ):
                wanted += _against(rows, exact, real, itemgetter(residual), each)
            del rows
            done[use.site] = round_(use.site, weights + wanted @ inverse, moments)
            left.remove(use.site)
            yield use.site, done[use.site]
        if left:
            exact.take(use, weights)
            real.take(use, done[use.site].values() if use.site in done else weights)


def _against(rows: Array, exact: Walk, real: Walk, value_of: Callable[[Any], Array], each: Any) -> Array:
    """The mean outer product of a value's error with the rows."""
    errors, factors = rows_of(exact, value_of), weighting(rows) ** 2
    ends = np.cumsum([value_of(state).size // errors.shape[1] for state in real.states])
    for part, state in zip(np.split(errors, ends[:-1]), real.states, strict=True):
        part -= value_of(state).reshape(part.shape)
    return mean_over(len(rows), lambda part: (errors[part] * factors[part]).T @ rows[part], each)


def _inverse(moments: Moments) -> Array:
    energies = moments.products.diagonal()
    ridge = DAMPING * energies.mean() + energies * len(energies) / moments.count + 1e-30
    return np.linalg.inv(moments.products.astype(np.float64) + np.diag(ridge)).astype(np.float32)
