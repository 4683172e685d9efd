"""What each tool is asked to do: a model, its data, a metric and the loss allowed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import metrics
from benchmarks.metrics import Arrays, Score
from benchmarks.models import MODELS, Model
from benchmarks.paths import data_folder

SCORERS: dict[str, Callable[[Arrays, Arrays], Score]] = {
    "top-1": metrics.top1,
    "agreement": metrics.top1,  # with the float model's answers as labels
    "Spearman": metrics.spearman,
    "entity F1": metrics.entity_f1,
    "characters": metrics.characters,
    "lines": metrics.lines,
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
    closeness_samples: int = 200
    cores: int = 2  # that each tool may use
    across_runtimes_only: bool = False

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


# Quickest first, so that a partial run is already useful.
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("resnet18", "ResNet-18", "resnet18", "imagenet", "top-1"),
        Workload("distilbert-sst2", "DistilBERT, SST-2", "distilbert-sst2", "sst2", "top-1"),
        Workload("resnet50", "ResNet-50", "resnet50", "imagenet", "top-1"),
        Workload("minilm", "MiniLM, STS-B", "minilm", "stsb", "Spearman", cores=1),
        Workload("resnet50-hard", "ResNet-50, hard", "resnet50", "imagenet", "agreement", max_loss=0.02),
        Workload("bert-ner", "BERT NER, WikiGold", "bert-ner", "wikigold", "entity F1", cores=1),
        Workload("vit", "ViT-base", "vit", "imagenet-vit", "top-1", closeness_samples=100, cores=1),
        Workload(
            "distilbert-128",
            "DistilBERT, 128 tokens",
            "distilbert-sst2",
            "sst2-long",
            "top-1",
            across_runtimes_only=True,
        ),
        Workload("ppocr", "PP-OCRv4 recognizer", "ppocr", "lines", "characters", across_runtimes_only=True),
        *(
            Workload(name, title, model, dataset, metric, across_runtimes_only=True)
            for name, title, model, dataset, metric in (
                ("text-direction", "PaddleOCR's text direction", "ppocr-direction", "turned-lines", "top-1"),
                ("mobilenetv3", "MobileNetV3-small", "mobilenetv3", "imagenet", "top-1"),
                ("text-lines", "PP-OCRv4 recognizer", "ppocr", "cropped-lines", "lines"),
                ("text-masks", "PP-OCRv4 detector", "ppocr-detector", "pages", "mask IoU"),
                ("efficientnet", "EfficientNet-B0", "efficientnet", "imagenet", "top-1"),
            )
        ),
    )
}
