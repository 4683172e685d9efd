"""Brings an image to the model's size."""

from typing import NamedTuple

from attrs import frozen
from PIL import Image

MAX_PIXELS = 80_000_000
LETTERBOX_GREY = 114

Size = tuple[int, int]


class Placement(NamedTuple):
    """An image is resized from `original` to `size`, and its corner put at `corner` of a `canvas`. All are (x, y)."""

    original: Size
    size: tuple[float, float]
    corner: tuple[float, float]
    canvas: Size

    def apply(self, image: Image.Image, interpolation: str, fill: int) -> Image.Image:
        width, height, left, top = map(round, (*self.size, *self.corner))
        if width * height > MAX_PIXELS:
            raise ValueError(f"it would be resized to {width}×{height} pixels")
        colour = fill if image.mode == "I" else (fill,) * len(image.getbands())
        result = Image.new(image.mode, self.canvas, colour)
        result.paste(image.resize((width, height), Image.Resampling[interpolation.upper()]), (left, top))
        return result


@frozen
class Geometry:
    fit: str
    size: Size | None = None
    """Height and width; for `keep`, the shorter side and the limit of the longer. None keeps the size."""
    crop_share: tuple[float, float] = (1.0, 1.0)
    """The shares of the resized height and width that the centre crop keeps."""
    interpolation: str = "bilinear"
    spares_prescaled: bool = False
    """A square between the cropped and the resized size has been prepared already, and is only cropped."""

    def place(self, original: Size) -> Placement:
        if self.size is None or self.fit == "keep":
            size = _within(original, *sorted(self.size)) if self.size else original
            return Placement(original, size, (0, 0), size)
        (width, height), canvas = original, self.size[::-1]
        if self.fit == "letterbox":
            factor = min(canvas[0] / width, canvas[1] / height)
            size = (max(1, round(width * factor)), max(1, round(height * factor)))
            return Placement(original, size, ((canvas[0] - size[0]) // 2, (canvas[1] - size[1]) // 2), canvas)
        down, across = (
            int(side / share + 1e-6) for side, share in zip(self.size, self.crop_share, strict=True)
        )
        if self.fit == "stretch":
            size = (across, down)
        elif self.spares_prescaled and width == height and max(canvas) <= width <= min(across, down):
            size = original
        elif across * height >= down * width:
            size = (across, across * height // width)
        else:
            size = (down * width // height, down)
        return Placement(
            original, size, (-((size[0] - canvas[0]) // 2), -((size[1] - canvas[1]) // 2)), canvas
        )

    def apply(self, image: Image.Image) -> Image.Image:
        fill = LETTERBOX_GREY if self.fit == "letterbox" else 0
        return self.place(image.size).apply(image, self.interpolation, fill)


def _within(original: Size, shorter: int, limit: int) -> Size:
    """The size with that shorter side, unless the longer would pass its limit. It is rounded as DETR does."""
    short, long = sorted(original)
    exact = limit * short / long if long / short * shorter > limit else shorter
    if round(exact) == short:
        return original
    size = (max(1, round(exact)), int(exact * long / short))
    return size if original[0] < original[1] else size[::-1]
