"""Prepares images with transformers' own image processor."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from attrs import Factory, frozen
from PIL import Image

from lpcore import Array, Arrays, InputError
from lpcore_tasks.images.geometry import Placement, Size
from lpcore_tasks.images.processor_config import CONFIG, TIMM, ProcessorConfig

_DARK, _LIGHT = 64, 192  # far enough from black and white that no interpolation is clipped


class UnavailableError(Exception):
    """Says why transformers gave no processor, and what to do."""


@frozen
class Processor:
    config: ProcessorConfig
    call: Any
    version: str
    layout: str
    mode: str
    _placements: dict[Size, Placement] = Factory(dict)

    @property
    def key(self) -> str:
        return f"{self.version} {type(self.call)} {self.config.settings} {self.mode}"

    @property
    def reduces_labels(self) -> bool:
        return self.config.reduces_labels

    def prepare(self, image: Image.Image) -> Arrays:
        try:
            outputs = self.call(image.convert(self.mode))
            pixels = np.asarray(outputs["pixel_values"][0]) if "pixel_values" in outputs else None
        except OSError:  # the image's fault
            raise
        except Exception as error:
            raise InputError(f"{self.config.title} in {self.config.path} fails: {_brief(error)}") from error
        if pixels is None or pixels.ndim != 3 or len(outputs["pixel_values"]) != 1:
            raise InputError(
                f"{self.config.title} in {self.config.path} gives tiles or tokens, and not one image. Prepare "
                "the images with --data FILE.py:FUNCTION."
            )
        real = {"real": np.asarray(outputs["pixel_mask"][0]).astype(bool)} if "pixel_mask" in outputs else {}
        return {"pixels": np.moveaxis(pixels, 0, -1).astype(np.float32), **real}

    def tensor(self, pixels: Array, dtype: str) -> Array:
        return np.ascontiguousarray(np.moveaxis(pixels, -1, 1) if self.layout == "nchw" else pixels, dtype)

    def shapes(self) -> set[tuple[int, ...]]:
        """The channels, height and width that a wide and a tall image get."""
        shapes = (self.prepare(Image.new("L", size))["pixels"].shape for size in ((96, 64), (64, 96)))
        return {(channels, height, width) for height, width, channels in shapes}

    def place(self, original: Size) -> Placement:
        if original not in self._placements:
            self._placements[original] = self._measure(original)
        return self._placements[original]

    def _measure(self, original: Size) -> Placement:
        """Sees where a square in the middle of an image ends up, which holds however a class resizes and pads."""
        side, blank = max(1, min(original) // 2), Image.new("L", original, _DARK)
        start, marked = (np.array(original) - side) // 2, blank.copy()
        marked.paste(Image.new("L", (side, side), _LIGHT), (int(start[0]), int(start[1])))
        seen = (self.prepare(marked)["pixels"] - self.prepare(blank)["pixels"]).mean(-1, np.float64)
        if not seen.any() or seen[[0, -1]].all(1).any() or seen[:, [0, -1]].all(0).any():
            raise InputError(
                f"It cannot be told where {self.config.title} puts an image of {original[0]}×{original[1]} "
                "pixels, so its boxes or mask cannot follow. Give --preprocess a preset."
            )
        centre = np.array(
            [np.average(np.arange(len(sums)) + 0.5, weights=sums) for sums in map(seen.sum, (0, 1))]
        )
        x, y = centre.astype(int)
        scale = np.array([seen[y].sum(), seen[:, x].sum()]) / seen[y, x] / side
        (width, height), (left, top) = scale * original, centre - scale * (start + side / 2)
        return Placement(original, (width, height), (left, top), (seen.shape[1], seen.shape[0]))


def load(config: ProcessorConfig, layout: str, mode: str) -> Processor:
    """The processor, from these settings alone: no other file is read, and no code of the repository runs."""
    packages = "transformers timm" if config.name == TIMM else "transformers"
    try:
        import transformers
    except ImportError as error:
        raise UnavailableError(f"Install it: pip install {packages}") from error

    named = {"image_processor_type": config.name} if config.name else {}
    files = {CONFIG: {**config.settings, **named}, "config.json": {"model_type": config.model_type}}
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in ({"config.json": config.settings} if config.name == TIMM else files).items():
                Path(folder, name).write_text(json.dumps(content))
            call = transformers.AutoImageProcessor.from_pretrained(
                folder, trust_remote_code=False, local_files_only=True
            )
    except Exception as error:  # a missing library, an unknown class or a bad setting
        raise UnavailableError(
            f"transformers {transformers.__version__} cannot load it ({_brief(error)}). "
            f"Try: pip install -U {packages} torchvision"
        ) from error
    return Processor(config, call, transformers.__version__, layout, mode)


def _brief(error: Exception) -> str:
    return " ".join(str(error).split()).split(". ")[0][:300].rstrip(".")
