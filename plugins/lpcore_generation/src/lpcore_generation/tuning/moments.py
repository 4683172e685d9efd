"""The second moments of a layer's input rows."""

from collections.abc import Callable

import numpy as np
from attrs import frozen

from lpcore import Array
from lpcore_generation.graphs.walking import Map

LONGEST_ROW = 4  # times the median
ROWS_AT_ONCE = 2048


@frozen(eq=False)
class Moments:
    products: Array
    """[inputs, inputs]: the mean of each row's outer product with itself."""
    count: int
    peaks: Array
    """Each input's largest magnitude."""


def weighting(rows: Array) -> Array:
    """A factor for each row. A few tokens, such as a text's first, are so large that they would hide all others."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    longest = LONGEST_ROW * np.median(lengths) or np.inf
    factors: Array = np.minimum(1, longest / np.maximum(lengths, 1e-30), dtype=np.float32)[:, None]
    return factors


def mean_over(count: int, total_of: Callable[[slice], Array], each: Map) -> Array:
    """The mean over so many rows, from totals that are added in an order which does not depend on the threads."""
    parts = [slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE)]
    return np.asarray(sum(each(total_of, parts)) / count)


def moments_of(rows: Array, each: Map) -> Moments:
    factors = weighting(rows)

    def products(part: slice) -> Array:
        weighted = rows[part] * factors[part]
        return np.asarray(weighted.T @ weighted)

    return Moments(mean_over(len(rows), products, each), len(rows), np.maximum(rows.max(0), -rows.min(0)))
