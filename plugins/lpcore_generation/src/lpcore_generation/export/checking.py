"""Holds an export to what transformers' own `generate` does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays, Conversion, InputError, Runtime
from lpcore.numerics import SAME_OUTPUT, relative_error
from lpcore_generation.engines import OnnxRuntime
from lpcore_generation.model import Generator, Text
from lpcore_generation.options import Options


@frozen
class Answer:
    inputs: Arrays
    tokens: list[int]
    """The new ones."""
    logits: Array
    """Before each of those."""


def conversion(path: Path, answers: Sequence[Answer], runtime: Runtime, options: Options) -> Conversion:
    exported = Generator(path, OnnxRuntime, runtime, options)
    worst = max(_error(exported, answer) for answer in answers)
    shapes = tuple(str(list(next(iter(answer.inputs.values())).shape)) for answer in answers)
    return Conversion(path, "torch.export, with the cache", {"logits": worst}, shapes)


def _error(exported: Generator, expected: Answer) -> float:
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
