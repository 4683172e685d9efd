"""Gathers a detector's outputs into one table for each image: a row for each box, with the box first."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays, InputError, Observation

FLAT_COLUMNS = 7


@frozen
class Source:
    """Which outputs hold the table, and how."""

    form: Literal["table", "pair", "named", "flat"]
    """One output; boxes and class scores; boxes, scores and labels by name; or one list for the whole batch."""
    outputs: tuple[str, ...]
    transposed: bool = False
    """Whether the table, or a pair's scores, have a column for each box."""

    def own(self, outputs: Arrays, sample: int) -> Arrays:
        """One image's part of every output."""
        if self.form == "flat":
            rows = outputs[self.outputs[0]]
            return {self.outputs[0]: rows[rows[:, 0] == sample]}
        # torchvision's detectors take one image, and leave out the axis of samples.
        if outputs[self.outputs[0]].ndim == 2:
            return outputs
        return {name: array[sample] for name, array in outputs.items() if array.ndim and len(array) > sample}

    def check_batches(self, observations: Sequence[Observation]) -> None:
        """Refuses lists without an axis of samples that were joined from several runs of the model."""
        lists = [each.outputs[self.outputs[0]] for each in observations]
        if lists[0].ndim > 2 or all(each.batch.size == 1 for each in observations):
            return
        places = [rows[:, 0] for rows in lists]  # each run counts its images from 0
        if self.form != "flat" or any((np.diff(p) < 0).any() for p in places) or not any(map(np.any, places)):
            raise InputError(
                "The model's list of detections does not tell which image of a batch each belongs to. Set "
                "--batch-size to the size that the model was exported for, which is usually 1."
            )

    def table(self, own: Arrays) -> Array:
        first, *others = (own[name] for name in self.outputs)
        if self.form == "table":
            return first.T if self.transposed else first
        if self.form == "flat":
            return first[:, 1:]
        boxes = first.reshape(-1, 4) if first.shape[-1] == 4 else first.T
        if self.form == "pair":
            return np.hstack([boxes, others[0].T if self.transposed else others[0]])
        if "detection_boxes" in self.outputs[0]:  # TensorFlow's order is y, x
            boxes = boxes[:, [1, 0, 3, 2]]
        classes = others[1].ravel() if others[1:] else np.zeros(len(boxes))
        counts = (int(array.flat[0]) for name, array in own.items() if "num" in name and array.size == 1)
        return np.column_stack([boxes, others[0].ravel(), classes])[: next(counts, None)]


def named(outputs: Arrays, *words: str) -> str | None:
    """The shortest name that holds a word: `detection_boxes`, not `raw_detection_boxes`."""
    return min((name for name in outputs if any(w in name.lower() for w in words)), key=len, default=None)


def sources(outputs: Arrays, samples: int) -> list[Source]:
    """Every way in which the names and shapes allow a table to be gathered."""
    return list(_named(outputs)) or [*_pairs(outputs), *_tables(outputs), *_flat(outputs, samples)]


def _named(outputs: Arrays) -> Iterator[Source]:
    boxes, scores, labels = named(outputs, "box"), named(outputs, "score"), named(outputs, "label", "class")
    if not boxes or not scores or outputs[boxes].shape[-1:] != (4,):
        return
    if labels and labels != scores:
        if outputs[boxes].size == 4 * outputs[scores].size == 4 * outputs[labels].size:
            yield Source("named", (boxes, scores, labels))
    elif outputs[scores].shape == outputs[boxes].shape[:-1]:
        yield Source("named", (boxes, scores))


def _pairs(outputs: Arrays) -> Iterator[Source]:
    for boxes in [name for name in outputs if "box" in name.lower()] or outputs:
        shape = outputs[boxes].shape[1:]
        if shape[1:] not in ((4,), (1, 4)) and not (len(shape) == 2 and shape[0] == 4):
            continue
        rows = math.prod(shape) // 4
        fit = {n: a for n, a in outputs.items() if n != boxes and a.ndim == 3 and rows in a.shape[1:]}
        if scores := named(fit, "logits", "score") or next(iter(fit), None):
            yield Source("pair", (boxes, scores), transposed=fit[scores].shape[1] != rows)


def _tables(outputs: Arrays) -> Iterator[Source]:
    name = next((name for name, array in outputs.items() if array.ndim == 3), None)
    if name is not None and not any(_pairs(outputs)):
        _, rows, columns = outputs[name].shape
        if columns > 4:
            yield Source("table", (name,))
        if rows > 4:
            yield Source("table", (name,), transposed=True)


def _flat(outputs: Arrays, samples: int) -> Iterator[Source]:
    (name, rows), *others = outputs.items()
    if not others and rows.shape[1:] == (FLAT_COLUMNS,) and np.isin(rows[:, 0], np.arange(samples)).all():
        yield Source("flat", (name,))
