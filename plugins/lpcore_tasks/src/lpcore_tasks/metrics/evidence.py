"""What the original model's outputs on a few images show about its head."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays
from lpcore_tasks.metrics.heads import Extras, Size, grids
from lpcore_tasks.metrics.sources import Source, named

SLACK = 0.01  # how far rounding may take a score out of 0 to 1, in an original that is itself quantized
MOST_QUERIES = 1000  # a head with more rows than this has one for each anchor
ENOUGH_BOXES = 8  # so many centres and sizes do not all pass for corners by chance
USUAL_PROTOTYPES, FEWEST_PROTOTYPES = 32, 8


def are_shares(array: Array) -> bool:
    return bool(((array >= -SLACK) & (array <= 1 + SLACK)).all())


def are_classes(array: Array) -> bool:
    return not (array % 1).any() and not (array < 0).any()


@frozen(eq=False)
class Seen:
    """The original's outputs for one image."""

    own: Arrays
    table: Array
    size: Size
    channels_last: bool
    """Of the input."""


@frozen(eq=False, slots=False)
class Evidence:
    source: Source
    images: Sequence[Seen]

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([image.table for image in self.images])

    @cached_property
    def used(self) -> Array:
        """The rows that are not padding, which is all 0 or all −1."""
        boxes = self.rows[:, :4]
        return np.asarray(self.rows[boxes.any(1) & (boxes != -1).any(1)])

    @cached_property
    def anchors_per_cell(self) -> int:
        """1 or 3 if the number of rows follows from the input's size, as in a YOLO head, or else 0."""
        for count in (1, 3):
            if all(len(image.table) / count in grids(image.size) for image in self.images):
                return count
        return 0

    @property
    def is_short(self) -> bool:
        """Whether the rows are queries or finished detections, and not anchors."""
        return not self.anchors_per_cell and max(len(image.table) for image in self.images) <= MOST_QUERIES

    @cached_property
    def in_shares(self) -> bool:
        """Whether boxes are shares of the input. The median is deaf to a few wild anchors."""
        return bool(np.median(self.used[:, :4].max(1)) <= 1.5)

    @cached_property
    def _ordered(self) -> Array:
        """For each distinct box, whether its last two numbers exceed its first two, as corners do."""
        boxes = np.unique(self.used[:, :4].astype(np.float32), axis=0)
        return np.asarray((boxes[:, 2:] >= boxes[:, :2]).all(1))

    @property
    def may_be_corners(self) -> bool:
        return bool(self._ordered.mean() >= 0.8)

    def are_corners(self, enough: int = ENOUGH_BOXES) -> bool:
        """Whether the boxes plainly are."""
        return bool(self._ordered.mean() >= 0.98 and len(self._ordered) >= enough)

    def extras_in_table(self, first: int, keypoints: tuple[int, ...]) -> Extras:
        """The masks' weights or the keypoints that end the rows, from the column `first` at the earliest."""
        if keypoints:
            return Extras(keypoints[0] * keypoints[1], point_size=keypoints[1])
        return self._prototypes(first) or self._keypoints(first) or Extras()

    def extras_beside(self) -> Extras:
        """The further outputs that have a mask or keypoints for each box."""
        own = max(self.images, key=lambda image: len(image.table)).own
        rows = own[self.source.outputs[0]].size // 4
        rest = {
            n: a for n, a in own.items() if n not in self.source.outputs and a.ndim > 2 and len(a) == rows
        }
        points = next((n for n, a in rest.items() if a.ndim == 3 and a.shape[2] in (2, 3)), None)
        masks = named(rest, "mask")
        is_shared = masks is not None and all(are_shares(image.own[masks]) for image in self.images)
        return Extras(points=points, masks=masks, mask_threshold=0.5 if is_shared else 0.0)

    def _prototypes(self, first: int) -> Extras | None:
        image = self.images[0]
        for name, array in image.own.items():
            for is_last in (image.channels_last, not image.channels_last) if array.ndim == 3 else ():
                count, height, width = np.moveaxis(array, -1 if is_last else 0, 0).shape
                is_picture = height * image.size[0] == width * image.size[1] and image.size[0] % width == 0
                # Weights have either sign, which tells them from the class scores beside a feature map.
                if (
                    is_picture
                    and FEWEST_PROTOTYPES <= count <= self.rows.shape[1] - first
                    and (count == USUAL_PROTOTYPES or not are_shares(self.rows[:, -count:]))
                ):
                    return Extras(count, prototypes=name, channels_last=is_last)
        return None

    def _keypoints(self, first: int) -> Extras | None:
        """The longest run of last columns that is x and y, or x, y and visibility, over and over."""
        used = self.used[:: max(1, len(self.used) // 2000)].astype(np.float64)
        is_point, width = self._are_points(used), used.shape[1]
        for start in range(first, width - 1):
            for size in (3, 2):
                is_whole = (width - start) % size == 0 and is_point[start::size].all()
                if is_whole and (size == 2 or are_shares(used[:, start + 2 :: 3])):
                    return Extras(width - start, point_size=size)
        return None

    def _are_points(self, used: Array) -> Array:
        """For each column, whether it and the next are an x and a y."""
        if not self.in_shares:
            is_place = (used.max(0) > 1.5) & (np.median(used, axis=0) > 0)
            return np.asarray(is_place[:-1] & is_place[1:])
        # Shares have the range of scores, but they move with their box.
        centres, sides = used[:, :2], used[:, 2:4]
        if self.may_be_corners:
            centres, sides = (centres + sides) / 2, sides - centres
        x, y = ((np.abs(used - centres[:, [n]]) <= sides[:, [n]] + 0.1) & (used > 0.01) for n in (0, 1))
        return np.asarray((x[:, :-1] & y[:, 1:]).mean(0) >= 0.7)
