"""Decodes the outputs of the common detector heads into boxes, scores and classes."""

import math
from typing import Literal

import numpy as np
from attrs import evolve, frozen
from pycocotools import mask as coco_mask
from scipy.special import expit, softmax

from lpcore import Array, Arrays
from lpcore_tasks.metrics.options import DetectionOptions
from lpcore_tasks.metrics.outlines import Keypoints, Masks, MixedMasks, Outlines
from lpcore_tasks.metrics.sources import Source

STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))  # the usual ones, P6, P2 and tiny models'
MOST_CANDIDATES = 30_000
COCO_ID_COUNT = 91
SUPPRESSED = ("yolov8", "yolov5", "yolox", "yolo-nas", "ssd")

Size = tuple[int, int]  # the input's width and height


@frozen(eq=False)
class Detections:
    boxes: Array
    """Left, top, right and bottom."""
    scores: Array
    classes: Array
    rows: Array
    """Each one's row in the head's table, and so in the outlines."""
    outlines: tuple[Outlines, ...] = ()

    def __getitem__(self, chosen: Array) -> "Detections":
        parts = (self.boxes, self.scores, self.classes, self.rows)
        boxes, scores, classes, rows = (part[chosen] for part in parts)
        return Detections(boxes, scores, classes, rows, self.outlines)


NOTHING = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.intp))


@frozen
class Extras:
    """What a head gives beside boxes and scores."""

    columns: int = 0
    """How many of the table's last columns are masks' weights or keypoints."""
    prototypes: str | None = None
    channels_last: bool = False
    point_size: int = 0
    """How many of those columns make a keypoint."""
    points: str | None = None
    """An output with each row's keypoints."""
    masks: str | None = None
    """An output with each row's mask."""
    mask_threshold: float = 0.0


@frozen
class Head:
    """One way to read a detector's outputs. It leaves nothing to be decided by their values."""

    name: str
    source: Source
    boxes: Literal["corners", "centres", "offsets"]
    in_shares: bool
    """Whether coordinates are shares of the input, not pixels."""
    scores: Literal[
        "classes", "objectness", "logits", "no-object-last", "background", "background-logits", "listed", "class-first"
    ]  # fmt: skip
    classes: int | None = None
    """How many there are, where the shape tells."""
    extras: Extras = Extras()

    def detect(self, outputs: Arrays, sample: int, size: Size, options: DetectionOptions) -> Detections:
        """One image's detections in the input's pixels, best first."""
        own = self.source.own(outputs, sample)
        table = self.source.table(own)
        with np.errstate(over="ignore", invalid="ignore"):
            boxes = self.corners(table, size)
            found = self.candidates(table, boxes, options.min_score)
            outlines = self._outlines(own, table, boxes, size)
        return evolve(_best(found, options, suppress=self.name in SUPPRESSED), outlines=outlines)

    def corners(self, table: Array, size: Size) -> Array:
        boxes = table[:, :4].astype(np.float64) * (np.tile(size, 2) if self.in_shares else 1)
        if self.boxes == "corners":
            return boxes
        if self.boxes == "offsets":  # within a cell, and logarithms of sizes
            cells = _cells(size, len(table))
            boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])

    def candidates(self, table: Array, boxes: Array, min_score: float) -> Detections:
        """The detections before suppression. A box is a candidate for every class in which it scores."""
        block = table[:, 4 : table.shape[1] - self.extras.columns]
        if self.scores in ("listed", "class-first"):
            scores, classes = block.T if self.scores == "listed" else block.T[::-1]
            found = Detections(boxes, scores, np.rint(classes).astype(np.int64), np.arange(len(table)))
        elif self.scores == "no-object-last":
            shares = softmax(block.astype(np.float64), axis=1)[:, :-1]
            found = Detections(boxes, shares.max(1), shares.argmax(1), np.arange(len(table)))
        else:
            shares = self._class_scores(block)
            rows, classes = np.nonzero(shares >= min_score)
            found = Detections(boxes[rows], shares[rows, classes], classes, rows)
        usable = np.flatnonzero((found.scores >= min_score) & np.isfinite(found.boxes).all(1))
        # Heads without suppression answer with as many of their best pairs of query and class as they have queries.
        most = MOST_CANDIDATES if self.name in SUPPRESSED else len(table)
        return found[usable[np.argsort(-found.scores[usable], kind="stable")][:most]]

    def _class_scores(self, block: Array) -> Array:
        if self.scores == "classes":
            return block
        if self.scores == "objectness":
            return block[:, :1] * block[:, 1:]
        if self.scores == "logits":
            return np.asarray(expit(block.astype(np.float64)))
        shares = softmax(block.astype(np.float64), axis=1) if self.scores == "background-logits" else block
        # Among COCO's ids, the background keeps its place as the unused 0.
        if self.classes == shares.shape[1]:
            return np.pad(shares[:, 1:], ((0, 0), (1, 0)), constant_values=-1)
        return shares[:, 1:]

    def _outlines(self, own: Arrays, table: Array, boxes: Array, size: Size) -> tuple[Outlines, ...]:
        extras, found = self.extras, list[Outlines]()
        last = table[:, table.shape[1] - extras.columns :]
        if extras.prototypes:
            planes = np.moveaxis(own[extras.prototypes], -1 if extras.channels_last else 0, 0)
            found.append(MixedMasks(planes, last, boxes * np.tile(np.divide(planes.shape[:0:-1], size), 2)))
        if extras.masks:
            found.append(Masks(own[extras.masks], extras.mask_threshold))
        if extras.points or (extras.point_size and extras.columns):
            size_of = extras.point_size
            points = (
                own[extras.points] if extras.points else last.reshape(-1, extras.columns // size_of, size_of)
            )
            found.append(
                Keypoints(points * [*size, 1][: points.shape[2]] if self.in_shares else points, boxes)
            )
        return tuple(found)


def sized(boxes: Array) -> Array:
    """Corners as left, top, width and height, which is COCO's form."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def grids(size: Size) -> dict[int, tuple[int, ...]]:
    """The strides of the YOLO heads, by how many cells they have on such an input."""
    return {sum(math.prod(_shape(size, stride)) for stride in each): each for each in reversed(STRIDES)}


def _shape(size: Size, stride: int) -> tuple[int, int]:
    return math.ceil(size[1] / stride), math.ceil(size[0] / stride)


def _cells(size: Size, count: int) -> Array:
    """(column, row, stride) of each cell."""
    levels = []
    for stride in grids(size)[count]:
        rows, columns = np.indices(_shape(size, stride)).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full(len(rows), stride)]))
    return np.concatenate(levels)


def _best(found: Detections, options: DetectionOptions, *, suppress: bool) -> Detections:
    """The best of each class, from candidates that come best first."""
    kept: list[int] = []
    boxes = sized(found.boxes)
    for kind in np.unique(found.classes):
        rivals, room = np.flatnonzero(found.classes == kind), options.max_detections
        while suppress and room and len(rivals) > 1:
            kept.append(rivals[0])
            overlaps = coco_mask.iou(boxes[rivals[1:]], boxes[rivals[:1]], [0])[:, 0]
            rivals, room = rivals[1:][overlaps <= options.nms_iou], room - 1
        kept.extend(rivals[:room])
    return found[np.sort(np.array(kept, np.intp))[: options.max_per_image]]
