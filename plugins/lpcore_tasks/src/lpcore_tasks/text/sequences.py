"""Makes a model's sequences of texts, a few at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lpcore import InputError
from lpcore_tasks.batching import chunks
from lpcore_tasks.files import logger
from lpcore_tasks.labels import preview
from lpcore_tasks.text.feeding import Feeder, Sample

AT_ONCE = 256


def sequences(
    source: Path | str, rows: Iterable[Sequence[str]], feeder: Feeder, role: str | None = None
) -> Iterator[Sample]:
    """A sample for each row of one text or two, with its prompt, cut to the model's length.

    `role` is `query` or `document` for a text that is embedded as one.
    """
    tokenizer, prompt, length = feeder.tokenizer, feeder.prompt(role), feeder.length(role)
    has_prompts = any(map(feeder.prompt, ("query", "document") if role else (None,)))
    extras = {"prompt_length": np.asarray(tokenizer.prompt_length(prompt))} if has_prompts else {}
    total, cut, blank = 0, 0, list[int]()
    # Each chunk is drawn one ahead, so that the warnings come even if the caller stops at the last sample.
    following = next(chunked := chunks(rows, AT_ONCE), None)
    while chunk := following:
        firsts, *seconds = zip(*chunk, strict=True)
        room = tokenizer.room(length, 1 + len(seconds))
        columns = map(tokenizer.encode, ([prompt + text for text in firsts], *seconds))
        encoded = list(zip(*columns, strict=True))
        cut += sum(sum(map(len, row)) > room for row in encoded)
        blank += [number for number, row in enumerate(encoded, total + 1) if not all(row)][: 9 - len(blank)]
        total += len(encoded)
        if blank and room == length:  # with no special tokens either, the model would get nothing
            raise InputError(f"{source}: the text of sample {blank[0]} is empty. Fill it in or remove it.")
        following = next(chunked, None)
        if cut and not following:
            logger.warning(
                "%s: %d of %d texts are cut to %d tokens (--max-length).", source, cut, total, length
            )
        if blank and not following:
            logger.warning("%s: the text of samples %s is empty.", source, preview(blank))
        yield from (Sample(tokenizer.frame(*tokenizer.cut(row, room)), None, extras) for row in encoded)
