"""Decoding, resizing and cropping of images, which are [height, width, channels]."""

import io
import warnings

import numpy as np
from PIL import Image, UnidentifiedImageError

from lpcore import Array, InputError

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # some of Pillow's others run outside programs
MAX_PIXELS = 80_000_000


def opened(content: bytes, name: object, mode: str = "RGB") -> Image.Image:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=FORMATS) as image,
        ):
            check_size(image.height, image.width)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                return Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8)).convert(mode)
            return image.convert(mode)
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"{name} is not a readable image: {cause}. Replace or remove it.") from error


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"{height}×{width} is more than the limit of {MAX_PIXELS:,} pixels")


def smoothed(image: Array, height: int, width: int) -> Array:
    """Pillow's bilinear resizing, and so torchvision's, which averages when it shrinks."""
    check_size(height, width)
    planes = (Image.fromarray(image[..., channel]) for channel in range(image.shape[-1]))
    return np.stack(
        [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes], -1
    )


def sampled(image: Array, height: int, width: int) -> Array:
    """TensorFlow's and OpenCV's bilinear resizing, which reads only the four nearest pixels."""
    check_size(height, width)
    for axis, length in enumerate((height, width)):
        old = image.shape[axis]
        places = ((np.arange(length) + 0.5) * old / length - 0.5).clip(0, old - 1)
        before = places.astype(int)
        weight = (places - before).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        image = (
            image.take(before, axis) * (1 - weight)
            + image.take(np.minimum(before + 1, old - 1), axis) * weight
        )
    return image


def cropped(image: Array, top: int, left: int, height: int, width: int) -> Array:
    """A part of the image. What lies outside the image is black."""
    check_size(height, width)
    rows, columns = image.shape[:2]
    margins = ((max(0, -top), max(0, top + height - rows)), (max(0, -left), max(0, left + width - columns)))
    top, left = max(top, 0), max(left, 0)
    return np.pad(image, (*margins, (0, 0)))[top : top + height, left : left + width]
