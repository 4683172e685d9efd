"""A user's `function(outputs, labels)` as a metric."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lpcore import Array, InputError, Observation, usercode
from lpcore.data.binding import as_array

MOST_VALUES = 50_000  # of one sample, where all samples must be held in memory


class FunctionMetric:
    """Scores by the user's function. One that returns a score for each sample is called on each batch.

    One that returns a single number is called on all the samples at once, since a mean over batches would
    make an F1 or a correlation depend on the batch size.
    """

    needs_labels = True
    needs_reference = False

    def __init__(self, function: Callable[..., Any] | None = None, higher_is_better: bool = True) -> None:
        if function is None:
            raise InputError("Name the function, as in --metric FILE.py:FUNCTION.")
        self.higher_is_better = higher_is_better
        self._function = function
        self._per_sample: bool | None = None
        self._forms: dict[str | None, tuple[tuple[int, ...], np.dtype[Any]]] = {}

    def _call(self, arrays: dict[str | None, Array]) -> Array:
        """Calls the function. A model's only output is passed as an array, and several as a dict."""
        outputs = {name: array for name, array in arrays.items() if name is not None}
        with usercode.blamed("The metric function"):
            scores = self._function(outputs if len(outputs) > 1 else outputs.popitem()[1], arrays[None])
            return np.asarray(as_array(scores), np.float64)

    def rows(self, observation: Observation) -> Array:
        assert observation.batch.labels is not None
        arrays: dict[str | None, Array] = {None: observation.batch.labels}
        arrays.update(observation.outputs.items())
        if self._per_sample is None:
            self._per_sample = False
            with contextlib.suppress(InputError):  # an AUC, say, may refuse one small batch
                self._per_sample = self._call(arrays).shape[:1] == (observation.batch.size,)
        if self._per_sample:
            return np.asarray(self._call(arrays).reshape(observation.batch.size, -1).mean(axis=1))
        forms = {name: (array.shape[1:], array.dtype) for name, array in arrays.items()}
        self._forms = self._forms or forms
        is_small = sum(math.prod(shape) for shape, _ in forms.values()) <= MOST_VALUES
        if (
            forms != self._forms
            or not is_small
            or any(dtype.kind not in "biuf" for _, dtype in forms.values())
        ):
            raise InputError(
                "A metric function that returns one number needs numeric outputs and labels of one shape, "
                f"with at most {MOST_VALUES:,} values a sample. Return a score for each sample instead."
            )
        return np.hstack([a.reshape(len(a), -1) for a in arrays.values()], dtype=np.float64)

    def value(self, rows: Array) -> float:
        if self._per_sample:
            return float(rows.mean())
        arrays, start = {}, 0
        for name, (shape, dtype) in self._forms.items():
            arrays[name] = rows[:, start : start + math.prod(shape)].reshape(-1, *shape).astype(dtype)
            start += math.prod(shape)
        return float(self._call(arrays).mean())
