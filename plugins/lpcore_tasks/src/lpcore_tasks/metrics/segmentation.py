"""Mean intersection over union."""

from collections.abc import Iterable

import numpy as np
from attrs import frozen
from PIL import Image

from lpcore import Array, Batch, InputError, Observation
from lpcore_tasks.metrics.base import (
    AgainstLabels,
    class_labels,
    misfit,
    numeric_labels,
    output,
    usual_threshold,
)
from lpcore_tasks.metrics.options import SegmentationOptions


@frozen
class MeanIou(AgainstLabels):
    """A row holds each class's intersection, then each one's union. A class in neither side is left out."""

    options: SegmentationOptions

    def rows(self, observation: Observation) -> Array:
        labels, scores = numeric_labels(observation), output(observation.outputs, self.options.output)
        if labels.ndim == 4 and 1 in labels.shape[1::2]:
            labels = labels.squeeze(1 if labels.shape[1] == 1 else 3)
        if labels.ndim != 3 or scores.ndim not in (3, 4):
            raise misfit("a label and class scores for each pixel", [labels, scores])
        return np.array([self._row(*pair) for pair in zip(labels, scores, strict=True)], np.float64)

    def value(self, rows: Array) -> float:
        intersection, union = np.split(rows.sum(0), 2)
        return float(np.mean(intersection[union != 0] / union[union != 0])) if union.any() else np.nan

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        pixels = np.zeros(rows.shape[1] // 2)
        for labels in (np.asarray(batch.labels, np.int64) for batch in batches):
            pixels += np.bincount(labels[labels != self.options.ignore_label], minlength=len(pixels))
        return float(pixels.max() / pixels.sum() / np.count_nonzero(pixels))

    def _row(self, labels: Array, scores: Array) -> Array:
        planes = _planes(scores, labels.shape)
        if scores.dtype.kind != "f":
            if self.options.classes is None:
                raise InputError("The model answers with a class map. Give their number: mean-iou.classes=N.")
            classes = self.options.classes
            answers = class_labels(_resized(planes, labels.shape, Image.Resampling.NEAREST)[0], classes)
        else:
            classes, planes = max(len(planes), 2), _resized(planes, labels.shape, Image.Resampling.BILINEAR)
            threshold = usual_threshold(planes)
            answers = planes.argmax(0) if len(planes) > 1 else (planes[0] > threshold).astype(np.int64)
        labels = class_labels(labels, classes, self.options.ignore_label)
        scored = labels != self.options.ignore_label
        labels, answers = labels[scored], answers[scored]
        both, wanted, found = (
            np.bincount(side, minlength=classes) for side in (labels[labels == answers], labels, answers)
        )
        row = np.concatenate([both, wanted + found - both])
        return row * np.nan if np.isnan(planes).any() else row


def _planes(scores: Array, size: tuple[int, ...]) -> Array:
    """The scores as [classes, height, width]. The axes of space are those in the labels' proportions."""
    if scores.ndim == 2:
        return scores[None]

    def distortion(sides: tuple[int, ...]) -> tuple[bool, float]:
        return sides != size, abs(np.log(sides[0] * size[1] / (sides[1] * size[0])))

    return (
        np.moveaxis(scores, -1, 0) if distortion(scores.shape[:2]) < distortion(scores.shape[1:]) else scores
    )


def _resized(planes: Array, size: tuple[int, ...], method: Image.Resampling) -> Array:
    """The planes at the labels' size. Models such as SegFormer answer at a fraction of the image's size."""
    if planes.shape[1:] == size:
        return planes
    images = (
        Image.fromarray(plane.astype(np.float32)).resize((size[1], size[0]), method) for plane in planes
    )
    return np.stack([np.asarray(image) for image in images])
