"""Files in iLiT's forms. It imports no framework, so that each framework's tests can use it."""

import io
import json
import struct
from pathlib import Path

import google_crc32c
import numpy as np
from PIL import Image

from lpcore import ReadRequest, TensorSpec
from lpcore.cli.commands import build_app
from lpcore.config.resolve import settings_from
from lpcore.registry import Registry

MEAN, STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def written(folder, text, name="conf.yaml"):
    (path := folder / name).write_text(text if isinstance(text, str) else json.dumps(text, indent=2))
    return path


def settings_of(path):
    return settings_from(Registry(), path, {})


def command(*arguments):
    """`lpcore`, in this process. Returns its exit code."""
    words = list(map(str, arguments))
    return build_app(Registry(), words)(words, standalone_mode=False) or 0


def with_paths(sample, folder, **paths):
    """A copy of a public file, in which `/path/to/NAME/dataset` is the path given as NAME.

    Its objective is size, so that the result does not depend on timings.
    """
    text = sample.read_text().replace("\ntuning:\n", "\ntuning:\n  objective: modelsize\n")
    for name, path in paths.items():
        assert f"/path/to/{name}/dataset" in text
        text = text.replace(f"/path/to/{name}/dataset", str(path))
    return written(folder, text)


def request(*shape, batch_size=4, dtype="float32"):
    return ReadRequest([TensorSpec("x", dtype, ("batch", *shape))], [], batch_size, Path("model.onnx"))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(content := io.BytesIO(), kind)
    return content.getvalue()


def write_folder(root, images, classes):
    for number, (pixels, name) in enumerate(zip(images, classes, strict=True)):
        (root / str(name)).mkdir(parents=True, exist_ok=True)
        (root / str(name) / f"{number:04}.bmp").write_bytes(encoded(pixels, "BMP"))
    return root


def framed(pixels):
    """Enlarged to 224 pixels inside a frame of 16, which ImageNet's usual crop cuts off again."""
    factor = 224 // len(pixels)
    return np.pad(pixels.repeat(factor, 0).repeat(factor, 1), ((16, 16), (16, 16), (0, 0)))


def digits():
    """scikit-learn's, as 8×8 colour images, and their labels."""
    from sklearn.datasets import load_digits

    found = load_digits()
    return (found.images * 15).astype(np.uint8)[..., None].repeat(3, -1), found.target


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def example(image, label, key="image/encoded"):
    features = {
        key: _field(1, _field(1, image)),
        "image/class/label": _field(3, _field(1, _varint(label % 2**64))),
    }
    return _field(1, b"".join(_field(1, _field(1, k.encode()) + _field(2, v)) for k, v in features.items()))


def write_records(path, records):
    def with_checksum(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(with_checksum(struct.pack("<Q", len(r))) + with_checksum(r) for r in records))
    return path
