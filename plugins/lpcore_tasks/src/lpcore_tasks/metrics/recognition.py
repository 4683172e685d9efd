"""Decides which head a detector has from the original's outputs, or refuses."""

from collections.abc import Iterator, Sequence

import numpy as np

from lpcore import Arrays, Batch, InputError, Observation
from lpcore_tasks.metrics.base import misfit
from lpcore_tasks.metrics.evidence import Evidence, Seen
from lpcore_tasks.metrics.heads import Head, Size
from lpcore_tasks.metrics.options import DetectionOptions
from lpcore_tasks.metrics.readings import SURE, is_rotated, readings
from lpcore_tasks.metrics.sources import sources


def input_size(batch: Batch) -> tuple[Size, bool]:
    """The size of the batch's images, and whether their channels come last."""
    image = max(batch.inputs.values(), key=lambda array: array.ndim)
    if image.ndim < 3:
        raise misfit("images as the input", [image])
    channels_last = image.shape[-1] <= 4
    height, width = image.shape[-3:-1] if channels_last else image.shape[-2:]
    return (width, height), channels_last


def shapes_of(outputs: Arrays) -> str:
    return ", ".join(f"{name} {list(array.shape)}" for name, array in outputs.items())


def recognise(observations: Sequence[Observation], options: DetectionOptions, metric: str) -> Head | None:
    """The one head that explains the outputs. None if they hold no box, and so show nothing."""
    evidence, is_named = list(_evidence(observations)), options.head != "auto"
    if evidence and not any(len(seen.used) for seen in evidence):
        return None
    possible = [
        (head, is_likely, seen)
        for seen in evidence
        if len(seen.used)
        for head, is_likely in readings(seen, options.keypoints)
    ]
    if is_named:
        found = sorted(
            (each for each in possible if each[0].name == options.head), key=lambda each: not each[1]
        )
    else:
        found = [each for each in possible if each[1]]
    heads: dict[str, Head] = {}
    for head, _, seen in found:
        if head.name not in heads and _gives_boxes(head, seen):
            heads[head.name] = head
    ids = observations[0].batch.extras.get("category_ids")
    fitting = [head for head in heads.values() if ids is not None and head.classes == ids.shape[1]]
    remaining = fitting or list(heads.values())
    if len(remaining) == 1:
        return remaining[0]
    outputs = f"The outputs ({shapes_of(observations[0].outputs)})"
    if remaining:
        raise InputError(
            f"{outputs} can be read as {' or as '.join(map(described, remaining))}, and their values do not tell "
            f"which. Set the metric's head, as in --set {metric}.head={remaining[0].name}."
        )
    if any(len(seen.used) and is_rotated(seen) for seen in evidence):
        raise InputError(
            f"{outputs} end in an angle, as an OBB model's do, and rotated boxes cannot be scored. Give a "
            "--metric or an --eval-fn of your own."
        )
    expected = f"a {options.head} head" if is_named else "a known detector"
    cause = ""
    if found:
        cause = f": read as {found[0][0].name}, their boxes have no size or lie outside the input"
    elif names := dict.fromkeys(head.name for head, _, seen in possible if _gives_boxes(head, seen)):
        cause = f": their shapes allow {' or '.join(names)}" + (
            "" if is_named else ", but their values are unusual"
        )
    raise InputError(
        f"{outputs} are not those of {expected}{cause}. Check --preprocess, set the metric's head, or give "
        "--postprocess a function that returns boxes, scores and labels. If the model is no detector, "
        "name another --metric."
    )


def described(head: Head) -> str:
    return (
        head.name
        if head.classes is None
        else f"{head.name} with {head.classes} class{'es' * (head.classes != 1)}"
    )


def _evidence(observations: Sequence[Observation]) -> Iterator[Evidence]:
    first, *others = (sources(each.outputs, each.batch.size) for each in observations)
    for source in (source for source in first if all(source in each for each in others)):
        images = []
        for each in observations:
            for sample in range(each.batch.size):
                own = source.own(each.outputs, sample)
                images.append(Seen(own, source.table(own), *input_size(each.batch)))
        if len({image.table.shape[1] for image in images}) > 1:
            continue
        seen = Evidence(source, images)
        if len(seen.used):
            source.check_batches(observations)
        yield seen


def _gives_boxes(head: Head, seen: Evidence) -> bool:
    """Whether nearly all of the head's best detections have a size, and their centre in the input."""
    scores, are_boxes = [], []
    for image in seen.images:
        with np.errstate(over="ignore", invalid="ignore"):
            found = head.candidates(image.table, head.corners(image.table, image.size), 0.01)
        starts, ends = found.boxes[:, :2], found.boxes[:, 2:]
        is_inside = np.abs((starts + ends) / 2 / image.size - 0.5) <= 0.6
        scores.append(found.scores)
        are_boxes.append(((ends - starts >= 0.5) & is_inside).all(1))
    joined = np.concatenate(scores)
    return not len(joined) or bool(
        np.concatenate(are_boxes)[joined >= min(SURE, joined.max() / 2)].mean() >= 0.9
    )
