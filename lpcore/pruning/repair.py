"""Repairs that need no training: a least-squares refit of the layers that lose inputs, and new batch norms."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lpcore import Array, Arrays, Batch, SpaceRequest
from lpcore.pruning.layers import Layer, Norm
from lpcore.pruning.shim import Network
from lpcore.pruning.surgery import Removal

WIDEST = 4096  # inputs; beyond this the matrices are too large, and the rows too few
ROWS_PER_INPUT, FEWEST_ROWS = 6, 6000
DAMPING, SHRINKAGE = 1e-3, 0.1
GATHERED = 32  # samples in a batch, so that its statistics mean something
TINY_VARIANCE = 1e-10


def gathered(batches: Sequence[Batch], fixed: bool) -> Iterator[Arrays]:
    """Neighbouring batches of one shape, joined unless the model's batch size is `fixed`."""
    for _, alike in itertools.groupby(batches, lambda b: [array.shape[1:] for array in b.inputs.values()]):
        run = list(alike)
        parts = len(run) if fixed else min(len(run), max(1, sum(batch.size for batch in run) // GATHERED))
        for numbers in np.array_split(np.arange(len(run)), parts):
            first = run[numbers[0]].inputs
            yield {
                n: np.concatenate([run[i].inputs[n] for i in numbers]) if a.ndim else a
                for n, a in first.items()
            }


def precisions(network: Network, layers: Sequence[Layer], request: SpaceRequest) -> dict[str, Array]:
    """For each layer, the inverse of its input channels' second moments."""
    tensors, rng = network.tensors(), np.random.default_rng(request.seed)
    widths = {
        layer.name: tensors[layer.weight].shape[layer.input_axis] for layer in layers if layer.observable
    }
    rows: dict[str, list[Array]] = {name: [] for name, width in widths.items() if 1 < width <= WIDEST}
    for number, batch in enumerate(request.calibration):
        request.progress("Calibrating", number, len(request.calibration))
        for name, seen in network.observe(batch.inputs, list(rows)).items():
            seen = batch.unpadded(seen)
            count = math.prod(seen.shape[:-1])
            quota = math.ceil(max(FEWEST_ROWS, ROWS_PER_INPUT * widths[name]) / len(request.calibration))
            picks = np.unravel_index(
                rng.choice(count, min(count, quota), replace=False), seen.shape[:-1] or (1,)
            )
            rows[name].append(np.atleast_2d(seen)[picks])
    found = {}
    for number, name in enumerate(list(rows)):
        request.progress("Fitting", number, len(rows) + number)
        if (
            (parts := rows.pop(name))
            and np.isfinite(stacked := np.concatenate(parts)).all()
            and stacked.any()
        ):
            moments = (stacked.T @ stacked).astype(np.float64) / len(stacked)
            # Correlations seen in few rows are mostly chance, so they are shrunk the more, the fewer the rows.
            shrunk = stacked.var(axis=0) * SHRINKAGE * len(moments) / len(stacked)
            moments += np.diag(shrunk + DAMPING * np.trace(moments) / len(moments))
            found[name] = np.linalg.inv(moments).astype(np.float32)
    return found


def refitted(
    tensors: Arrays, layers: Sequence[Layer], inverses: Arrays, removal: Removal
) -> dict[str, Array]:
    """The tensors after the refit: each lost input is predicted from those that stay, and its weights move onto them.

    With P the inverse moments, the least-squares prediction of the lost channels R is −P[R,R]⁻¹·P[R,:]·x.
    """
    refit = dict(tensors)
    for layer in layers:
        lost = removal.indices.get((layer.weight, layer.input_axis))
        if lost is not None and layer.name in inverses:
            inverse = inverses[layer.name][lost].astype(np.float64)
            mix = np.linalg.solve(inverse[:, lost], inverse).astype(np.float32)
            weight = np.moveaxis(tensors[layer.weight], layer.input_axis, -1)
            moved = (weight[..., lost].reshape(-1, len(lost)) @ mix).reshape(weight.shape)
            refit[layer.weight] = np.ascontiguousarray(np.moveaxis(weight - moved, -1, layer.input_axis))
    return refit


def statistics(network: Network, norms: Sequence[Norm], request: SpaceRequest) -> dict[str, Array]:
    """The mean and variance that each batch norm sees over the calibration data."""
    specs = request.source.inputs if request.source else ()
    fixed = any(spec.shape and isinstance(spec.shape[0], int) for spec in specs)
    seen, weights = [], []
    for number, inputs in enumerate(gathered(request.calibration, fixed)):
        request.progress("Measuring batch norms", number, 0)
        seen.append(network.batch_statistics(inputs))
        weights.append(Batch(inputs).size)
    found = {}
    for norm in (norm for norm in norms if all(norm.mean in batch for batch in seen)):
        means, spreads = (np.array([batch[name] for batch in seen]) for name in (norm.mean, norm.variance))
        found[norm.mean] = np.average(means, 0, weights).astype(np.float32)
        found[norm.variance] = np.average(spreads + (means - found[norm.mean]) ** 2, 0, weights).astype(
            np.float32
        )
    return found


def renormalized(
    tensors: Arrays, norms: Sequence[Norm], before: Arrays, after: Arrays
) -> Mapping[str, Array]:
    """Moves the running statistics by as much as pruning moved those of the calibration data.

    Taking the new ones as they are would add that small sample's own error to every layer.
    """
    moved = dict(tensors)
    for norm in (norm for norm in norms if norm.mean in before and norm.mean in after):
        ratio = (after[norm.variance] + TINY_VARIANCE) / (before[norm.variance] + TINY_VARIANCE)
        moved[norm.mean] = after[norm.mean] - (before[norm.mean] - tensors[norm.mean]) * np.sqrt(ratio)
        moved[norm.variance] = tensors[norm.variance] * ratio
    return moved
