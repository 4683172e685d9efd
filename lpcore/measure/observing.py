"""Looks at models' outputs on a few batches: the original's own, and how far a candidate's are from them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from attrs import evolve, frozen

from lpcore import usercode
from lpcore.contracts import Arrays, Batch, Diverges, Follows, Model, Observation, Progress, Runs
from lpcore.data.binding import as_array
from lpcore.errors import InputError

MOST_HELD_BYTES = 2**28


def postprocessing(setting: Any) -> Callable[[Arrays], Arrays]:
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


@frozen
class Observer:
    """Runs models, and post-processes their outputs."""

    postprocess: Callable[[Arrays], Arrays]
    runs: Runs
    progress: Progress

    def of_original(self, model: Model, data: Sequence[Batch], most: float = math.inf) -> list[Observation]:
        """The original's outputs on the first batches: up to `most` samples, and as many as may stay in memory."""
        seen: list[Observation] = []
        held = samples = 0
        self.progress("Running the original", 0, 0)
        with closing(self.runs(model, data, range(int(min(len(data), most))))) as answers:
            for batch, own in answers:
                check_numbers(outputs := self.postprocess(own), batch)
                seen.append(Observation(batch, outputs, outputs))
                held += sum(array.nbytes for array in (*outputs.values(), *batch.inputs.values()))
                if held > MOST_HELD_BYTES or (samples := samples + batch.size) >= most:
                    break
                self.progress("Running the original", len(seen), 0)
        return seen

    def beside(self, seen: Sequence[Observation], model: Model, task: str) -> Iterator[Observation]:
        """A candidate's outputs on batches for which the original's are known."""
        with closing(self.runs(model, [each.batch for each in seen], range(len(seen)))) as outputs:
            for number, (each, (_, own)) in enumerate(zip(seen, outputs, strict=True)):
                self.progress(task, number, len(seen))
                yield Observation(each.batch, self.postprocess(own), each.reference)


class Prober:
    """Measures label-free damage on a few samples: by the metric if it `Diverges`, and else by `fidelity`."""

    def __init__(
        self, start: Model, data: Sequence[Batch], metric: Any, fidelity: Any, observer: Observer
    ) -> None:
        self._own, self._fidelity = metric if isinstance(metric, Diverges) else None, fidelity
        # A metric's own measure reads what the metric reads. Fidelity sees more in the raw outputs.
        self._observer = observer if self._own else evolve(observer, postprocess=dict)
        self._seen = self._observer.of_original(start, data)
        if not self._own:
            fidelity.prepare(self._seen)

    def divergence(self, model: Model, *, rough: bool) -> float:
        chosen = self._seen[: math.ceil(len(self._seen) / 3)] if rough else self._seen
        found = self._observer.beside(chosen, model, "Probing")
        if self._own:
            sizes = [each.batch.size for each in chosen]
            return float(np.average(list(map(self._own.divergence, found)), weights=sizes))
        return float(1 - self._fidelity.value(np.concatenate(list(map(self._fidelity.rows, found)))))


class Leader:
    """Probes a model that `Follows`, by leading it along the original's steps."""

    def __init__(self, start: Follows, data: Sequence[Batch], progress: Progress) -> None:
        self._progress, self._trails = progress, []
        for number, batch in enumerate(data):
            progress("Running the original", number, len(data))
            self._trails.append((batch.inputs, start.trail(batch.inputs)))

    def figures(self, model: Model, *, rough: bool = False) -> dict[str, float]:
        assert isinstance(model, Follows)
        chosen, found = self._trails[: math.ceil(len(self._trails) / 3) if rough else None], []
        for number, (inputs, trail) in enumerate(chosen):
            self._progress("Probing", number, len(chosen))
            found.append(model.follow(inputs, trail))
        return {name: float(np.mean([each[name] for each in found])) for name in found[0]}

    def divergence(self, model: Model, *, rough: bool) -> float:
        return next(iter(self.figures(model, rough=rough).values()))
