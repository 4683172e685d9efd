"""Each case writes its model and data into a folder, and gives the arguments of `lpcore tune`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import fashion, models
from benchmarks.paths import asset, tokenizer_folder
from benchmarks.resources import made
from benchmarks.workloads import WORKLOADS

Case = Callable[[Path], list[object]]
MANY = 50_000


def _tokens(folder: Path, samples: int = 200, length: int = 24) -> list[object]:
    np.savez(folder / "data.npz", x=np.random.default_rng(0).integers(0, 4000, (samples, length)))
    return ["--data", folder / "data.npz"]


def bert(_: Path) -> list[object]:
    data = WORKLOADS["bert-ner"]
    files = ["--data", data.file("eval"), "--calib", data.file("calib")]
    return [*models.export("bert-ner"), *files, "--tokenizer", tokenizer_folder("bert-ner")]


def pretrained(name: str, _: Path) -> list[object]:
    data = ["--data", asset("sst2/dev.tsv"), "--metric", "closeness"]
    return [*models.export(name), *data, "--tokenizer", tokenizer_folder(name)]


def encoder(width: int, layers: int, folder: Path) -> list[object]:
    return [made.encoder(folder / "model.onnx", width, layers), *_tokens(folder)]


def images(count: int, folder: Path) -> list[object]:
    np.savez(folder / "data.npz", x=np.random.default_rng(0).standard_normal((count, 3, 48, 48), np.float32))
    return [made.convolutional(folder / "model.onnx", 48), "--data", folder / "data.npz"]


def calibration(count: int, folder: Path) -> list[object]:
    np.savez(folder / "calib.npz", x=np.random.default_rng(1).standard_normal((count, 3, 48, 48), np.float32))
    return [*images(200, folder), "--calib", folder / "calib.npz"]


def blocks(count: int, folder: Path) -> list[object]:
    np.savez(folder / "data.npz", x=np.random.default_rng(0).standard_normal((200, 3, 16, 16), np.float32))
    return [made.residual(folder / "model.onnx", count), "--data", folder / "data.npz", "--max-loss", "5%"]


def rows(count: int, folder: Path) -> list[object]:
    rng = np.random.default_rng(0)
    features = rng.standard_normal((count, 16), np.float32)
    labels = (features[:, :2] * features[:, 2:4]).argmax(1)
    model = made.perceptron(folder / "model.onnx", made.trained(features[:10_000], labels[:10_000]))
    header = ",".join([*(f"f{number}" for number in range(16)), "label"])
    np.savetxt(folder / "data.csv", np.c_[features, labels], "%.5g", ",", header=header, comments="")
    return [model, "--data", folder / "data.csv", "--objective", "size"]


def classes(count: int, folder: Path) -> list[object]:
    model = made.encoder(folder / "model.onnx", 128, 2, classes=count)
    return [model, *_tokens(folder, 400), "--max-loss", "20%"]


def clothes(folder: Path) -> list[object]:
    (fitted, fitted_labels), (scored, labels) = fashion.read("t10k"), fashion.read("train")
    model = made.perceptron(folder / "model.onnx", made.trained(fitted.reshape(-1, 784), fitted_labels))
    np.savez(folder / "data.npz", x=scored[:MANY].reshape(-1, 784), labels=labels[:MANY])
    np.savez(folder / "calib.npz", x=scored[-128:].reshape(-1, 784))
    return [model, "--data", folder / "data.npz", "--calib", folder / "calib.npz", "--confidence", 0.95]


def sentences(folder: Path) -> list[object]:
    """Runs of twelve words from WikiText-2, which start three words apart."""
    words = asset("wikitext2/wiki.test.raw").read_text("utf-8").replace('"', "").split()
    lines = dict.fromkeys(" ".join(words[start : start + 12]) for start in range(0, len(words), 3))
    (folder / "data.tsv").write_text("\n".join(["sentence", *list(lines)[:MANY]]), "utf-8")
    data = ["--data", folder / "data.tsv", "--calib", asset("sst2/calib.tsv"), "--calib-samples", 128]
    goal = ["--metric", "agreement", "--max-loss", "3%", "--confidence", 0.95]
    return [
        *models.export("distilbert-sst2"),
        *data,
        *goal,
        "--tokenizer",
        tokenizer_folder("distilbert-sst2"),
    ]


MEMORY: dict[str, tuple[str, Case]] = {
    "bert": ("BERT NER, WikiGold", bert),
    "encoder-1gb": ("An encoder with random weights, 1,024 wide", partial(encoder, 1024, 20)),
    "xlm-roberta": ("XLM-RoBERTa, SST-2's sentences", partial(pretrained, "xlm-roberta")),
    "encoder-3gb": ("An encoder with random weights, 2,048 wide", partial(encoder, 2048, 15)),
}
GROWTH: dict[str, tuple[str, int, Callable[[int, Path], list[object]]]] = {
    "nodes": ("Layers of an encoder, at 28 nodes each", 12, partial(encoder, 128)),
    "blocks": ("Convolutional blocks, at 9 nodes each", 60, blocks),
    "samples": ("Images", 2_000, images),
    "calibration": ("Images to calibrate on", 300, calibration),
    "rows": ("Rows of a CSV file", 50_000, rows),
    "outputs": ("Logits for each token, without labels", 5_000, classes),
}
CONFIDENCE: dict[str, tuple[str, Case]] = {
    "clothes": ("A perceptron on Fashion-MNIST: top-1, within 1%", clothes),
    "sentences": ("DistilBERT on WikiText-2: agreement, within 3%", sentences),
}
CASES: dict[str, Case] = {name: case for name, (_, case) in (MEMORY | CONFIDENCE).items()} | {
    f"{name}-{factor}x": partial(case, factor * size)
    for name, (_, size, case) in GROWTH.items()
    for factor in (1, 10)
}
