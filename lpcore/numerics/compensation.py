"""Error-compensated rounding: each input's rounding error is made up for by the inputs not yet rounded.

With the inputs' second moments factored as H = U·D·Uᵀ, U unit upper triangular, column k becomes

    q[k] = round(w[k] + Σ_{j<k} (w[j] − q[j]) · U[j, k])

which greedily minimises the layer's output error. It is the idea of GPTQ, in a form that needs one Cholesky
factorization and no inverse.
"""

import numpy as np

from lpcore import Array
from lpcore.numerics.moments import from_blocks, to_blocks
from lpcore.numerics.quantize import Grid

DAMPING = 0.01
SHRINKAGE = 0.5
PANEL = 48  # columns rounded one by one, between updates by a single matrix product


def _feedback(moments: Array, rows: int) -> Array:
    """Uᵀ for each block."""
    size = moments.shape[-1]
    variances = np.maximum(moments.diagonal(0, 1, 2), 0).astype(np.float64)
    damped = moments[:, ::-1, ::-1].astype(np.float64)
    # Correlations seen in few rows are mostly chance, so they are shrunk the more, the fewer the rows.
    floor = np.maximum(variances.mean(axis=1, keepdims=True), 1e-30)
    damped[:, range(size), range(size)] += (DAMPING * floor + variances * size / rows * SHRINKAGE)[:, ::-1]
    try:
        upper = np.linalg.cholesky(damped)[:, ::-1, ::-1]
    except np.linalg.LinAlgError:  # inputs so nearly constant that rounding hid their variance
        return np.zeros_like(moments)
    return np.ascontiguousarray((upper / upper.diagonal(0, 1, 2)[:, None]).swapaxes(1, 2), np.float32)


def round_compensated(weights: Array, grid: Grid, moments: Array, rows: int) -> Array:
    """Integers for [groups, outputs, inputs] weights, given `Moments.matrix` over so many `rows`."""
    groups, _, inputs = weights.shape
    feedback = _feedback(moments, rows)

    def columns(array: Array) -> Array:
        """[blocks, block, outputs], so that each step works on contiguous memory."""
        if array.shape[-1] == 1 < inputs:  # the same for every input, so it need not be copied out
            array = np.broadcast_to(array, (*weights.shape[:2], 1)).repeat(len(feedback) // groups, axis=0)
            return np.broadcast_to(array.swapaxes(1, 2), (*feedback.shape[:2], weights.shape[1]))
        return np.ascontiguousarray(
            to_blocks(np.broadcast_to(array, weights.shape), len(feedback) // groups).swapaxes(1, 2),
            np.float32,
        )

    values, scale, zero_point = map(columns, (weights, grid.scale, grid.zero_point))
    if grid.scale.shape[-1] > 1:
        scale = np.where(scale > 0, scale, np.float32(1))  # the filling of the last block
    integers, errors = np.empty_like(values), np.empty_like(values)
    for start in range(0, values.shape[1], PANEL):
        panel = slice(start, start + PANEL)
        targets = values[:, panel] + feedback[:, panel, :start] @ errors[:, :start]
        for k in range(start, start + targets.shape[1]):
            target = targets[:, k - start] + (feedback[:, k, None, start:k] @ errors[:, start:k])[:, 0]
            step = np.rint(target / scale[:, k]) + zero_point[:, k]
            np.minimum(np.maximum(step, grid.low, out=step), grid.high, out=integers[:, k])
            errors[:, k] = values[:, k] - (integers[:, k] - zero_point[:, k]) * scale[:, k]
    return from_blocks(integers.swapaxes(1, 2), groups, inputs)
