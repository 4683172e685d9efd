"""Walks the calibration texts through a network, and takes the moments of each weight's input where they reach it."""

from collections.abc import Iterator

import numpy as np

from lpcore import Array
from lpcore_generation.graphs.network import Network
from lpcore_generation.graphs.walking import Use, Walk
from lpcore_generation.tuning.moments import Moments, moments_of


def _rows(walk: Walk, use: Use) -> Array:
    arrays = [use.given(state) for state in walk.states]
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays])


def float_moments(network: Network, walk: Walk) -> Iterator[tuple[str, Moments]]:
    """The moments of the input of each site that multiplies, in the float model."""
    left, given, moments, each = network.products(), None, None, walk.each
    while left and (use := walk.next_use()):
        if not use.is_lookup and use.site in left:
            if use.inputs != given or moments is None:
                given, moments = use.inputs, moments_of(_rows(walk, use), each)
            left.remove(use.site)
            yield use.site, moments
        if left:
            walk.take(use, network.weights[use.site].matrix())
