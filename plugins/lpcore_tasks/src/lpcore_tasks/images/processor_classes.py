"""The image processors of transformers that lpcore reproduces without it.

Each class is its defaults in transformers 5. A setting that is not among them is not understood for that class.
A test compares every entry with transformers' own class.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import evolve
from PIL import Image

from lpcore_tasks.files import expecting
from lpcore_tasks.images.geometry import MAX_PIXELS, Geometry
from lpcore_tasks.images.preprocessing import CLIP_MEAN, CLIP_STD, IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from lpcore_tasks.images.processor_config import FORM, ProcessorConfig

Settings = Mapping[str, Any]


class NotReproducedError(Exception):
    """Names the class or the setting that only transformers can run."""


_VIT: Settings = {
    "do_resize": True,
    "size": 224,
    "default_to_square": True,  # or else a single number is the shorter side
    "resample": Image.Resampling.BILINEAR,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
}
_BICUBIC: Settings = {**_VIT, "resample": Image.Resampling.BICUBIC}
_IMAGENET: Settings = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_OPENAI: Settings = {"image_mean": CLIP_MEAN, "image_std": CLIP_STD}
_CROPPED: Settings = {"default_to_square": False, "do_center_crop": True, "crop_size": 224}
_UNCROPPED: Settings = {"do_center_crop": False, "crop_size": 224}
_MASKS: Settings = {"do_reduce_labels": False, "reduce_labels": False}
# Without a pad_size, images are padded only to the largest of a batch, and ours are all of one size.
_BOXES: Settings = {
    "default_to_square": False,
    "do_pad": True,
    "format": None,
    "do_convert_annotations": True,
}
_DETR: Settings = {**_VIT, **_IMAGENET, **_BOXES, "size": 800, "max_size": 1333}

CLASSES: Mapping[str, Settings] = {
    "Beit": {**_BICUBIC, **_UNCROPPED, **_MASKS},
    "Bit": {**_BICUBIC, **_OPENAI, **_CROPPED},
    "Blip": {**_BICUBIC, **_OPENAI, "size": 384},
    "ChineseCLIP": {**_BICUBIC, **_OPENAI, **_CROPPED},
    "CLIP": {**_BICUBIC, **_OPENAI, **_CROPPED},
    "ConditionalDetr": _DETR,
    "ConvNext": {**_BICUBIC, "size": 384, "default_to_square": False, "crop_pct": 0.875},
    "DeformableDetr": _DETR,
    "DeiT": {**_BICUBIC, **_CROPPED, "size": 256, "default_to_square": True},
    "Detr": _DETR,
    "EfficientNet": {
        **_BICUBIC,
        **_UNCROPPED,
        "size": 346,
        "crop_size": 289,
        "rescale_offset": False,
        "include_top": True,
    },
    "Levit": {**_BICUBIC, **_IMAGENET, **_CROPPED},
    "MobileNetV1": {**_VIT, **_CROPPED, "size": 256},
    "MobileNetV2": {**_VIT, **_CROPPED, **_MASKS, "size": 256},
    "MobileViT": {
        **{key: value for key, value in _BICUBIC.items() if key != "do_normalize"},
        **_CROPPED,
        **_MASKS,
        "crop_size": 256,
        "do_flip_channel_order": True,
    },
    "OwlViT": {**_BICUBIC, **_OPENAI, **_UNCROPPED, "size": 768, "crop_size": 768},
    "PoolFormer": {**_BICUBIC, **_IMAGENET, **_CROPPED, "crop_pct": 0.9},
    "Pvt": {**_BICUBIC, **_IMAGENET},
    "RTDetr": {**_VIT, **_IMAGENET, **_BOXES, "size": (640, 640), "do_normalize": False},
    "Segformer": {**_VIT, **_IMAGENET, **_MASKS, "size": 512},
    "Siglip": {**_BICUBIC, "size": (224, 224), "default_to_square": False},
    "ViT": _VIT,
}

MODEL_TYPES: Mapping[str, str] = {
    **{
        name.lower(): name
        for name in ("Beit", "Bit", "Blip", "CLIP", "DeiT", "Detr", "EfficientNet", "Levit")
    },
    **{name.lower(): name for name in ("OwlViT", "PoolFormer", "Pvt", "Segformer", "Siglip")},
    **dict.fromkeys(("convnext", "convnextv2", "cvt", "regnet", "resnet"), "ConvNext"),
    **dict.fromkeys(("dinov2", "focalnet", "hiera"), "Bit"),
    **dict.fromkeys(("mobilevit", "mobilevitv2"), "MobileViT"),
    **dict.fromkeys(("swiftformer", "swin", "swinv2", "vit", "vit_mae", "vit_msn"), "ViT"),
    "mobilenet_v1": "MobileNetV1",
    "mobilenet_v2": "MobileNetV2",
    "table-transformer": "Detr",
}

# These do not change the pixels of an RGB image.
_INERT = (
    "processor_class",
    "_processor_class",
    "_valid_processor_keys",
    "do_convert_rgb",
    "disable_grouping",
)
_OFF = {
    **dict.fromkeys(("do_center_crop", "do_pad", "do_normalize", "use_square_size"), False),
    "data_format": "channels_first",
    "do_flip_channels": True,  # MobileViT's old name for its default
}


def reproduced(config: ProcessorConfig) -> Preprocessing:
    """What the processor does, in our own terms."""
    with expecting(config.path, FORM):
        name = (config.name or MODEL_TYPES.get(config.model_type or "", "")).removesuffix("ImageProcessor")
        if name not in CLASSES:
            raise NotReproducedError(config.title)
        for key, value in config.settings.items():
            if key not in CLASSES[name] and key not in _INERT and value not in (None, _OFF.get(key)):
                raise NotReproducedError(f"the setting {key} of {config.title}")
        settings = {key: config.settings.get(key, default) for key, default in CLASSES[name].items()}
        interpolation = Image.Resampling(settings["resample"]).name.lower()
        geometry = evolve(_geometry(name, settings, config.title), interpolation=interpolation)
        if min(geometry.size or [1]) < 1 or min(geometry.crop_share) <= 0:
            raise ValueError("a size is not positive")
        channels = "bgr" if settings.get("do_flip_channel_order") else "rgb"
        return Preprocessing(geometry, *_values(settings), channels, reduces_labels=config.reduces_labels)


def _values(settings: Settings) -> tuple[float, tuple[float, ...], tuple[float, ...]]:
    """The scale, mean and deviation."""
    scale, mean, std = 1.0, np.zeros(1), np.ones(1)
    if settings.get("do_normalize"):
        mean, std = mean + settings["image_mean"], std * settings["image_std"]
    if settings["do_rescale"]:
        scale, mean = float(settings["rescale_factor"]), mean + bool(settings.get("rescale_offset"))
    if settings.get("include_top"):  # EfficientNet divides once more
        std = std * settings["image_std"]
    if not std.all():
        raise ValueError("an image_std is 0")
    return scale, tuple(map(float, mean)), tuple(map(float, std))


def _geometry(name: str, settings: Settings, title: str) -> Geometry:
    crop = _sides(settings["crop_size"]) if settings.get("do_center_crop") else None
    if not settings["do_resize"]:
        if crop:
            raise NotReproducedError(f"do_center_crop without do_resize in {title}")
        return Geometry("stretch")
    size = settings["size"]
    if isinstance(size, int) and not settings["default_to_square"]:
        size = {"shortest_edge": size, "longest_edge": settings.get("max_size")}
    edges = (
        {key: int(side) for key, side in size.items() if side is not None} if isinstance(size, dict) else {}
    )
    if edges.keys() == {"shortest_edge", "longest_edge"} and "max_size" in settings:
        return Geometry("keep", (edges["shortest_edge"], edges["longest_edge"]))
    if edges.keys() == {"shortest_edge"} and "format" not in settings:  # detectors need the longer side too
        return _by_shorter_side(name, settings, edges["shortest_edge"], crop)
    if edges.keys() - {"height", "width"} or "crop_pct" in settings:
        raise NotReproducedError(f"the size {settings['size']} of {title}")
    height, width = _sides(size)
    if crop:
        return Geometry("stretch", crop, (crop[0] / height, crop[1] / width))
    return Geometry("stretch", (height, width))


def _by_shorter_side(name: str, settings: Settings, side: int, crop: tuple[int, int] | None) -> Geometry:
    if name == "ConvNext":
        if side >= 384:
            return Geometry("stretch", (side, side))
        side, crop = int(side / settings["crop_pct"]), (side, side)
    elif name == "PoolFormer":
        side = int(side / (settings["crop_pct"] or 1))
    elif name == "Levit":
        side = int(256 / 224 * side)
    if crop:
        return Geometry("crop", crop, (crop[0] / side, crop[1] / side))
    return Geometry("keep", (side, MAX_PIXELS // side))


def _sides(size: Any) -> tuple[int, int]:
    height, width = (size["height"], size["width"]) if isinstance(size, dict) else np.broadcast_to(size, 2)
    return int(height), int(width)
