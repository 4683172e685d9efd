"""Recognises what kind of answer a model's output is, from its name, shape and values."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from lpcore import Array, Arrays, Batch, Observation
from lpcore.numerics import are_probabilities

Kind: TypeAlias = Literal["decisions", "mask", "embedding", "values"]

CLASS_WORDS = ("logit", "prob", "class", "score", "softmax")
MASK_WORDS = ("logit", "mask", "seg")
EMBEDDING_WORDS = ("embed", "hidden", "pool", "feature")
NARROWEST_EMBEDDING, EMBEDDING_STEP = 64, 32  # layers have such widths, and sets of classes seldom do
PEAK = 1.5  # a trained classifier's best score stands out this much more than the largest of random numbers
CLEAR_PIXELS = 0.8  # the share of a mask's pixels that are plainly on or off
SMOOTH_PIXELS = 0.8  # the share of a class map's pixels that equal their neighbour
SHORTEST_SIDE = 4  # a narrower axis holds something else, such as the two states of an LSTM
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))  # YOLO's usual ones, and then rarer ones
FEWEST_QUERIES = 100  # of a detection transformer


def kinds_of(name: str, seen: Sequence[Observation]) -> tuple[Kind, ...]:
    """Every kind that the output may be. Where that is in doubt, its values are among them."""
    first, arrays = seen[0], [each.outputs[name] for each in seen]
    array = arrays[0]
    if not all(each.size and each.shape[:1] == (s.batch.size,) for each, s in zip(arrays, seen, strict=True)):
        return ("values",)
    is_spatial = image_of(first.batch) is not None and _is_picture(array)
    if array.dtype.kind != "f":
        return ("mask",) if is_spatial and array.dtype.kind in "biu" else ("decisions",)
    if is_spatial and (array.ndim == 4 or array.shape[1:] in _sides(first.batch) or _is_clear(arrays)):
        return _picture_kinds(name.lower(), arrays)
    vectors = [each.batch.unpadded(as_vectors(each.outputs[name])) for each in seen]
    if len({each.shape[-1] for each in vectors}) > 1 or as_vectors(array).ndim > 3:
        return ("values",)
    rows = np.concatenate([each.reshape(-1, each.shape[-1]) for each in vectors])
    return _vector_kinds(name.lower(), rows, is_plain=_has_plain_rows(as_vectors(array), first.batch))


def as_vectors(array: Array) -> Array:
    """[samples, ..., width], also from one number a sample, and from a convolutional head's [N, C, 1, 1]."""
    while array.ndim > 2 and array.shape[-1] == 1:
        array = array[..., 0]
    return array[:, None] if array.ndim == 1 else array


def as_planes(array: Array) -> Array:
    """[samples, channels, height, width]. Channels come last only where they are plainly the odd axis."""
    if array.ndim == 3:
        return array[:, None]
    _, first, middle, last = array.shape
    is_last = first == middle != last or (middle != last and last < min(first, middle))
    return np.moveaxis(array, -1, 1) if is_last else array


def are_shares(array: Array) -> bool:
    return bool(array.min() >= 0 and array.max() <= 1)


def image_of(batch: Batch) -> Array | None:
    return next((array for array in batch.inputs.values() if array.ndim == 4), None)


def is_detector(outputs: Arrays, batch: Batch) -> bool:
    """Whether the outputs are boxes with scores, decoded or as one of the usual heads gives them."""
    names = " ".join(outputs).lower()
    if "box" in names and ("score" in names or "logits" in names):
        return any(array.ndim >= 3 for array in batch.inputs.values())
    if (image := image_of(batch)) is None:
        return False
    arrays = [array for array in outputs.values() if array.dtype.kind == "f"]
    if len(outputs) == len(arrays) == 1 and arrays[0].shape[1:] == (7,):
        return _is_flat_list(arrays[0], batch.size)
    tables = [array for array in arrays if array.ndim == 3]
    if not tables:
        return False
    if any(_are_paired(boxes, scores) for boxes in arrays for scores in tables if boxes is not scores):
        return True
    first, sides = tables[0], as_planes(image).shape[2:]
    usual, *rarer = (sum(math.prod(math.ceil(side / n) for side in sides) for n in each) for each in STRIDES)
    if not {usual, 3 * usual}.isdisjoint(first.shape[1:]) and min(first.shape[1:]) > 4:
        return True
    if first.shape[1] * sides[1] == first.shape[2] * sides[0]:  # a picture
        return False
    anchors = {count * cells for cells in rarer for count in (1, 3)}
    return _has_box_rows(first, anchors) or (
        first.shape[2] >= first.shape[1] and _has_box_rows(first.swapaxes(1, 2), anchors)
    )


def _are_paired(boxes: Array, scores: Array) -> bool:
    """Whether one has four numbers for each of the other's rows, or for each of its columns of shares."""
    if boxes.shape[2:] in ((4,), (1, 4)) and boxes.shape[1] == scores.shape[1]:
        return True
    shapes = ((4, scores.shape[2]), (scores.shape[2], 4))
    return boxes.shape[1:] in shapes and scores.size > 0 and are_shares(scores)


