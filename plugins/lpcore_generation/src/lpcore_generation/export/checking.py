"""Holds an export to what transformers' own `generate` does."""

from typing import Any

import numpy as np
import torch
from attrs import frozen

from lpcore import Array, Arrays, InputError
from lpcore.numerics import SAME_OUTPUT, relative_error
from lpcore_generation.decoding import MASK
from lpcore_generation.model import COUNT, Generator, Text

NEW_TOKENS = 12
PROMPT_OF_RUNNING_TEXT = 24


@frozen
class Answer:
    inputs: Arrays
    tokens: list[int]
    """The new ones."""
    logits: Array
    """Before each of those."""


def answer(module: Any, batch: Arrays) -> Answer:
    inputs = {name: array[:1] for name, array in batch.items() if name != COUNT}
    if "input_ids" in inputs:
        end = None if batch[COUNT].max() else PROMPT_OF_RUNNING_TEXT
        inputs = {name: array[:, inputs[MASK][0] > 0][:, :end] for name, array in inputs.items()}
    wishes = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True, "output_logits": True}
    with torch.no_grad():
        found = module.generate(
            **{n: torch.tensor(a) for n, a in inputs.items()}, max_new_tokens=NEW_TOKENS, **wishes
        )
    logits = torch.stack([step.reshape(-1) for step in found["logits"]]).numpy()
    return Answer(
        inputs | {COUNT: np.array([NEW_TOKENS])}, found["sequences"][0, -len(logits) :].tolist(), logits
    )


def error(exported: Generator, expected: Answer) -> float:
    """The relative error of the scores in one pass. Raises `InputError` if they differ, or the decoded tokens do."""
    (own,) = exported.answers(expected.inputs)
    prompt, tokens = own.tokens[: own.start + 1], own.tokens[own.start + 1 :].tolist()
    logits = exported.logits(Text(own.context, np.concatenate([prompt, expected.tokens]), own.start))
    if (found := relative_error(expected.logits, logits)) > SAME_OUTPUT:
        raise InputError(
            f"The export does not match the model: its scores are off by {found:.2g} of their norm."
        )
    pairs = zip(tokens, expected.tokens, logits, strict=False)
    gap = next((abs(scores[one] - scores[other]) for one, other, scores in pairs if one != other), None)
    if tokens != expected.tokens and (gap is None or gap > SAME_OUTPUT):  # a tie may go either way
        raise InputError(
            f"The export decodes the tokens {tokens}, where transformers decodes {expected.tokens}."
        )
    return found
