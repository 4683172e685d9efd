"""iLiT's transforms. A name such as Resize meant each framework's own operation, and they differ."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lpcore import Array, InputError
from lpcore_compat.data import pixels
from lpcore_compat.leaves import choice, number, several, truth, whole
from lpcore_compat.schema import Section, checked

CROP_ATTEMPTS = 10

_SIZE = several(whole(1), 1, 2)
_BY_CHANNEL = several(number(), 1, 3)
_IMAGENET = {"height": whole(1), "width": whole(1), "mean_value": _BY_CHANNEL, "scale": number()}


def _sized(**others: Any) -> Section:
    return Section({"size": _SIZE, **others}, required=("size",), bare="size")


SCHEMA: Mapping[str, Any] = {
    "Resize": _sized(keep_ratio=truth),
    "CenterCrop": _sized(),
    "RandomResizedCrop": _sized(scale=several(number(0), 2), ratio=several(number(0), 2)),
    "RandomHorizontalFlip": {"p": number()},
    "RandomFlipLeftRight": {},
    "ToTensor": {},
    "Normalize": {"mean": _BY_CHANNEL, "std": several(number(0), 1, 3)},
    "Reshape": Section({"shape": several(whole(-1))}, required=("shape",), bare="shape"),
    "ParseDecodeImagenet": {},
    "BilinearImagenet": Section(_IMAGENET | {"central_fraction": number()}, required=("height", "width")),
    "ResizeCropImagenet": Section(
        _IMAGENET
        | {
            "resize_side": whole(1),
            "random_crop": truth,
            "slice_crop": truth,
            "random_flip_left_right": truth,
        },
        required=("height", "width"),
    ),
    "QuantizedInput": {"dtype": choice("int8", "uint8"), "scale": number()},
}


class Transforms:
    """Each method is named after a transform. Images stay channels last until all are applied."""

    def __init__(self, framework: str, random: np.random.Generator) -> None:
        self._framework, self._random = framework, random
        self.channels_first = False

    def _resized(self, image: Array, height: int, width: int) -> Array:
        return (pixels.smoothed if self._framework == "pytorch" else pixels.sampled)(image, height, width)

    def _sides(self, size: Sequence[int]) -> tuple[int, int]:
        """Height and width, which Gluon states the other way round."""
        return (size[-1], size[0]) if self._framework == "mxnet" else (size[0], size[-1])

    def Resize(self, image: Array, size: Sequence[int], keep_ratio: bool = False) -> Array:
        if len(size) == 2 or not (keep_ratio or self._framework == "pytorch"):
            return self._resized(image, *self._sides(size))
        rows, columns = image.shape[:2]
        return self._resized(image, *(size[0] * side // min(rows, columns) for side in (rows, columns)))

    def CenterCrop(self, image: Array, size: Sequence[int]) -> Array:
        height, width = self._sides(size)
        rounded = round if self._framework == "pytorch" else math.floor
        top, left = rounded((image.shape[0] - height) / 2), rounded((image.shape[1] - width) / 2)
        return pixels.cropped(image, top, left, height, width)

    def RandomResizedCrop(
        self,
        image: Array,
        size: Sequence[int],
        scale: Sequence[float] = (0.08, 1),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
    ) -> Array:
        rows, columns = image.shape[:2]
        for _ in range(CROP_ATTEMPTS):
            area = rows * columns * self._random.uniform(min(scale), max(scale))
            aspect = math.exp(self._random.uniform(math.log(min(ratio)), math.log(max(ratio))))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= rows and 0 < width <= columns:
                image = self._random_crop(image, height, width)
                break
        return self._resized(image, *self._sides(size))

    def _random_crop(self, image: Array, height: int, width: int) -> Array:
        top, left = self._random.integers(np.maximum(np.subtract(image.shape[:2], (height, width)), 0) + 1)
        return pixels.cropped(image, top, left, height, width)

    def RandomHorizontalFlip(self, image: Array, p: float = 0.5) -> Array:
        return image[:, ::-1] if self._random.random() < p else image

    RandomFlipLeftRight = RandomHorizontalFlip

    def ToTensor(self, image: Array) -> Array:
        self.channels_first = self._framework != "tensorflow"
        return image / np.float32(255)

    def Normalize(self, image: Array, mean: Sequence[float] = (0,), std: Sequence[float] = (1,)) -> Array:
        return np.asarray((image - np.array(mean, np.float32)) / np.array(std, np.float32))

    def Reshape(self, image: Array, shape: Sequence[int]) -> Array:
        image, self.channels_first = self.laid_out(image), False
        return image.reshape(shape)

    def BilinearImagenet(
        self,
        image: Array,
        height: int,
        width: int,
        central_fraction: float = 0.875,
        mean_value: Sequence[float] = (0,),
        scale: float = 1,
    ) -> Array:
        rows, columns = image.shape[:2]
        top, left = (int((side - side * (central_fraction or 1)) / 2) for side in (rows, columns))
        image = pixels.sampled(
            pixels.cropped(image, top, left, rows - 2 * top, columns - 2 * left), height, width
        )
        return self.Normalize(image / 127.5 - 1, mean_value) * scale

    def ResizeCropImagenet(
        self,
        image: Array,
        height: int,
        width: int,
        resize_side: int = 256,
        random_crop: bool = False,
        slice_crop: bool = False,  # another way to cut out the same pixels
        random_flip_left_right: bool = False,
        mean_value: Sequence[float] = (0,),
        scale: float = 1,
    ) -> Array:
        factor = resize_side / min(image.shape[:2])
        image = pixels.sampled(image, round(image.shape[0] * factor), round(image.shape[1] * factor))
        image = (
            self._random_crop(image, height, width)
            if random_crop
            else self.CenterCrop(image, (height, width))
        )
        image = self.RandomHorizontalFlip(image) if random_flip_left_right else image
        return self.Normalize(image, mean_value) * scale

    def ParseDecodeImagenet(self, image: Array) -> Array:
        """Does nothing, since records are always decoded."""
        return image

    def QuantizedInput(self, image: Array, **_: Any) -> Array:
        """Does nothing, since a model of lpcore's takes the original's inputs."""
        return image

    def laid_out(self, image: Array) -> Array:
        return image.transpose(2, 0, 1) if self.channels_first else image


def pipeline(steps: Sequence[Any], framework: str, seed: int) -> Callable[[Array, int], Array]:
    """A function of an image and its number, which makes its random choices the same in any order."""
    named = ({step: None} if isinstance(step, str) else step for step in steps)
    parsed = [
        pair for step in named for pair in checked(step, SCHEMA, "The reader", "transform").take().items()
    ]

    def apply(image: Array, number: int) -> Array:
        transforms = Transforms(framework, np.random.default_rng([seed, number]))
        for name, arguments in parsed:
            try:
                image = getattr(transforms, name)(image, **arguments)
            except (ValueError, TypeError, IndexError) as error:
                raise InputError(
                    f"The transform {name} fails on an image of shape {list(image.shape)}: {error}. "
                    "Check its arguments, and the order of the transforms."
                ) from error
        return transforms.laid_out(image).astype(np.float32)

    return apply
