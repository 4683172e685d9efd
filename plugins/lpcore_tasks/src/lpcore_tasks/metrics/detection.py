"""Mean average precision, against labels or against the original model's detections."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np
from attrs import evolve

from lpcore import Array, Arrays, Batch, InputError, Observation
from lpcore_tasks.metrics.base import AgainstLabels, class_labels, misfit, numeric_labels
from lpcore_tasks.metrics.heads import COCO_ID_COUNT, NOTHING, Detections, Head, sized
from lpcore_tasks.metrics.options import DetectionOptions, MapAgreementOptions, MapOptions
from lpcore_tasks.metrics.precision import THRESHOLDS, average_precision, match
from lpcore_tasks.metrics.recognition import described, input_size, recognise, shapes_of

COCO_IDS = np.setdiff1d(np.arange(1, COCO_ID_COUNT), (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
ENOUGH_IMAGES, ENOUGH_VALUES = 16, 2**23  # either is evidence enough of a head
LEAST_MAP = 0.02  # an original that scores no more than this has been misread, or given the wrong data


class Detector:
    """Reads every model's outputs in the way that the original's first ones called for."""

    def __init__(self, options: DetectionOptions, metric: str) -> None:
        self._options, self._metric = options, metric
        self.head: Head | None = None

    def learn(self, originals: Iterator[Observation]) -> list[Observation]:
        """Recognises the head, unless it is known. Returns the last observations that it took for that."""
        seen: list[Observation] = []
        while self.head is None and (seen := _several(originals)):
            self.head = recognise(seen, self._options, self._metric)
        return seen

    def detections(self, outputs: Arrays, batch: Batch) -> Iterator[Detections]:
        """Each image's detections, in its own pixels and within it."""
        size, head = input_size(batch)[0], self.head
        placements = batch.extras.get("placement", np.tile([*size, 1, 1, 0, 0], (batch.size, 1)))
        for sample, placement in enumerate(placements):
            try:
                found = head.detect(outputs, sample, size, self._options) if head else NOTHING
            except (ValueError, LookupError) as error:
                raise InputError(
                    f"The outputs ({shapes_of(outputs)}) do not have the form of the original's first ones."
                ) from error
            limit, scale, shift = np.tile(placement.reshape(3, 2), 2)
            boxes = np.clip((found.boxes - shift) / scale, 0, limit)
            yield evolve(found, boxes=boxes)[(boxes[:, 2:] > boxes[:, :2]).all(1)]


def _several(observations: Iterator[Observation]) -> list[Observation]:
    seen, images, values = [], 0, 0
    for each in observations:
        seen.append(each)
        images, values = images + each.batch.size, values + sum(array.size for array in each.outputs.values())
        if images >= ENOUGH_IMAGES or values >= ENOUGH_VALUES:
            break
    return seen


def _uncrowded(corners: Array) -> Array:
    return np.pad(sized(corners), ((0, 0), (0, 1)))


class CocoMap(AgainstLabels):
    name, thresholds = "coco-map", len(THRESHOLDS)

    def __init__(self, options: MapOptions) -> None:
        self.options, self._detector = options, Detector(options, self.name)

    def prepare(self, observations: Iterable[Observation]) -> None:
        self._detector.learn(iter(observations))

    def rows(self, observation: Observation) -> Array:
        batch, labels = observation.batch, numeric_labels(observation)
        if "boxes" in batch.extras:
            boxes = batch.extras["boxes"]
        elif labels.ndim == 3 and labels.shape[2] == 5:
            labels, boxes = labels[..., 0], np.stack([_uncrowded(each[:, 1:]) for each in labels])
        else:
            raise misfit("COCO or YOLO labels, or [samples, boxes, 5] of class and corners", [labels])
        ids = batch.extras["category_ids"][0] if "category_ids" in batch.extras else None
        self._detector.learn(iter([observation]))
        head, rows = self._detector.head, []
        for sample, found in enumerate(self._detector.detections(observation.outputs, batch)):
            real = boxes[sample].any(1)
            classes = self._in_models_terms(labels[sample][real], ids, head.classes if head else None)
            objects, length = boxes[sample][real].astype(np.float64), self.options.max_per_image
            rows.append(match(sized(found.boxes), found.scores, found.classes, objects, classes, length))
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
        """0. Refuses an original that does no better, since a misread head is one cause of that."""
        if (value := self.value(rows)) <= LEAST_MAP:
            head = self._detector.head
            how = f"with its outputs read as {described(head)}" if head else "since it gives no boxes"
            raise InputError(
                f"The original model's mAP is {value:.3f} on these labels, {how}, so no loss can show. Check the "
                "metric's head and classes, --preprocess, and that the labels have the model's classes."
            )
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
    name, thresholds = "coco-map50", 1


class MapAgreement:
    higher_is_better = True
    needs_labels = False
    needs_reference = True

    def __init__(self, options: MapAgreementOptions) -> None:
        self.options, self._detector = options, Detector(options, "map-agreement")

    def _objects(self, observation: Observation) -> Iterator[Detections]:
        for found in self._detector.detections(observation.reference, observation.batch):
            yield found[found.scores >= self.options.reference_score]

    def prepare(self, observations: Iterable[Observation]) -> None:
        rest = (evolve(each, outputs=each.reference) for each in observations)
        seen = chain(self._detector.learn(rest), rest)
        if not any(len(found.scores) for observation in seen for found in self._objects(observation)):
            raise InputError(
                f"The original model finds nothing with a score of {self.options.reference_score} in these "
                "images. Check --preprocess, or lower map-agreement.reference_score."
            )

    def rows(self, observation: Observation) -> Array:
        self._detector.learn(iter([evolve(observation, outputs=observation.reference)]))
        detections = self._detector.detections(observation.outputs, observation.batch)
        return np.stack(
            [self._row(*pair) for pair in zip(detections, self._objects(observation), strict=True)]
        )

    def _row(self, found: Detections, original: Detections) -> Array:
        def likeness(own: int, its: int) -> float:
            pairs: Iterable[tuple[Any, Any]] = zip(found.outlines, original.outlines, strict=True)
            return float(
                np.min([one.likeness(found.rows[own], other, original.rows[its]) for one, other in pairs])
            )

        return match(
            *(sized(found.boxes), found.scores, found.classes),
            *(_uncrowded(original.boxes), original.classes),
            self.options.max_per_image,
            likeness if original.outlines else None,
        )

    def value(self, rows: Array) -> float:
        return average_precision(rows, len(THRESHOLDS))
