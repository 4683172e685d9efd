"""Lists the heads that could have given the original's outputs, each with whether the evidence points to it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from lpcore import Array
from lpcore_tasks.metrics.evidence import ENOUGH_BOXES, MOST_QUERIES, Evidence, are_classes, are_shares
from lpcore_tasks.metrics.heads import COCO_ID_COUNT, Head

SURE = 0.25  # a score that means an object
QUIET = 0.01  # the best class score of an anchor that has none
USUAL_QUERIES = 300


class Reading(NamedTuple):
    head: Head
    is_likely: bool
    """One that is not can still be asked for by name."""


def readings(seen: Evidence, keypoints: tuple[int, ...]) -> Iterator[Reading]:
    source = seen.source
    if source.form == "named":
        yield Reading(
            Head("decoded", source, "corners", seen.in_shares, "listed", None, seen.extras_beside()), True
        )
    elif source.form == "flat":
        yield from _flat(seen)
    elif source.form == "pair":
        yield from _pairs(seen)
    else:
        listed = list(_listed(seen, keypoints))
        yield from listed
        is_listed = any(reading.is_likely for reading in listed)
        if _has_row_for_each_box(seen):
            for head, is_likely in (*_queries(seen), *_anchors(seen, keypoints)):
                yield Reading(head, is_likely and not is_listed)


def _has_row_for_each_box(seen: Evidence) -> bool:
    """Whether the table is the right way round. Only a small input or very many classes make it wider than long."""
    rows = len(seen.images[0].table)
    if rows >= seen.rows.shape[1]:
        return True
    return bool((seen.anchors_per_cell or rows == USUAL_QUERIES) and np.median(seen.used[:, :4].max(1)) > 0.1)


def is_rotated(seen: Evidence) -> bool:
    """Whether the rows end in an angle, after class scores or after a score and a class."""
    if seen.source.form != "table" or not 6 <= seen.rows.shape[1] <= len(seen.images[0].table):
        return False
    scores, last = seen.used[:, 4:-1], seen.used[:, -1]
    if last.min() < -np.pi or last.max() > np.pi or are_classes(last):
        return False
    if seen.is_short:
        return scores.shape[1] == 2 and _is_list(scores)
    # Where angles stay within 0 to 1, they still differ from scores, which are low on most anchors.
    is_raised = np.median(seen.rows[:, -1]) > 0.1 > np.median(seen.rows[:, 4:-1].max(1))
    return are_shares(scores) and bool(is_raised or not are_shares(last))


def _is_list(block: Array) -> bool:
    """Whether the columns are a score and a class."""
    scores, classes = block.T
    return are_shares(scores) and are_classes(classes) and not classes[scores == 0].any()


def _flat(seen: Evidence) -> Iterator[Reading]:
    """The reading of one list for the whole batch. YOLO-NAS has the score before the class, and YOLOv7 after it."""
    if _is_list(seen.used[:, 4:]):
        yield Reading(Head("flat", seen.source, "corners", seen.in_shares, "listed"), True)
    elif _is_list(seen.used[:, :3:-1]):
        yield Reading(Head("flat", seen.source, "corners", seen.in_shares, "class-first"), True)


def _listed(seen: Evidence, keypoints: tuple[int, ...]) -> Iterator[Reading]:
    """The readings of rows of a box, a score and a class. With two columns after the box, they may also be scores."""
    if seen.rows.shape[1] < 6 or not _is_list(seen.used[:, 4:6]):
        return
    extras = seen.extras_in_table(6, keypoints)
    if seen.rows.shape[1] - extras.columns != 6:
        return
    is_likely = seen.is_short or bool(seen.used[:, 5].max() > 1)
    corners = Head("end-to-end", seen.source, "corners", seen.in_shares, "listed", None, extras)
    yield Reading(corners, is_likely and seen.may_be_corners)
    if not extras.columns:
        # RT-DETR fills every row. A list with padding has come through suppression.
        are_corners = seen.are_corners(1) if len(seen.used) < len(seen.rows) else seen.are_corners()
        centres = Head("rt-detr", seen.source, "centres", seen.in_shares, "listed")
        yield Reading(centres, is_likely and seen.in_shares and not are_corners)


def _queries(seen: Evidence) -> Iterator[Reading]:
    scores = seen.rows[:, 4:]
    if are_shares(scores):
        are_corners = seen.may_be_corners if seen.source.form == "pair" else seen.are_corners()
        are_mostly_empty = bool(np.median(scores.max(1)) < 0.5)
        is_likely = seen.is_short and seen.in_shares and are_mostly_empty and not are_corners
        head = Head("rt-detr", seen.source, "centres", seen.in_shares, "classes", scores.shape[1])
        yield Reading(head, is_likely)


def _anchors(seen: Evidence, keypoints: tuple[int, ...]) -> Iterator[Reading]:
    source, extras = seen.source, seen.extras_in_table(5, keypoints)
    scores = seen.rows[:, 4 : max(0, seen.rows.shape[1] - extras.columns)]
    if not scores.size or not are_shares(scores):
        return
    count = scores.shape[1]
    are_offsets = seen.anchors_per_cell == 1 and np.abs(seen.rows[:, :2]).mean() < 2
    is_yolox = bool(are_offsets and seen.rows[:, 2:4].min() < 0 and not extras.columns)
    if are_offsets and count > 1:
        yield Reading(Head("yolox", source, "offsets", False, "objectness", count - 1, extras), is_yolox)
    # A short table of shares is RT-DETR's. It may also be YOLOv5's, if its first score acts like objectness.
    is_dense = not is_yolox and (not seen.is_short or (source.transposed and not seen.in_shares))
    may_lack, may_have = _objectness(seen, scores)
    boxes, in_shares = _anchors_boxes(seen), seen.in_shares
    is_plain = is_dense and may_lack and np.median(scores.max(1)) < SURE and not is_rotated(seen)
    yield Reading(Head("yolov8", source, boxes, in_shares, "classes", count, extras), bool(is_plain))
    if count > 1:
        is_led = may_have and not is_yolox and np.median(scores[:, 0] * scores[:, 1:].max(1)) < SURE
        yield Reading(Head("yolov5", source, boxes, in_shares, "objectness", count - 1, extras), bool(is_led))


def _anchors_boxes(seen: Evidence) -> Literal["corners", "centres"]:
    """The form of anchors' boxes: centres, unless nearly every one reads as corners within the input."""
    side = 1 if seen.in_shares else max(max(image.size) for image in seen.images)
    are_inside = np.mean(seen.used[:, :2] + seen.used[:, 2:4] <= 2 * side) >= 0.98
    return "corners" if seen.are_corners(4 * ENOUGH_BOXES) and are_inside else "centres"


