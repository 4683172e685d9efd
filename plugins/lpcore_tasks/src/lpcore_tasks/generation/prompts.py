"""Prompts, each with the answer that is expected if there is one."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from attrs import frozen

from lpcore import Batch, Dataset, InputError
from lpcore_tasks.batching import chunks
from lpcore_tasks.files import logger
from lpcore_tasks.generation.chat import Message
from lpcore_tasks.generation.feeding import GenerationFeeder
from lpcore_tasks.options import PromptOptions

USUAL_NEW_TOKENS = 128


@frozen
class Prompt:
    place: str
    """Where it stands in its source."""
    messages: Sequence[Message]
    reference: str | None = None

    @classmethod
    def of_text(cls, place: str, text: str, reference: str | None = None) -> "Prompt":
        return cls(place, [{"role": "user", "content": text}], reference)


def read_prompts(
    source: Path | str,
    prompts: Iterable[Prompt],
    feeder: GenerationFeeder,
    options: PromptOptions,
    *,
    has_references: bool,
) -> Dataset:
    new_tokens = options.max_new_tokens or USUAL_NEW_TOKENS

    def batches() -> Iterator[Batch]:
        longer = 0
        for chunk in chunks(prompts, feeder.batch_size):
            rows = [_tokens(prompt, feeder, options.prompt or "") for prompt in chunk]
            for prompt, row in zip(chunk, rows, strict=True):
                _check_length(prompt.place, len(row), new_tokens, feeder, options.max_length)
            references = [prompt.reference or "" for prompt in chunk] if has_references else []
            longer += sum(len(ids) > new_tokens for ids in feeder.tokenizer.encode(references))
            given = np.array([prompt.messages[-1]["content"] for prompt in chunk])
            yield feeder.batch(
                rows, new_tokens, np.array(references) if references else None, {"given": given}
            )
        if longer:
            told = "%s: %d of the references are longer than the %d tokens of an answer (--max-new-tokens)."
            logger.warning(told, source, longer, new_tokens)

    return Dataset(batches(), "chrf" if has_references else "chrf-agreement", feeder.companions)


def _tokens(prompt: Prompt, feeder: GenerationFeeder, prefix: str) -> list[int]:
    *earlier, last = prompt.messages
    if not last["content"].strip():
        raise InputError(f"{prompt.place}: the prompt is empty. Fill it in or remove it.")
    text, tokenizer = prefix + last["content"], feeder.tokenizer
    if feeder.chat:
        try:
            return tokenizer.encode([feeder.chat.render([*earlier, {**last, "content": text}])])[0]
        except InputError as error:
            raise InputError(f"{prompt.place}: {error}") from error
    if earlier:
        raise InputError(
            f"{prompt.place}: a conversation needs a chat template, and none is in use for this model. Give "
            "each prompt as one text."
        )
    return tokenizer.frame(*tokenizer.encode([text])).ids


def _check_length(place: str, length: int, new: int, feeder: GenerationFeeder, asked: int | None) -> None:
    its, most = f"{place}: the prompt has {length} tokens", feeder.positions
    if not length:
        raise InputError(f"{its}. Check that the tokenizer is the model's own.")
    if feeder.decoder_only and most and length + new > most:
        raise InputError(
            f"{its}, and with {new} new ones that is more than the model's {most}. Shorten it, or lower "
            "--max-new-tokens."
        )
    if (limit := asked or most) and length > limit:
        raise InputError(
            f"{its}, more than the limit of {limit}, and lpcore cuts none. Shorten it, or raise --max-length if "
            "the model takes more."
        )
