"""MediaPipe's selfie segmenter, tuned for size without labels, and checked on photographs that the run never saw."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import lpcore
from benchmarks.metrics import Array
from benchmarks.paths import asset
from benchmarks.tensorflow.plain import runner

SIZE = (256, 256)


def photographs() -> Array:
    paths = sorted(asset("coco/images").rglob("*.jpg"))
    images = [Image.open(path).convert("RGB").resize(SIZE, Image.Resampling.BILINEAR) for path in paths]
    return np.stack(images).astype(np.float32) / 255


def masks(path: Path, images: Array) -> Array:
    segment = runner(path)
    return np.concatenate([segment(image[None]) for image in images]) > 0.5


def run(name: str, work: Path) -> dict[str, Any]:
    source, images = asset("models/selfie/selfie_segmentation.tflite"), photographs()
    seen, unseen = images[::2], images[1::2]
    start = time.perf_counter()
    result = lpcore.tune(source, data=seen, objective="size", threads=1, out=work / name)
    seconds = time.perf_counter() - start
    print(result, flush=True)
    path = result.folder / (result.details["model"] or result.details["closest"])
    expected, found = masks(source, unseen), masks(path, unseen)
    return {
        "status": result.status,
        "seconds": seconds,
        "shipped_bytes": source.stat().st_size,
        "size_bytes": path.stat().st_size,
        "unseen": len(unseen),
        "iou": float(np.sum(expected & found) / np.sum(expected | found)),
    }
