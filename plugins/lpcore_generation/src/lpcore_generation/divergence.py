"""How far one model's scores for the next token are from another's."""

import numpy as np

from lpcore import Array, Arrays

SAMPLED_TOKENS = 256
ROWS = 32  # positions at a time, since each has a whole vocabulary of scores


def log_totals(logits: Array) -> Array:
    """What is taken from each position's scores to give the logarithms of probabilities."""
    totals = np.empty(len(logits))
    for start in range(0, len(logits), ROWS):
        part = logits[start : start + ROWS]
        peaks = part.max(1, keepdims=True)
        shifted = part - peaks
        totals[start : start + ROWS] = peaks[:, 0] + np.log(
            np.exp(shifted, out=shifted).sum(1), dtype=np.float64
        )
    return totals


def sketch(logits: Array, seed: int) -> dict[str, Array]:
    """A few tokens for each position, with weights under which their sums stand for the whole vocabulary's.

    This is priority sampling: likely tokens are always taken, and the rest by chance, so no tail is left out.
    """
    count, rng = min(SAMPLED_TOKENS, logits.shape[1]), np.random.default_rng(seed)
    tokens, logs, weights = [], [], []
    for start in range(0, len(logits), ROWS):
        part = logits[start : start + ROWS]
        part = part - log_totals(part)[:, None].astype(np.float32)
        priorities = part + rng.standard_exponential(part.shape[1], np.float32)
        priorities = np.pad(priorities, [(0, 0), (0, 1)], constant_values=-np.inf)
        order = np.argpartition(-priorities, count, axis=1)[:, : count + 1]
        tokens.append(order[:, :count].astype(np.int32))
        logs.append(np.take_along_axis(part, tokens[-1], 1))
        weights.append(np.exp(np.maximum(logs[-1], np.take_along_axis(priorities, order[:, count:], 1))))
    parts = {"tokens": tokens, "logs": logs, "weights": weights}
    return {name: np.concatenate(part) for name, part in parts.items()} | {"top": logits.argmax(1)}


def compare(logits: Array, original: Arrays) -> dict[str, float]:
    """The mean KL divergence from the original's `sketch`, and the share of positions with its top token."""
    shifts = (
        np.take_along_axis(logits, original["tokens"], 1) - log_totals(logits)[:, None] - original["logs"]
    )
    # Σ p·(e^d − 1) is 0. Adding it makes each term quadratic in d, and the sampled sum far steadier.
    terms = original["weights"] * (np.expm1(shifts) - shifts)
    return {
        "kl": float(terms.sum(1).mean()),
        "same_top_token": float(np.mean(logits.argmax(1) == original["top"])),
    }
