"""Running text, as windows of one length whose tokens a decoder predicts."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lpcore import Batch, Dataset, InputError
from lpcore_tasks.batching import chunks
from lpcore_tasks.files import logger
from lpcore_tasks.generation.feeding import GenerationFeeder
from lpcore_tasks.options import PromptOptions

USUAL_LENGTH = 256
PIECE = 2**15  # characters; a tokenizer needs over a hundred bytes for each that it is given at once
_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")


def read_running_text(
    source: Path | str, text: str, feeder: GenerationFeeder, options: PromptOptions
) -> Dataset:
    if not feeder.decoder_only:
        raise InputError(
            f"{source}: running text and perplexity are for decoder-only models. Give this one prompts."
        )
    tokenizer, most = feeder.tokenizer, feeder.positions
    length = options.max_length or min(USUAL_LENGTH, most or USUAL_LENGTH)
    if most and length > most:
        raise InputError(f"The model takes {most} tokens at most. Lower --max-length.")
    room = tokenizer.room(length, 1)
    tokens = np.concatenate([np.asarray(tokenizer.encode([piece])[0], np.int32) for piece in _pieces(text)])
    if not (count := len(tokens) // room):
        raise InputError(
            f"{source} has {len(tokens)} tokens, too few for one window of {length}. Give more text, or lower "
            "--max-length. For a prompt on each line, --set text.unit=line."
        )
    taken = min(count, options.windows)
    if taken < count:
        told = "%s: %d of its %d windows of %d tokens are read, evenly spaced. --windows changes that."
        logger.info(told, source, taken, count, length)
    windows = tokens[: count * room].reshape(count, room)[np.arange(taken) * count // taken]
    around = tokenizer.encode(feeder.chat.around()) if feeder.chat else []
    chat = dict(zip(("chat_before", "chat_after"), around, strict=False))

    def batches() -> Iterator[Batch]:
        for chunk in chunks(windows, feeder.batch_size):
            extras = {name: np.tile(np.asarray(ids, np.int64), (len(chunk), 1)) for name, ids in chat.items()}
            yield feeder.batch([tokenizer.frame(window.tolist()).ids for window in chunk], 0, None, extras)

    return Dataset(batches(), "perplexity", feeder.companions)


def _pieces(text: str) -> Iterator[str]:
    """The text, cut between words, where no token reaches across."""
    start = 0
    while found := _BETWEEN_WORDS.search(text, start + PIECE):
        yield text[start : found.start()]
        start = found.start()
    yield text[start:]
