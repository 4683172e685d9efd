"""Reads prepared splits and scores models on them, alike in every environment."""

from __future__ import annotations

import json
import os
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnxruntime

from benchmarks.metrics import Array, Score
from benchmarks.paths import data_folder
from benchmarks.workloads import SCORERS, Workload

THREADS = min(2, len(os.sched_getaffinity(0)))
T = TypeVar("T")
Feed = dict[str, Array]
Runnable = Path | bytes | Callable[[Feed], Array]  # an ONNX file, or a loaded model


class Sample(NamedTuple):
    feeds: list[Feed]  # batches of one: an image, a sentence, or each sentence of a pair
    label: Array


def masks_file(workload: Workload, split: str) -> Path:
    """The float model's masks, which lpcore is not given."""
    return data_folder(workload.dataset) / f"{split}.masks.npy"


def load(workload: Workload, split: str) -> list[Sample]:
    names = workload.spec.inputs
    if workload.spec.text:
        records = json.loads(workload.file(split).with_suffix(".json").read_text())
        return [Sample([_feed(ids, names) for ids in texts], np.array(label)) for texts, label in records]
    with np.load(workload.file(split)) as arrays:
        images, labels = arrays[names[0]], arrays.get("labels")
    if labels is None:
        labels = np.load(masks_file(workload, split))
    return [Sample([{names[0]: image[None]}], label) for image, label in zip(images, labels, strict=True)]


def shuffled(items: Sequence[T]) -> list[T]:
    return random.Random(0).sample(items, len(items))


def feeds(samples: Iterable[Sample]) -> list[Feed]:
    return [feed for sample in samples for feed in sample.feeds]


def in_openvino(model: Any, threads: int = THREADS, **options: str) -> Callable[[Feed], Array]:
    """A function from a feed to the first output, for a path or an `openvino.Model`."""
    import openvino  # which some peers' environments lack

    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads, **options})
    request = compiled.create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True)[0]


def in_onnx_runtime(model: Path | bytes, threads: int = THREADS) -> Callable[[Feed], Array]:
    runtime = session(model, threads)
    first = [runtime.get_outputs()[0].name]
    return lambda feed: runtime.run(first, feed)[0]


def session(model: Path | bytes, threads: int = THREADS) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def predict(workload: Workload, model: Runnable, samples: Iterable[Sample]) -> list[Array]:
    """Each sample's logits or embeddings, with a row for each of its feeds."""
    run = model if callable(model) else in_onnx_runtime(model)

    def answer(feed: Feed) -> Array:
        output = run(feed)
        return output.mean(1) if workload.embeds else output  # nothing is padded, so no mask is needed

    return [np.concatenate([answer(feed) for feed in sample.feeds]) for sample in samples]


def score(workload: Workload, model: Runnable, samples: list[Sample]) -> Score:
    return SCORERS[workload.metric](predict(workload, model, samples), [sample.label for sample in samples])


def _feed(ids: list[int], names: tuple[str, ...]) -> Feed:
    row = np.array([ids], np.int64)
    arrays = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
    return {name: arrays[name] for name in names}
