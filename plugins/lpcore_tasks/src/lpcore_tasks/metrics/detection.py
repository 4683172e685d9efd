"""Mean average precision, against labels or against the original model's detections."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from attrs import evolve, frozen

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore_tasks.metrics.base import AgainstLabels, class_labels, misfit, numeric_labels
from lpcore_tasks.metrics.heads import COCO_ID_COUNT, Detections, detect, sized
from lpcore_tasks.metrics.options import DetectionOptions, MapAgreementOptions, MapOptions
from lpcore_tasks.metrics.precision import THRESHOLDS, average_precision, match

COCO_IDS = np.setdiff1d(np.arange(1, COCO_ID_COUNT), (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))


def _detections(outputs: Arrays, batch: Batch, options: DetectionOptions) -> Iterator[Detections]:
    """In each image's own pixels, and within it."""
    image = max(batch.inputs.values(), key=lambda array: array.ndim)
    if image.ndim < 3:
        raise misfit("images as the input", [image])
    height, width = image.shape[-3:-1] if image.shape[-1] <= 4 else image.shape[-2:]
    placements = batch.extras.get("placement", np.tile([width, height, 1, 1, 0, 0], (batch.size, 1)))
    for found, placement in zip(
        detect(outputs, batch.size, (width, height), options), placements, strict=True
    ):
        limit, scale, shift = np.tile(placement.reshape(3, 2), 2)
        boxes = np.clip((found.boxes - shift) / scale, 0, limit)
        yield evolve(found, boxes=boxes)[(boxes[:, 2:] > boxes[:, :2]).all(1)]


def _row(found: Detections, objects: Array, classes: Array, options: DetectionOptions) -> Array:
    return match(sized(found.boxes), found.scores, found.classes, objects, classes, options.max_detections)


def _uncrowded(corners: Array) -> Array:
    return np.pad(sized(corners), ((0, 0), (0, 1)))


@frozen
class CocoMap(AgainstLabels):
    options: MapOptions
    thresholds = len(THRESHOLDS)

    def rows(self, observation: Observation) -> Array:
        batch, labels = observation.batch, numeric_labels(observation)
        if "boxes" in batch.extras:
            boxes = batch.extras["boxes"]
        elif labels.ndim == 3 and labels.shape[2] == 5:
            labels, boxes = labels[..., 0], np.stack([_uncrowded(each[:, 1:]) for each in labels])
        else:
            raise misfit("COCO or YOLO labels, or [samples, boxes, 5] of class and corners", [labels])
        ids = batch.extras["category_ids"][0] if "category_ids" in batch.extras else None
        rows = []
        for sample, found in enumerate(_detections(observation.outputs, batch, self.options)):
            real = boxes[sample].any(1)
            classes = self._in_models_terms(labels[sample][real], ids, found.class_count)
            rows.append(_row(found, boxes[sample][real].astype(np.float64), classes, self.options))
        return np.stack(rows)

    def _in_models_terms(self, labels: Array, ids: Array | None, count: int | None) -> Array:
        scheme = self.options.classes
        if scheme == "auto":
            scheme = _scheme(ids, count)
        if scheme == "id":
            ids = COCO_IDS if ids is None else ids
            labels = ids[class_labels(labels, len(ids))]
        return class_labels(labels, count or 2**31)

    def value(self, rows: Array) -> float:
        return average_precision(rows, self.thresholds)

    def constant(self, rows: Array, batches: Iterable[Batch]) -> float:
        return 0.0


def _scheme(ids: Array | None, count: int | None) -> Literal["index", "id"]:
    if ids is None:
        return "id" if count == COCO_ID_COUNT else "index"
    if count == len(ids) or ids[-1] == len(ids) - 1:
        return "index"
    if count == ids[-1] + 1 or (count == COCO_ID_COUNT and ids[-1] < count):
        return "id"
    raise InputError(
        f"The data's {len(ids)} categories have ids up to {ids[-1]}, and the model's outputs do not tell "
        "whether it answers with those ids or counts the categories from 0. Set the metric's classes to id "
        "or index, as in --set coco-map.classes=index."
    )


class CocoMap50(CocoMap):
    thresholds = 1


@frozen
class MapAgreement:
    options: MapAgreementOptions
    higher_is_better = True
    needs_labels = False
    needs_reference = True

    def _objects(self, observation: Observation) -> Iterator[Detections]:
        for found in _detections(observation.reference, observation.batch, self.options):
            yield found[found.scores >= self.options.reference_score]

    def prepare(self, observations: Iterable[Observation]) -> None:
        if not any(len(found.scores) for observation in observations for found in self._objects(observation)):
            raise InputError(
                f"The original model finds nothing with a score of {self.options.reference_score} in these "
                "images. Check --preprocess, or lower map-agreement.reference_score."
            )

    def rows(self, observation: Observation) -> Array:
        detections = _detections(observation.outputs, observation.batch, self.options)
        pairs = zip(detections, self._objects(observation), strict=True)
        return np.stack(
            [_row(found, _uncrowded(own.boxes), own.classes, self.options) for found, own in pairs]
        )

    def value(self, rows: Array) -> float:
        return average_precision(rows, len(THRESHOLDS))
