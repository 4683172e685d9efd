"""lpcore's own way from an image to an input, and its presets."""

from typing import Any, Protocol

import numpy as np
from attrs import frozen
from PIL import Image

from lpcore import Array, Arrays
from lpcore_tasks.images.geometry import Geometry, Placement, Size

MODES = {3: "RGB", 1: "L", 4: "RGBA"}  # by the number of channels, the likeliest first
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class Preparer(Protocol):
    """Turns images into a model's input."""

    @property
    def key(self) -> str:
        """Whatever decides the result of `prepare`, which is cached under it."""

    @property
    def reduces_labels(self) -> bool:
        """Whether a mask's 0 is unlabelled, and its classes count from 1."""

    def prepare(self, image: Image.Image) -> Arrays:
        """`pixels` as [height, width, channels], and if some may be padding, `real`, which is false there."""

    def tensor(self, pixels: Array, dtype: str) -> Array:
        """Several images' `pixels`, as the model takes them."""

    def place(self, original: Size) -> Placement:
        """Where an image of this width and height lies in the input."""


@frozen
class Preprocessing:
    geometry: Geometry
    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    channels: str = "rgb"
    layout: str = "nchw"
    mode: str = "RGB"
    reduces_labels: bool = False

    @property
    def key(self) -> str:
        return f"{self.geometry} {self.mode}"

    def prepare(self, image: Image.Image) -> Arrays:
        return {"pixels": np.atleast_3d(np.asarray(self.geometry.apply(image.convert(self.mode))))}

    def tensor(self, pixels: Array, dtype: str) -> Array:
        """[samples, height, width, channels] of uint8, as the model takes it."""
        if self.channels == "bgr" and pixels.shape[-1] == 3:
            pixels = pixels[..., ::-1]
        # A table for each channel costs a fraction of the arithmetic on every pixel.
        levels = (np.arange(256)[:, None] * self.scale - self.mean) / self.std
        tables = np.broadcast_to(levels, (256, pixels.shape[-1])).T.astype(dtype)
        planes = [table.take(pixels[..., channel]) for channel, table in enumerate(tables)]
        return np.stack(planes, axis=1 if self.layout == "nchw" else -1)

    def place(self, original: Size) -> Placement:
        return self.geometry.place(original)


_IMAGENET: dict[str, Any] = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}
_CENTRE = Geometry("crop", (224, 224), crop_share=(0.875, 0.875), spares_prescaled=True)
PRESETS = {
    "imagenet": Preprocessing(_CENTRE, **_IMAGENET),
    "inception": Preprocessing(_CENTRE, mean=(0.5,), std=(0.5,)),
    "clip": Preprocessing(
        Geometry("crop", (224, 224), interpolation="bicubic"), mean=CLIP_MEAN, std=CLIP_STD
    ),
    "caffe": Preprocessing(_CENTRE, scale=1, mean=(103.939, 116.779, 123.68), channels="bgr"),
    "yolo": Preprocessing(Geometry("letterbox", (640, 640))),
    "detr": Preprocessing(Geometry("keep", (800, 1333)), **_IMAGENET),
    "unit": Preprocessing(Geometry("stretch")),
    "raw": Preprocessing(Geometry("stretch"), scale=1),
}
