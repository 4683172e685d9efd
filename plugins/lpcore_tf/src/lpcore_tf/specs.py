"""Inputs and outputs, as both TensorFlow and LiteRT have them."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from lpcore import InputError, TensorSpec

DEFAULT_SIGNATURE = "serving_default"


def spec(name: str, dtype: Any, shape: Iterable[int | None] | None) -> TensorSpec:
    """An input's or output's spec.

    An axis of None or -1 is dynamic, and is named after its place, so that inputs vary together.
    """

    def axis(place: int, length: int | None) -> int | str:
        return int(length) if length is not None and length >= 0 else f"axis{place}" if place else "batch"

    kind = np.dtype(dtype)
    axes = None if shape is None else tuple(axis(*pair) for pair in enumerate(shape))
    return TensorSpec(name, "str" if kind.kind in "OSU" else kind.name, axes)


def chosen_signature(keys: Collection[str], asked: str | None) -> str:
    if asked is None and len(keys) == 1:
        return next(iter(keys))
    if (key := asked or DEFAULT_SIGNATURE) in keys:
        return key
    problem = f"has no signature {asked!r}" if asked else "has several signatures"
    raise InputError(f"The model {problem}. Give --signature as one of: {', '.join(sorted(keys))}.")
