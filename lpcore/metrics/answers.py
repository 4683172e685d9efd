"""Recognises what kind of answer a model's output is, from its name, shape and values."""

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
STRIDES = (8, 16, 32)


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
    (first, *others), image = outputs.values(), image_of(batch)
    if image is None or first.ndim != 3 or first.dtype.kind != "f":
        return False
    height, width = as_planes(image).shape[2:]
    cells = sum((height // stride) * (width // stride) for stride in STRIDES)
    has_boxes = any(
        o.ndim == 3 and o.shape[1] == first.shape[1] and 4 in (first.shape[2], o.shape[2]) for o in others
    )
    is_dense = not {cells, 3 * cells}.isdisjoint(first.shape[1:]) and min(first.shape[1:]) > 4
    is_listed = first.shape[2] == 6 and are_shares(first[..., 4]) and not (first[..., 5] % 1).any()
    return has_boxes or is_dense or is_listed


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
