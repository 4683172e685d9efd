"""Fashion-MNIST, from Debian's package."""

from __future__ import annotations

import gzip
import os
from pathlib import Path

import numpy as np

from benchmarks.metrics import Array

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def read(part: str) -> tuple[Array, Array]:
    """Images as [samples, 1, 28, 28] from 0 to 1, and labels. The parts are `train` and `t10k`."""
    if not FOLDER.is_dir():
        raise SystemExit("Install Debian's dataset-fashion-mnist, or set FASHION_MNIST to the data's folder.")
    images, labels = (
        np.frombuffer(
            gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 1, 28, 28).astype(np.float32) / 255, labels.astype(np.int64)
