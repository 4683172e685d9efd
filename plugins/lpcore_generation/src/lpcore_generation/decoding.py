"""Feeds a model's graphs, step by step, with the cache."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from lpcore import Array, Arrays, TensorSpec
from lpcore_generation.folders import PAST
from lpcore_generation.rules import Rules

MASK, POSITIONS, SWITCH = "attention_mask", "position_ids", "use_cache_branch"
STATES, ENCODER_MASK = "encoder_hidden_states", "encoder_attention_mask"
KNOWN_INPUTS = (
    *("input_ids", MASK, POSITIONS, "cache_position", SWITCH),
    *(STATES, ENCODER_MASK, "decoder_attention_mask"),
)


class Graph(Protocol):
    @property
    def inputs(self) -> Mapping[str, TensorSpec]: ...

    def run(self, feed: Arrays) -> dict[str, Array]: ...


class Decoder:
    """The state of one batch of texts."""

    def __init__(self, first: Graph, later: Graph, context: Arrays) -> None:
        """`context` is what an encoder hands on."""
        self._graphs, self._context = (first, later), dict(context)
        self._cache: dict[str, Array] = {}
        self._mask: Array | None = None

    def feed_for(self, tokens: Array, mask: Array | None = None) -> dict[str, Array]:
        """The inputs for the next tokens. `mask` marks those that are real."""
        is_later, (rows, length) = self._mask is not None, tokens.shape
        whole = np.ones_like(tokens) if mask is None else mask
        self._mask = whole = whole if self._mask is None else np.hstack([self._mask, whole])
        known = self._context | {
            "input_ids": tokens,
            MASK: whole,
            "decoder_attention_mask": whole,
            POSITIONS: np.maximum(whole.cumsum(1)[:, -length:] - 1, 0),
            "cache_position": np.arange(whole.shape[1] - length, whole.shape[1]),
            SWITCH: np.array([is_later]),
        }
        if is_later:
            specs = self._graphs[1].inputs
            return {name: self._cache[name] if name in self._cache else known[name] for name in specs}
        return {
            name: known[name] if name in known else _empty(spec, rows)
            for name, spec in self._graphs[0].inputs.items()
        }

    def advance(self, tokens: Array, mask: Array | None = None) -> Array:
        """The scores that follow each of the tokens."""
        is_later = self._mask is not None
        outputs = self._graphs[is_later].run(self.feed_for(tokens, mask))
        # Later steps give dummies in place of the encoder's keys and values.
        self._cache |= {n: a for n, a in cache_of(outputs).items() if not (is_later and ".encoder." in n)}
        return outputs["logits"]


def past_of(present: str) -> str:
    """The name of the input that takes this output of the step before."""
    return PAST + present.removeprefix("present")


def cache_of(outputs: Arrays) -> dict[str, Array]:
    """The keys and values among a step's outputs, named as the next step's inputs."""
    return {past_of(name): a for name, a in outputs.items() if name.startswith("present")}


def _empty(spec: TensorSpec, rows: int) -> Array:
    assert spec.shape
    return np.zeros([rows, *(axis if isinstance(axis, int) else 0 for axis in spec.shape[1:])], spec.dtype)


def open_text(decoder: Decoder, rules: Rules, rows: int) -> tuple[list[list[int]], Array]:
    """Starts an encoder's decoder. Returns each row's opening tokens, and the scores for its first own."""
    columns, scores = [], np.empty(0)
    for token in rules.opening:
        if token is None:
            columns.append(np.take(rules.languages, scores[:, rules.languages].argmax(1)))
        else:
            columns.append(np.full(rows, token))
        scores = decoder.advance(columns[-1][:, None])[:, -1]
    return np.stack(columns, 1).tolist(), scores


def read_prompts(decoder: Decoder, prompts: Sequence[Sequence[int]]) -> Array:
    """The scores for each prompt's first new token. Shorter ones are padded on the left, as `generate` wants."""
    tokens, mask = np.zeros((2, len(prompts), max(map(len, prompts))), np.int64)
    for row, prompt in enumerate(prompts):
        tokens[row, -len(prompt) :], mask[row, -len(prompt) :] = prompt, 1
    return decoder.advance(tokens, mask)[:, -1].copy()


def write(
    decoder: Decoder,
    rules: Rules,
    texts: Sequence[list[int]],
    scores: Array,
    steps: int,
    *,
    may_end: bool = True,
) -> Iterator[None]:
    """Appends tokens to the texts until each has ended. It yields after each step."""
    active, ends = list(range(len(texts))), rules.ends if may_end else []
    for step in range(steps):
        for row in active:
            texts[row].append(rules.pick(scores[row], texts[row], step, steps))
        active = [row for row in active if texts[row][-1] not in ends]
        yield
        if not active or step == steps - 1:
            return
        scores = decoder.advance(np.array([text[-1:] for text in texts]))[:, -1]
