"""Looks at models' outputs on a few batches: the original's own, and how far a candidate's are from them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import numpy as np

from lpcore import usercode
from lpcore.contracts.data import Arrays, Batch
from lpcore.contracts.metric import Diverges, Observation
from lpcore.contracts.model import Model, Runs
from lpcore.contracts.space import Progress
from lpcore.data.arrays import as_array
from lpcore.data.binding import forward
from lpcore.errors import InputError

MOST_HELD_BYTES = 2**28

Postprocess: TypeAlias = Callable[[Arrays], Arrays]


def postprocessing(setting: Any) -> Postprocess:
    """The user's `postprocess` as a function of named outputs. It gets a model's only output as an array."""
    if setting is None:
        return dict
    function = usercode.blamed("--postprocess")(usercode.function(setting, "--postprocess"))

    def postprocess(outputs: Arrays) -> Arrays:
        first = next(iter(outputs))
        changed = function(dict(outputs) if len(outputs) > 1 else outputs[first])
        named = changed if isinstance(changed, Mapping) else {first: changed}
        return {name: as_array(array) for name, array in named.items()}

    return postprocess


def check_numbers(outputs: Arrays, batch: Batch) -> None:
    """Refuses an original that answers NaN."""
    for name, array in outputs.items():
        if array.dtype.kind == "f" and np.isnan(batch.unpadded(array)).any():
            raise InputError(
                f"The original model answers NaN in {name}, so no loss can be measured. Check its weights for "
                "NaN, and that the data is scaled as the model expects."
            )


def observed(
    original: Model, batches: Iterable[Batch], postprocess: Postprocess, most: float, progress: Progress
) -> list[Observation]:
    """The original's outputs on the first batches: up to `most` samples, and as many as may stay in memory."""
    seen: list[Observation] = []
    held = samples = 0
    for batch in batches:
        progress("Running the original", len(seen), 0)
        check_numbers(outputs := postprocess(forward(original, batch)), batch)
        seen.append(Observation(batch, outputs, outputs))
        held += sum(array.nbytes for array in (*outputs.values(), *batch.inputs.values()))
        if held > MOST_HELD_BYTES or (samples := samples + batch.size) >= most:
            break
    return seen


class Prober:
    """Measures label-free damage on a few samples: by the metric if it `Diverges`, and else by `fidelity`."""

    def __init__(
        self,
        original: Model,
        batches: Sequence[Batch],
        metric: object,
        fidelity: Any,
        postprocess: Postprocess,
        runs: Runs,
        progress: Progress,
    ) -> None:
        self._batches, self._fidelity, self._runs, self._progress = batches, fidelity, runs, progress
        self._own = metric if isinstance(metric, Diverges) else None
        # A metric's own measure reads what the metric reads. Fidelity sees more in the raw outputs.
        self._postprocess: Postprocess = postprocess if self._own else dict
        self._seen = observed(original, batches, self._postprocess, math.inf, progress)
        if not self._own:
            fidelity.prepare(self._seen)

    def divergence(self, model: Model, *, rough: bool) -> float:
        chosen = self._seen[: math.ceil(len(self._seen) / 3)] if rough else self._seen
        judge, results = self._own.divergence if self._own else self._fidelity.rows, list[Any]()
        with closing(self._runs(model, self._batches, range(len(chosen)))) as runs:
            for seen in chosen:
                self._progress("Probing", len(results), len(chosen))
                results.append(
                    judge(Observation(seen.batch, self._postprocess(next(runs)[1]), seen.reference))
                )
        if self._own:
            return float(np.average(results, weights=[seen.batch.size for seen in chosen]))
        return float(1 - self._fidelity.value(np.concatenate(results)))
