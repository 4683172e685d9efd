"""Distances between a model's outputs and the original's."""

import numpy as np

from lpcore import Array
from lpcore.data.raw import HUGE, are_ordinary, mask_limit

# Softening lets the runners-up count, so that a few samples rank models as a large set would.
TEMPERATURE = 2.0
SAME_OUTPUT = 1e-3  # a relative error that reordered float32 sums stay far below
MOST_VALUES = 2**21  # beyond this, as with a language model's logits, evenly spaced rows stand for all


def are_probabilities(scores: Array) -> bool:
    if scores.dtype.kind != "f" or scores.ndim < 2 or scores.shape[-1] < 2 or not scores.size:
        return False
    return bool(scores.min() >= 0 and np.allclose(scores.sum(-1), 1, atol=1e-2))


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def softmax_divergence(reference: Array, scores: Array) -> float:
    """Mean KL divergence between softened distributions over the last axis, from logits or probabilities."""
    step = 1 + reference.size // MOST_VALUES
    reference, scores = (array.reshape(-1, array.shape[-1])[::step] for array in (reference, scores))
    pair = [np.maximum(array.astype(np.float64), -HUGE) for array in (reference, scores)]
    if are_probabilities(reference):
        pair = [np.log(np.maximum(array, 1e-12)) for array in pair]
    log_p, log_q = (_log_softmax(array / TEMPERATURE) for array in pair)
    return float(np.maximum((np.exp(log_p) * (log_p - log_q)).sum(-1).mean(), 0))


def relative_error(reference: Array, tensor: Array) -> float:
    """The norm of the difference over the reference's. Masked values count only by where they are."""
    if reference.shape != tensor.shape or reference.dtype != tensor.dtype:
        return np.inf
    if reference.dtype.kind != "f":  # a near tie may flip a few
        return float(np.mean(reference != tensor)) / 50 if reference.size else 0.0
    ordinary = are_ordinary(reference)
    before, after = (array[ordinary].astype(np.float64) for array in (reference, tensor))
    error = float(np.linalg.norm(after - before) / max(float(np.linalg.norm(before)), 1e-6))
    is_masked_alike = not (np.abs(tensor[~ordinary]) < mask_limit(reference) / 2).any()
    return error if is_masked_alike and np.isfinite(error) else np.inf
