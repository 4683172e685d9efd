"""COCO's average precision in two steps: matching within an image, then accumulation over images."""

import contextlib
import io
import zlib
from collections.abc import Callable

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lpcore import Array, InputError

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
_BITS = 1 << np.arange(len(THRESHOLDS))
# An image's row is a table with these columns. HITS and IGNORED have a bit for each threshold. The last two
# are a list of their own: the classes of the image's objects, and how many each has.
SCORE, CLASS, HITS, IGNORED, OBJECT_CLASS, OBJECT_COUNT = range(6)
COLUMNS = 6
NO_DETECTION = -1


def _collection(boxes: Array, classes: Array, **fields: Array) -> COCO:
    collection = COCO()
    annotations = [
        {"id": n + 1, "image_id": 0, "category_id": int(kind), "bbox": box.tolist(), "area": box[2] * box[3]}
        | {name: values[n] for name, values in fields.items()}
        for n, (box, kind) in enumerate(zip(boxes, classes, strict=True))
    ]
    categories = [{"id": int(kind)} for kind in np.unique(classes)]
    collection.dataset = {"images": [{"id": 0}], "annotations": annotations, "categories": categories}
    collection.createIndex()
    return collection


def match(
    boxes: Array,
    scores: Array,
    classes: Array,
    objects: Array,
    object_classes: Array,
    length: int,
    likeness: Callable[[int, int], float] | None = None,
) -> Array:
    """One image's row. Boxes are left, top, width and height, best first, and objects also have their crowd flag.

    A detection overlaps an object by no more than their `likeness`.
    """
    table = np.zeros((length, COLUMNS), np.float32)
    table[:, CLASS] = NO_DETECTION
    table[: len(scores), SCORE], table[: len(scores), CLASS] = scores, classes
    kinds, counts = np.unique(object_classes[objects[:, 4] == 0], return_counts=True)
    if len(kinds) > length:
        raise InputError(f"An image has objects of {len(kinds)} classes. Raise the metric's max_per_image.")
    table[: len(kinds), OBJECT_CLASS], table[: len(kinds), OBJECT_COUNT] = kinds, counts
    if not len(objects) or not len(boxes):
        return table.ravel()
    with contextlib.redirect_stdout(io.StringIO()):
        wanted = _collection(objects[:, :4], object_classes, iscrowd=objects[:, 4].astype(int))
        shared = np.flatnonzero(np.isin(classes, object_classes))  # the others can match nothing
        found = _collection(boxes[shared], classes[shared], score=scores[shared])
        evaluation = COCOeval(wanted, found, "bbox")
        if likeness is not None:
            overlaps = evaluation.computeIoU

            def limited(image: int, kind: int) -> Array:
                own, its = np.flatnonzero(classes == kind), np.flatnonzero(object_classes == kind)
                ious = np.reshape(overlaps(image, kind), (len(own), len(its)))
                for n, m in np.argwhere(ious >= THRESHOLDS[0]):
                    ious[n, m] = min(ious[n, m], np.nan_to_num(likeness(own[n], its[m])))
                return ious

            evaluation.computeIoU = limited
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [length]
        evaluation.evaluate()
    for result in filter(None, evaluation.evalImgs):
        rows = shared[np.array(result["dtIds"], np.intp) - 1]
        table[rows, HITS], table[rows, IGNORED] = (
            _BITS @ (result["dtMatches"] > 0),
            _BITS @ result["dtIgnore"],
        )
    return table.ravel()


def average_precision(rows: Array, thresholds: int) -> float:
    """The mean over the first so many thresholds, and over the classes that have objects."""
    # Quantized scores are often equal. Images are put in an order of their own, so that the caller's order
    # does not settle those ties.
    tables = [
        each[(each[:, CLASS] != NO_DETECTION) | (each[:, OBJECT_COUNT] > 0)]
        for each in rows.reshape(len(rows), -1, COLUMNS)
    ]
    table = np.concatenate(sorted(tables, key=lambda each: zlib.crc32(each.tobytes()))).astype(np.float64)
    objects = table[table[:, OBJECT_COUNT] > 0]
    kinds, members = np.unique(objects[:, OBJECT_CLASS], return_inverse=True)
    found = table[np.isin(table[:, CLASS], kinds)]
    found = found[np.lexsort((-found[:, SCORE], found[:, CLASS]))]
    groups = np.split(found, np.searchsorted(found[:, CLASS], kinds[1:]))
    totals = np.bincount(members, objects[:, OBJECT_COUNT])
    precisions = [_precision(group, total, thresholds) for group, total in zip(groups, totals, strict=False)]
    return float(np.mean(precisions)) if precisions else np.nan


def _precision(found: Array, objects: float, thresholds: int) -> float:
    hit, ignored = (
        found[:, column].astype(np.int64) & _BITS[:thresholds, None] > 0 for column in (HITS, IGNORED)
    )
    hits = np.cumsum(hit & ~ignored, axis=1)
    precision = hits / np.maximum(np.cumsum(~ignored, axis=1), 1)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    total = 0.0
    for curve, recall in zip(envelope, hits / objects, strict=True):
        reached = np.searchsorted(recall, RECALLS)
        total += curve[reached[reached < len(curve)]].sum()
    return total / (thresholds * len(RECALLS))
