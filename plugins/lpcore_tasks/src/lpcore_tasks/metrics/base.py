"""What the metrics share."""

from collections.abc import Iterable

import numpy as np

from lpcore import Array, Arrays, InputError, Observation
from lpcore.numerics import softmax_divergence
from lpcore_tasks.labels import IGNORED


class AgainstLabels:
    higher_is_better = True
    needs_labels = True
    needs_reference = False


def output(outputs: Arrays, name: str | None) -> Array:
    if name is not None and name not in outputs:
        raise InputError(f"The model has no output {name!r}. Choose from: {', '.join(outputs)}.")
    return outputs[name or next(iter(outputs))]


def numeric_labels(observation: Observation) -> Array:
    labels = observation.batch.labels
    if labels is None or labels.dtype.kind not in "iubf":
        raise InputError("This metric needs labels that are numbers. Add them, or choose another --metric.")
    return labels


def class_labels(labels: Array, classes: int, ignored: int = IGNORED) -> Array:
    """The labels as integers, once each is known to be one of the model's classes or the ignored one."""
    wrong = ((labels % 1 != 0) | (labels < 0) | (labels >= classes)) & (labels != ignored)
    if wrong.any():
        raise InputError(
            f"The label {labels[wrong][0]} is out of range: the model has classes 0 to {classes - 1}. "
            "If the labels are off by a constant, set --label-shift."
        )
    return labels.astype(np.int64)


def usual_threshold(scores: Array) -> float:
    """Where a single score means yes: 0.5 if all are probabilities, and 0 for logits."""
    return 0.5 if ((scores >= 0) & (scores <= 1)).all() else 0.0


def misfit(needs: str, arrays: Iterable[Array]) -> InputError:
    shapes = " and ".join(str(list(array.shape)) for array in arrays)
    return InputError(
        f"This metric needs {needs}, but got the shapes {shapes}. Choose another --metric or output, or "
        "reshape the outputs with --postprocess."
    )


def score_divergence(observation: Observation, name: str | None) -> float:
    """The divergence between the original's class distributions and this model's, leaving out padding."""
    sides = (output(side, name) for side in (observation.reference, observation.outputs))
    return softmax_divergence(*map(observation.batch.unpadded, sides))
