"""Cuts each data set into `calib`, `eval` and `unseen` splits in the cache.

Text is written twice: in its source format, and as JSON token ids so that the peers need no tokenizer.
"""

from __future__ import annotations

import csv
import json
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import CompiledTokenizer, Tokenizer

from benchmarks import models, printed, samples
from benchmarks.metrics import IGNORED
from benchmarks.paths import asset, config_file, data_folder, tokenizer_file
from benchmarks.workloads import Workload

Triple = tuple[float, float, float]
SENTENCES = 128  # for calibration
PASSAGE_TOKENS = 128


def prepare(workload: Workload) -> None:
    """Makes whatever is missing of the workload's model and data."""
    models.export(workload.model)
    folder = data_folder(workload.dataset)
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        WRITERS[workload.dataset](workload)
        (folder / "complete").touch()


def imagenet(workload: Workload, mean: Triple, deviation: Triple, limits: dict[str, int]) -> None:
    for split, listing in {"calib": "calib.txt", "eval": "eval.txt", "unseen": "holdout.txt"}.items():
        lines = asset(f"imagenet/{listing}").read_text().splitlines()[: limits.get(split)]
        names, labels = zip(*(line.split() for line in lines), strict=True)
        images = np.empty((len(names), 3, 224, 224), np.float32)
        for i, name in enumerate(names):
            with Image.open(asset(f"imagenet/{name}")) as image:
                left, top = ((side - 224) // 2 for side in image.size)
                pixels = np.asarray(image.convert("RGB").crop((left, top, left + 224, top + 224)))
            images[i] = ((pixels / 255 - mean) / deviation).transpose(2, 0, 1)
        arrays: dict[str, Any] = {workload.spec.inputs[0]: images, "labels": np.array(labels, np.int64)}
        np.savez(workload.file(split), **arrays)


def sst2(workload: Workload) -> None:
    header, *dev = asset("sst2/dev.tsv").read_text("utf-8").splitlines()
    train = samples.shuffled(asset("sst2/calib.tsv").read_text("utf-8").splitlines()[1:])
    encode = _tokenizer(workload).encode
    for split, lines in {"calib": train[:SENTENCES], "eval": dev, "unseen": train[-500:]}.items():
        workload.file(split).write_text("\n".join([header, *lines, ""]), "utf-8")
        rows = (line.split("\t") for line in lines)
        _write_tokens(workload, split, [([encode(text).ids], int(label)) for text, label in rows])


def sst2_long(workload: Workload) -> None:
    """Passages of exactly `PASSAGE_TOKENS`. Each is of sentences with one label, and every fifth has the other."""
    encode, rng = _tokenizer(workload).encode, random.Random(0)
    first, last = encode("").ids
    train = samples.shuffled(asset("sst2/calib.tsv").read_text("utf-8").splitlines()[1:])
    dev = asset("sst2/dev.tsv").read_text("utf-8").splitlines()[1:]
    for split, (lines, count) in {
        "calib": (train[:1000], SENTENCES),
        "eval": (dev, 500),
        "unseen": (train[1000:], 200),
    }.items():
        rows, records = [line.split("\t") for line in lines], []
        sentences = [[text for text, own in rows if int(own) == label] for label in (0, 1)]
        for label in (number % 2 for number in range(count)):
            text = " ".join(rng.choice(sentences[label ^ (place % 5 == 2)]) for place in range(60))
            ids = encode(text, add_special_tokens=False).ids[: PASSAGE_TOKENS - 2]
            records.append(([[first, *ids, last]], label))
        _write_tokens(workload, split, records)
        tokens, labels = np.array([texts[0] for texts, _ in records]), [label for _, label in records]
        np.savez(workload.file(split), input_ids=tokens, attention_mask=np.ones_like(tokens), labels=labels)


def stsb(workload: Workload) -> None:
    def read(part: str) -> list[list[str]]:
        with asset(f"stsb/stsb-en-{part}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    train = samples.shuffled(read("train"))
    encode = _tokenizer(workload).encode
    for split, rows in {
        "calib": train[: SENTENCES // 2],
        "eval": read("dev"),
        "unseen": train[-500:],
    }.items():
        with workload.file(split).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
        records = [([encode(a).ids, encode(b).ids], float(rating)) for a, b, rating in rows]
        _write_tokens(workload, split, records)


def wikigold(workload: Workload) -> None:
    blocks = asset("ner/wikigold.conll.txt").read_text("utf-8").strip().split("\n\n")
    sentences = samples.shuffled([block for block in blocks if not block.startswith("-DOCSTART-")])
    encode = _tokenizer(workload).encode
    first, last = encode("").ids  # [CLS] and [SEP]
    tag_ids = json.loads(config_file(workload.model).read_text())["label2id"]

    def record(sentence: str) -> tuple[list[list[int]], list[int]]:
        ids, labels = [first], [IGNORED]
        for word, tag in map(str.split, sentence.splitlines()):
            pieces = encode(word, add_special_tokens=False).ids
            ids += pieces
            labels += [IGNORED if i else tag_ids[tag] for i in range(len(pieces))]
        return [[*ids, last]], [*labels, IGNORED]

    rest = sentences[SENTENCES:]
    for split, chosen in {"calib": sentences[:SENTENCES], "eval": rest[:600], "unseen": rest[-400:]}.items():
        workload.file(split).write_text("\n\n".join(chosen) + "\n", "utf-8")
        _write_tokens(workload, split, [record(sentence) for sentence in chosen])


def _tokenizer(workload: Workload) -> CompiledTokenizer:
    return Tokenizer.from_file(str(tokenizer_file(workload.model))).compile()


def _write_tokens(workload: Workload, split: str, records: list[tuple[list[list[int]], Any]]) -> None:
    workload.file(split).with_suffix(".json").write_text(json.dumps(records))


WRITERS: dict[str, Callable[[Workload], None]] = {
    "imagenet": partial(imagenet, mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225), limits={}),
    # ViT is slow, so it gets fewer images.
    "imagenet-vit": partial(
        imagenet, mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5), limits={"eval": 300, "unseen": 200}
    ),
    "sst2": sst2,
    "sst2-long": sst2_long,
    "lines": printed.lines,
    "turned-lines": printed.turned_lines,
    "pages": printed.pages,
    "stsb": stsb,
    "wikigold": wikigold,
}
