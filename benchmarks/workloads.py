"""What each tool is asked to do: a model, its data, a metric and the loss allowed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import metrics
from benchmarks.metrics import Array, Arrays, Score
from benchmarks.models import MODELS, Model
from benchmarks.paths import data_folder

SCORERS: dict[str, Callable[[Arrays, Arrays], Score]] = {
    "top-1": metrics.top1,
    "Spearman": metrics.spearman,
    "entity F1": metrics.entity_f1,
    "characters": metrics.characters,
    "mask IoU": metrics.mask_iou,  # with the float model's masks as labels
}
SUFFIXES = {"sst2": ".tsv", "stsb": ".csv", "wikigold": ".conll"}


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    model: str
    dataset: str
    metric: str
    max_loss: float = 0.01  # relative
    unseen_samples: int = 200  # on which the distance from the float model is taken
    cores: int = 2  # that each tool may use

    @property
    def spec(self) -> Model:
        return MODELS[self.model]

    @property
    def embeds(self) -> bool:
        """Whether the answer is a mean-pooled embedding rather than logits."""
        return self.metric == "Spearman"

    def file(self, split: str) -> Path:
        """The `calib`, `eval` or `unseen` split, in the form in which a user would have it."""
        return data_folder(self.dataset) / f"{split}{SUFFIXES.get(self.dataset, '.npz')}"

    def images(self, split: str) -> tuple[Array, Array]:
        """The images of a labelled split, and their labels."""
        with np.load(self.file(split)) as arrays:
            return arrays[self.spec.inputs[0]], arrays["labels"]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("resnet18", "ResNet-18", "resnet18", "imagenet", "top-1"),
        Workload("resnet50", "ResNet-50", "resnet50", "imagenet", "top-1"),
        Workload("vit", "ViT-base", "vit", "imagenet-vit", "top-1", unseen_samples=100, cores=1),
        Workload("distilbert-sst2", "DistilBERT, one sentence", "distilbert-sst2", "sst2", "top-1"),
        Workload("distilbert-128", "DistilBERT, 128 tokens", "distilbert-sst2", "sst2-long", "top-1"),
        Workload("bert-ner", "BERT NER", "bert-ner", "wikigold", "entity F1", cores=1),
        Workload("minilm", "MiniLM", "minilm", "stsb", "Spearman", cores=1),
        Workload("ppocr", "PP-OCRv4 recognizer", "ppocr", "lines", "characters"),
        Workload("text-direction", "PaddleOCR's text direction", "ppocr-direction", "turned-lines", "top-1"),
        Workload("text-masks", "PP-OCRv4 detector", "ppocr-detector", "pages", "mask IoU"),
        Workload("mobilenetv3", "MobileNetV3-small", "mobilenetv3", "imagenet", "top-1"),
        Workload("efficientnet", "EfficientNet-B0", "efficientnet", "imagenet", "top-1"),
    )
}
