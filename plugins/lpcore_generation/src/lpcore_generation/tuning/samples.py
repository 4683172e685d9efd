"""The texts that calibrate a model: its own answers, and running text also as a chat."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from attrs import evolve, frozen

from lpcore import Array, Arrays, Batch, Progress
from lpcore_generation.decoding import ENCODER_MASK, MASK, STATES, Decoder
from lpcore_generation.model import COUNT, Generator, Text

MOST_TOKENS = 20_000
MOST_ENCODER_VALUES = 10**7
MOST_PROBED, PROBED_TOKENS, PROBED_LENGTH = 8, 256, 64
CHAT_EVERY, CHAT_MESSAGE, CHAT_ANSWER = 8, 48, 64


def _chat(batch: Batch) -> Arrays:
    """The start of a passage, as a user's message."""
    parts = (
        batch.extras["chat_before"][0],
        batch.inputs["input_ids"][0, :CHAT_MESSAGE],
        batch.extras["chat_after"][0],
    )
    tokens = np.concatenate(parts)[None]
    return {"input_ids": tokens, MASK: np.ones_like(tokens), COUNT: np.array([CHAT_ANSWER])}


def texts(model: Generator, batches: Sequence[Batch], progress: Progress) -> Iterator[Text]:
    """The calibration texts, as many as the limits on time and memory allow."""
    tokens = values = 0
    for number, batch in enumerate(batches):
        progress("Decoding for calibration", number, len(batches))
        has_chat = "chat_before" in batch.extras and number % CHAT_EVERY == CHAT_EVERY // 2
        for text in (*model.answers(batch.inputs), *(model.answers(_chat(batch)) if has_chat else ())):
            yield text
            tokens += len(text.tokens) + (
                text.context["input_ids"].size if "input_ids" in text.context else 0
            )
            values += sum(array.size for array in text.context.values())
            if tokens > MOST_TOKENS or values > MOST_ENCODER_VALUES:
                return


def packed(found: Iterable[Text]) -> dict[str, Array]:
    """The texts as flat arrays, for a store."""
    parts = ({**text.context} | {"tokens": text.tokens, "start": np.array(text.start)} for text in found)
    return {f"{number} {name}": array for number, part in enumerate(parts) for name, array in part.items()}


def unpacked(arrays: Arrays) -> list[Text]:
    parts: dict[str, dict[str, Array]] = {}
    for key, array in arrays.items():
        number, _, name = key.partition(" ")
        parts.setdefault(number, {})[name] = array
    return [Text(part, part.pop("tokens"), int(part.pop("start"))) for part in parts.values()]


@frozen
class Texts:
    all: Sequence[Text]
    fitted: Sequence[Text]
    probed: Sequence[Text]
    """Each site's damage is measured on these. They fit nothing, where there are enough others."""


def divided(found: Sequence[Text]) -> Texts:
    """Divides the texts between fitting and probing. Probes take the starts of a few texts from all over the data."""
    probed: dict[int, Text] = {}
    for number in np.random.default_rng(0).permutation(len(found))[
        : min(MOST_PROBED, math.ceil(len(found) / 4))
    ]:
        if sum(len(text.tokens) - text.start - 1 for text in probed.values()) < PROBED_TOKENS:
            probed[number] = evolve(
                text := found[number], tokens=text.tokens[: text.start + 1 + PROBED_LENGTH]
            )
    return Texts(
        found,
        [text for number, text in enumerate(found) if number not in probed] or found,
        list(probed.values()),
    )


def feeds(model: Generator, text: Text) -> list[Arrays]:
    """The inputs of any encoder, and of a decoder that reads the whole text, less the encoder's output."""
    context = {STATES: np.empty(0), ENCODER_MASK: text.context.get(MASK, np.empty(0))}
    feed = Decoder(model.first, model.later, context).feed_for(text.tokens[None, :-1])
    return [text.context, feed] if model.encoder else [feed]
