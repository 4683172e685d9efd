"""Data for PaddleOCR's models: the starts of SST-2 sentences, drawn over faded photographs."""

from __future__ import annotations

import itertools
import random

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks import samples
from benchmarks.metrics import TEXT, Array
from benchmarks.paths import asset, model_file
from benchmarks.workloads import Workload

LINE_CHARACTERS, PAGE_SIDE = 20, 384


class _Press:
    def __init__(self) -> None:
        self._texts = iter(samples.shuffled(asset("sst2/calib.tsv").read_text("utf-8").splitlines()[1:]))
        listed = asset("imagenet/eval.txt").read_text().splitlines()
        self._photos = itertools.cycle(samples.shuffled([line.split()[0] for line in listed] * 2))

    def text(self) -> str:
        text = "".join(character for character in next(self._texts).split("\t")[0] if character.isascii())
        return " ".join(text[:LINE_CHARACTERS].split())

    def print(self, size: tuple[int, int], *lines: tuple[str, tuple[int, int], int]) -> Array:
        """An image from −1 to 1, with each line at its place and in its size."""
        with Image.open(asset(f"imagenet/{next(self._photos)}")) as photo:
            ground = photo.convert("RGB").resize(size)
        image = Image.blend(ground, Image.new("RGB", size, "white"), 0.6)
        for text, place, height in lines:
            ImageDraw.Draw(image).text(place, text, "black", ImageFont.load_default(height))
        return (np.asarray(image) / 127.5 - 1).transpose(2, 0, 1).astype(np.float32)


def lines(workload: Workload) -> None:
    """One line to an image, labelled with the classes of its characters."""
    alphabet = samples.session(model_file(workload.model)).get_modelmeta().custom_metadata_map["character"]
    classes = {character: number for number, character in enumerate([*alphabet.splitlines(), " "], 1)}
    press = _Press()
    for split, count in {"calib": 100, "eval": 500, "unseen": 200}.items():
        texts, labels = [press.text() for _ in range(count)], np.zeros((count, LINE_CHARACTERS), np.int64)
        for row, text in zip(labels, texts, strict=True):
            row[: len(text)] = [classes[character] for character in text]
        images = np.stack([press.print((320, 48), (text, (6, 8), 26)) for text in texts])
        np.savez(workload.file(split), x=images, labels=labels)


def turned_lines(workload: Workload) -> None:
    """Every second line is upside down."""
    press = _Press()
    for split, count in {"calib": 100, "eval": 700, "unseen": 500}.items():
        images = np.stack([press.print((192, 48), (press.text(), (6, 8), 26)) for _ in range(count)])
        images[1::2] = images[1::2, :, ::-1, ::-1]
        np.savez(workload.file(split), x=images, labels=np.arange(count) % 2)


def pages(workload: Workload) -> None:
    """Four lines to a page, without labels."""
    press, rng, detect = _Press(), random.Random(0), samples.in_onnx_runtime(model_file(workload.model))

    def page() -> Array:
        tops = (row * PAGE_SIDE // 4 + rng.randrange(50) for row in range(4))
        placed = ((press.text(), (rng.randrange(80), top), rng.randrange(16, 34)) for top in tops)
        return press.print((PAGE_SIDE, PAGE_SIDE), *placed)

    for split, count in {"calib": 100, "eval": 200, "unseen": 100}.items():
        images = np.stack([page() for _ in range(count)])
        np.savez(workload.file(split), x=images)
        np.save(
            samples.masks_file(workload, split), [detect({"x": image[None]})[0] > TEXT for image in images]
        )
