"""Perplexity of a causal language model."""

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore.numerics import softmax_divergence
from lpcore_tasks.labels import IGNORED
from lpcore_tasks.metrics.base import class_labels, misfit, output
from lpcore_tasks.metrics.options import OutputOptions
from lpcore_tasks.specs import SURPRISE

PROBED_POSITIONS = 128  # each has a whole vocabulary of scores, so more would cost as much as the model


@frozen
class Perplexity:
    """A row holds a sequence's summed surprise, in nats, and its number of predicted tokens."""

    options: OutputOptions
    higher_is_better = False
    needs_labels = False
    needs_reference = False

    def rows(self, observation: Observation) -> Array:
        if self._is_told(observation):
            surprise, scored = _surprise(observation.outputs, observation.batch)
            return np.stack([surprise.sum(1), scored.sum(1)], axis=1)
        logits, batch = output(observation.outputs, self.options.output), observation.batch
        tokens = _tokens(batch, logits)
        real = np.ones(tokens.shape, bool) if batch.mask is None else batch.mask
        scored = real[:, :-1] & real[:, 1:] & (tokens[:, 1:] != IGNORED)
        rows = []
        for scores, following, counts in zip(logits[:, :-1], tokens[:, 1:], scored, strict=True):
            shifted = scores[counts].astype(np.float32, copy=False)
            shifted -= shifted.max(-1, keepdims=True)
            own = shifted[np.arange(len(shifted)), following[counts]]
            totals = np.exp(shifted, out=shifted).sum(-1, dtype=np.float64)
            rows.append(((np.log(totals) - own).sum(), len(own)))
        return np.array(rows, np.float64)

    def _is_told(self, observation: Observation) -> bool:
        """Whether the model gives each token's surprise, and no scores."""
        return SURPRISE in observation.outputs and self.options.output in (None, SURPRISE)

    def value(self, rows: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.exp(rows[:, 0].sum() / rows[:, 1].sum()))

    def divergence(self, observation: Observation) -> float:
        if self._is_told(observation):
            before, scored = _surprise(observation.reference, observation.batch)
            after, _ = _surprise(observation.outputs, observation.batch)
            # For small changes, this estimates the KL divergence.
            return float(np.square(after - before).sum() / (2 * max(scored.sum(), 1)))
        sides = [output(side, self.options.output) for side in (observation.reference, observation.outputs)]
        mask = observation.batch.mask
        positions = np.argwhere(np.ones(sides[0].shape[:2], bool) if mask is None else mask)
        probed = tuple(positions[:: -(-len(positions) // PROBED_POSITIONS)].T)
        return softmax_divergence(sides[0][probed], sides[1][probed])


def _surprise(outputs: Arrays, batch: Batch) -> tuple[Array, Array]:
    """The surprise at each token but the first, and where that counts. Elsewhere it is 0."""
    surprise = outputs[SURPRISE]
    if surprise.ndim != 2 or not surprise.shape[1]:
        raise InputError(
            "Perplexity needs running text, and these samples are prompts to answer. Give a text file, or use "
            "--metric chrf or chrf-agreement."
        )
    real = np.ones(surprise.shape, bool) if batch.mask is None else batch.mask
    scored = real[:, :-1] & real[:, 1:]
    return np.where(scored, surprise[:, 1:], 0).astype(np.float64), scored


def _tokens(batch: Batch, logits: Array) -> Array:
    """The labels if there is one for each position, as in `transformers`, or else the input's own tokens."""
    inputs = sorted(batch.inputs.items(), key=lambda item: "input_ids" not in item[0])
    for tokens in (batch.labels, *(array for _, array in inputs[:1])):
        if tokens is not None and logits.ndim == 3 and tokens.shape == logits.shape[:2]:
            if tokens.max() >= logits.shape[2]:
                raise InputError(
                    f"The token {tokens.max()} is beyond the output's {logits.shape[2]} scores. Check that "
                    "the model is a language model, and that --tokenizer is its own."
                )
            return class_labels(tokens, logits.shape[2])
    raise misfit("token ids and the vocabulary's scores at each position", [inputs[0][1], logits])