def _objectness(seen: Evidence, scores: Array) -> tuple[bool, bool]:
    """Whether the first score may be a class like the others, and whether it may be objectness."""
    if scores.shape[1] == 1:
        return True, False
    if seen.anchors_per_cell == 3 or (scores[:, 0] == 1).all():  # YOLOv6 fills the column with ones
        return False, True
    first, other = scores[:, 0] >= SURE, scores[:, 1:].max(1) >= SURE
    if first.any() and other[first].mean() < 0.5:  # an object would have some class
        return True, False
    by_shape = seen.source.transposed or seen.is_short  # as YOLOv8's and RT-DETR's are
    if first.any() and first[other].all():
        return by_shape, True
    if by_shape:
        return True, False
    # Beside objectness, class scores are not trained to be low where there is no object.
    if not first.any():
        return True, not (other.any() and np.median(scores[:, 1:].max(1)) < QUIET)
    return not np.median(scores[:, 0]) < np.median(scores[:, 1:]) / 5, True


def _sum_to_one(scores: Array) -> bool:
    return scores.shape[1] > 1 and bool(np.allclose(scores.sum(1, dtype=np.float64), 1, atol=0.02))


def _pairs(seen: Evidence) -> Iterator[Reading]:
    source, extras, scores = seen.source, seen.extras_beside(), seen.rows[:, 4:]
    count, is_named = scores.shape[1], "logits" in source.outputs[1].lower()
    are_logits = not are_shares(scores)
    is_few = len(seen.images[0].table) <= MOST_QUERIES
    are_queries = seen.in_shares and (is_named and is_few if seen.may_be_corners else is_named or is_few)
    # DETR's last class means no object, and is the usual answer. Sigmoid heads are low everywhere.
    is_softmax = bool(count > 1 and scores[:, -1].mean() > 0)
    if count > 1:
        head = Head("detr", source, "centres", True, "no-object-last", count - 1, extras)
        yield Reading(head, are_queries and are_logits and is_softmax)
    head = Head("detr-sigmoid", source, "centres", True, "logits", count, extras)
    yield Reading(head, are_queries and are_logits and not is_softmax)
    yield from _queries(seen)
    are_corners = seen.may_be_corners and not are_queries
    on_grid = seen.anchors_per_cell == 1
    if are_logits:
        has_background, may_lack = bool(np.mean(scores.argmax(1) == 0) > 0.5), False
    else:
        has_background = _sum_to_one(scores if on_grid else seen.used[:, 4:]) or np.median(scores[:, 0]) > 0.5
        may_lack = not has_background
    if count > 1:
        # Some SSDs score with sigmoids and never use the first column. Only YOLO's grid rules that out.
        is_likely = are_corners and bool(has_background or (may_lack and not on_grid))
        classes = count if count == COCO_ID_COUNT else count - 1
        form: Literal["background", "background-logits"] = "background-logits" if are_logits else "background"
        yield Reading(Head("ssd", source, "corners", seen.in_shares, form, classes, extras), is_likely)
    if not are_logits:
        head = Head("yolo-nas", source, "corners", seen.in_shares, "classes", count, extras)
        yield Reading(head, are_corners and may_lack)
