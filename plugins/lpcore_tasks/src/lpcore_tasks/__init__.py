"""Readers for images, text, audio and tables, and the metrics of their tasks. Announcing them imports none."""

import os

from lpcore import Descriptor, ReadRequest, SourceDescriptor, hookimpl
from lpcore_tasks import options
from lpcore_tasks.metrics import options as scoring
from lpcore_tasks.sniffing import reader_for, reader_for_object

# transformers reads this when it is imported, which tokenizers and processors of images and audio all do.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def _reader(name: str, summary: str, target: str, settings: type) -> SourceDescriptor:
    def takes(source: object, request: ReadRequest) -> bool:
        return reader_for_object(source, request) == name

    return SourceDescriptor(
        name,
        summary,
        f"{__name__}.{target}",
        options=settings,
        accepts=lambda path: reader_for(path) == name,
        accepts_object=takes if name in ("table", "images") else None,
    )


def _metrics(module: str, settings: type, *entries: tuple[str, str, str]) -> list[Descriptor]:
    needs = ("pycocotools",) if module == "detection" else ()
    return [
        Descriptor(name, summary, f"{__name__}.metrics.{module}:{target}", options=settings, needs=needs)
        for name, target, summary in entries
    ]


@hookimpl
def lpcore_readers() -> list[SourceDescriptor]:
    return [
        _reader(
            "images",
            "Class folders, a flat folder, or a list of `path label`.",
            "images.reader:ImageReader",
            options.ImageListOptions,
        ),
        _reader("coco", "Boxes in COCO JSON.", "images.boxes:CocoReader", options.ImageOptions),
        _reader("yolo", "Boxes in YOLO label files.", "images.boxes:YoloReader", options.YoloOptions),
        _reader(
            "table",
            "Sentences, pairs or numbers in CSV, TSV, JSON Lines, Parquet, Excel or a DataFrame.",
            "tables.reader:TableReader",
            options.TableOptions,
        ),
        _reader("squad", "Questions in SQuAD JSON.", "text.squad:SquadReader", options.SquadOptions),
        _reader("conll", "Tagged words, one a line.", "text.conll:ConllReader", options.TaggedTextOptions),
        _reader("text", "Plain text.", "text.plain:PlainTextReader", options.PlainTextOptions),
        _reader(
            "audio",
            "A folder or a list of recordings, with or without transcripts.",
            "audio.reader:AudioReader",
            options.AudioOptions,
        ),
    ]


@hookimpl
def lpcore_metrics() -> list[Descriptor]:
    return [
        *_metrics(
            "classification",
            scoring.DecisionOptions,
            ("f1", "BinaryF1", "F1 of class 1, of two."),
            ("f1-micro", "MicroF1", "F1 over all decisions."),
            ("f1-macro", "MacroF1", "The mean of each class's F1."),
            ("matthews", "Matthews", "Matthews correlation."),
        ),
        *_metrics("classification", scoring.OutputOptions, ("auc", "Auc", "Area under the ROC curve.")),
        *_metrics(
            "regression",
            scoring.OutputOptions,
            ("pearson", "Pearson", "Linear correlation with the labels."),
            ("spearman", "Spearman", "Rank correlation with the labels."),
            ("mae", "MeanAbsoluteError", "Mean absolute error."),
            ("rmse", "RootMeanSquaredError", "Root mean squared error."),
        ),
        *_metrics(
            "segmentation",
            scoring.SegmentationOptions,
            ("mean-iou", "MeanIou", "Intersection over union of pixels, averaged over classes."),
        ),
        *_metrics("entities", scoring.EntityOptions, ("entity-f1", "EntityF1", "F1 of whole entities.")),
        *_metrics(
            "answers",
            scoring.AnswerOptions,
            ("squad-f1", "SquadF1", "Word overlap of the answer with the right one."),
            ("squad-em", "SquadExactMatch", "Share of exactly right answers."),
        ),
        *_metrics(
            "perplexity", scoring.OutputOptions, ("perplexity", "Perplexity", "Perplexity of the next token.")
        ),
        *_metrics(
            "texts",
            scoring.OutputOptions,
            ("wer", "WordErrorRate", "Word error rate, without case and punctuation."),
            ("cer", "CharacterErrorRate", "Character error rate, without case and punctuation."),
            ("chrf", "Chrf", "F-score of character n-grams against the references."),
            ("word-agreement", "WordAgreement", "One minus the word error rate against the original's text."),
            ("chrf-agreement", "ChrfAgreement", "F-score of character n-grams against the original's text."),
        ),
        *_metrics(
            "embeddings",
            scoring.EmbeddingOptions,
            ("embedding-spearman", "EmbeddingSpearman", "Rank correlation of pairs' cosines with labels."),
            ("embedding-pearson", "EmbeddingPearson", "Linear correlation of pairs' cosines with labels."),
            ("embedding-similarity", "EmbeddingSimilarity", "Mean cosine with the original's embeddings."),
        ),
        *_metrics(
            "ranking",
            scoring.RankingOptions,
            ("ndcg", "Ndcg", "Normalized discounted cumulative gain of each query's best passages."),
            ("mrr", "Mrr", "Mean reciprocal rank of each query's first relevant passage."),
        ),
        *_metrics(
            "detection",
            scoring.MapOptions,
            ("coco-map", "CocoMap", "Mean average precision over IoU 0.5 to 0.95."),
            ("coco-map50", "CocoMap50", "Mean average precision at IoU 0.5."),
        ),
        *_metrics(
            "detection",
            scoring.MapAgreementOptions,
            ("map-agreement", "MapAgreement", "COCO mAP against the original model's detections."),
        ),
    ]
