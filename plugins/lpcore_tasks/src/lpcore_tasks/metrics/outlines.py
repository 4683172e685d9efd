"""The masks and keypoints that come with boxes, and how alike two detections' are."""

from typing import Self, TypeAlias

import numpy as np
from attrs import frozen

from lpcore import Array

SIGMA = 0.05  # of keypoint similarity. COCO's run from 0.025 for a nose to 0.107 for a hip.


@frozen(eq=False)
class Keypoints:
    points: Array
    """[rows, keypoints, 2 or 3]: x and y in the input's pixels, and perhaps how visible each is."""
    boxes: Array

    def likeness(self, row: int, original: Self, its_row: int) -> float:
        """COCO's keypoint similarity. Visible points count the most, and a change of visibility is a loss."""
        own, its = self.points[row].astype(np.float64), original.points[its_row].astype(np.float64)
        area = np.prod(original.boxes[its_row, 2:] - original.boxes[its_row, :2])
        near = np.exp(-np.square(own[:, :2] - its[:, :2]).sum(1) / (2 * area * (2 * SIGMA) ** 2))
        seen = np.clip([own[:, 2], its[:, 2]], 0, 1) if own.shape[1] == 3 else np.ones((2, len(own)))
        return float(np.average(near * (1 - np.abs(seen[0] - seen[1])), weights=seen.max(0) + 1e-6))


@frozen(eq=False)
class Masks:
    """A mask for each row, which is on above a threshold."""

    planes: Array
    threshold: float

    def likeness(self, row: int, original: Self, its_row: int) -> float:
        return _overlap(self.planes[row] > self.threshold, original.planes[its_row] > self.threshold)


@frozen(eq=False)
class MixedMasks:
    """YOLO's masks: each row mixes the prototypes, and is cut to its box."""

    prototypes: Array
    """[prototypes, height, width]."""
    weights: Array
    boxes: Array
    """In the prototypes' pixels."""

    def mask(self, row: int) -> Array:
        left, top, right, bottom = np.ceil(np.clip(self.boxes[row], 0, 2**16)).astype(int)
        mask = np.zeros(self.prototypes.shape[1:], bool)
        inside = self.prototypes[:, top:bottom, left:right]
        mask[top:bottom, left:right] = np.tensordot(self.weights[row].astype(np.float32), inside, 1) > 0
        return mask

    def likeness(self, row: int, original: Self, its_row: int) -> float:
        return _overlap(self.mask(row), original.mask(its_row))


Outlines: TypeAlias = Keypoints | Masks | MixedMasks


def _overlap(one: Array, other: Array) -> float:
    """Intersection over union. Two empty masks agree."""
    union = np.count_nonzero(one | other)
    return float(np.count_nonzero(one & other) / union) if union else 1.0