def _has_box_rows(table: Array, anchors: set[int]) -> bool:
    """Whether each row is a box with a score: an anchor's, a finished detection's, or a query's."""
    _, rows, columns = table.shape
    if columns < 5 or not table.size or not are_shares(table[..., 4]):
        return False
    if are_shares(table) and table.any() and are_probabilities(table):
        return False
    is_listed = columns > 5 and not (table[..., 5] % 1).any()
    is_listed = is_listed and (columns == 6 or (rows >= FEWEST_QUERIES and not are_shares(table)))
    may_be_queries = FEWEST_QUERIES <= rows <= 10 * FEWEST_QUERIES and are_shares(table)
    return rows in anchors or is_listed or (may_be_queries and _are_queries(table))


def _are_queries(table: Array) -> bool:
    """Whether most rows score low, and the best ones start with a centre and a size."""
    scores = table[..., 4:].max(-1)
    typical = np.median(table[scores >= scores.max() / 2][:, :4], axis=0)
    return bool(np.median(scores) < 0.5 and (typical > (0.1, 0.1, 0, 0)).all())


def _is_flat_list(rows: Array, samples: int) -> bool:
    """Whether each row is an image's number, corners, and a score and a class in either order."""
    is_listed = any(
        not len(rows) or (are_shares(rows[:, score]) and not (rows[:, kind] % 1).any())
        for score, kind in ((5, 6), (6, 5))
    )
    return is_listed and bool(
        np.isin(rows[:, 0], np.arange(samples)).all() and (rows[:, 3:5] > rows[:, 1:3]).all()
    )


def _is_picture(array: Array) -> bool:
    return array.ndim in (3, 4) and min(as_planes(array).shape[2:]) >= SHORTEST_SIDE


def _sides(batch: Batch) -> list[tuple[int, ...]]:
    return [as_planes(array).shape[2:] for array in batch.inputs.values() if array.ndim == 4]


def _is_clear(arrays: Sequence[Array]) -> bool:
    """Whether these are shares that are nearly all close to 0 or 1, and no distributions over classes."""
    if not all(map(are_shares, arrays)) or are_probabilities(arrays[0]):
        return False
    return bool(np.mean([np.mean(np.abs(each - 0.5) > 0.4) for each in arrays]) > CLEAR_PIXELS)


def _picture_kinds(name: str, arrays: Sequence[Array]) -> tuple[Kind, ...]:
    planes = [as_planes(array) for array in arrays]
    channels, is_named = planes[0].shape[1], any(word in name for word in MASK_WORDS)
    if channels == 1:
        is_shared = all(map(are_shares, planes))
        is_drawn = any((each > (0.5 if is_shared else 0)).any() for each in planes)
        if is_drawn and (is_named or _is_clear(planes)):
            return ("mask",)
        may_be_mask = is_drawn and (is_shared or any((each < 0).any() for each in planes))
        is_sure = np.mean(
            [np.mean(np.abs(each - 0.5) > 0.3 if is_shared else np.abs(each) > 2) for each in planes]
        )
        return ("mask", "values") if may_be_mask and is_sure > 0.5 else ("values",)
    if is_named or are_probabilities(np.moveaxis(planes[0], 1, -1)):
        return ("mask",)
    maps = [each.argmax(1) for each in planes]
    is_smooth = np.mean([np.mean(each[..., 1:] == each[..., :-1]) for each in maps]) > SMOOTH_PIXELS
    is_signed = any((each < 0).any() for each in planes)
    return ("mask", "values") if is_smooth and is_signed and channels != 3 else ("values",)


def _has_plain_rows(array: Array, batch: Batch) -> bool:
    """Whether there is one vector for each sample, or for each position of an input."""
    return array.ndim == 2 or any(a.shape[:2] == array.shape[:2] for a in batch.inputs.values() if a.ndim < 4)


def _vector_kinds(name: str, rows: Array, *, is_plain: bool) -> tuple[Kind, ...]:
    width = rows.shape[1]
    if are_probabilities(rows) or (rows.max() <= 0 and are_probabilities(np.exp(rows))):
        return ("decisions",)
    if width == 1:
        return ("decisions", "values") if are_shares(rows) or "logit" in name else ("values",)
    if "logit" in name:
        return ("decisions",)
    if any(word in name for word in EMBEDDING_WORDS) or np.allclose(
        np.linalg.norm(rows, axis=1), 1, atol=1e-2
    ):
        return ("embedding",)
    if any(word in name for word in CLASS_WORDS):
        return ("decisions", "values")
    if not is_plain:
        return ("values",)
    peaks = (rows.max(1) - rows.mean(1)) / np.maximum(rows.std(1), 1e-30)
    is_peaked = rows.min() < 0 and np.median(peaks) > PEAK * np.sqrt(2 * np.log(width))
    is_layer = width >= NARROWEST_EMBEDDING and width % EMBEDDING_STEP == 0 and not is_peaked
    return ("embedding" if is_layer else "decisions", "values")
