"""Options of the metrics."""

from typing import Literal

from attrs import frozen

from lpcore import option
from lpcore_tasks.options import at_least


@frozen
class OutputOptions:
    output: str | None = option(None, "The output that is scored. Default: the first.")


@frozen
class DecisionOptions(OutputOptions):
    threshold: float | None = option(None, "Where a single score means yes. Default: 0.5, or 0 for logits.")
    multilabel: bool = option(False, "Each class is a yes or no of its own, with labels of 0 and 1 for each.")


@frozen
class SegmentationOptions(OutputOptions):
    ignore_label: int = option(255, "The label of pixels that are not scored.")
    classes: int | None = option(None, "The number of classes, for a model that answers with a class map.")

    def __attrs_post_init__(self) -> None:
        at_least(self, 2, "classes")


@frozen
class EntityOptions(OutputOptions):
    tags: tuple[str, ...] = option((), "The model's tags in order, where the reader does not supply them.")


@frozen
class AnswerOptions:
    max_answer_length: int = option(30, "The most tokens in an answer.")

    def __attrs_post_init__(self) -> None:
        at_least(self, 1, "max_answer_length")


@frozen
class EmbeddingOptions:
    output: str | None = option(
        None, "The output with the embeddings. Default: sentence_embedding or the first."
    )
    pooling: Literal["mean", "cls", "last", "max"] | None = option(
        None, "How tokens' embeddings become one. Default: as the model's own files say, or else mean."
    )


@frozen
class RankingOptions(EmbeddingOptions):
    k: int = option(10, "How many of the best passages count.")

    def __attrs_post_init__(self) -> None:
        at_least(self, 1, "k")


@frozen
class DetectionOptions:
    head: Literal[
        "auto", "yolov8", "yolov5", "yolox", "yolo-nas", "end-to-end", "rt-detr", "detr", "detr-sigmoid", "ssd",
        "decoded", "flat",
    ] = option("auto", "The form of the detector's outputs.")  # fmt: skip
    keypoints: tuple[int, ...] = option(
        (), "A pose model's keypoints and the numbers in each, as in 17,3. Default: by the outputs' values."
    )
    min_score: float = option(0.001, "Detections below this score are dropped.")
    nms_iou: float = option(0.7, "A box that overlaps a better one of its class by more is suppressed.")
    max_detections: int = option(100, "The most detections of one class in an image, as COCO limits them.")
    max_per_image: int = option(1000, "The most detections of all classes in an image.")

    def __attrs_post_init__(self) -> None:
        at_least(self, 0, "min_score", "nms_iou")
        at_least(self, 1, "max_detections", "max_per_image")
        if self.keypoints and (self.keypoints[0] < 0 or self.keypoints[1:] not in ((2,), (3,))):
            raise ValueError("keypoints must be their number and then 2 or 3, as in 17,3")


@frozen
class MapOptions(DetectionOptions):
    classes: Literal["auto", "index", "id"] = option(
        "auto", "Whether the model counts the data's classes from 0, or answers with COCO category ids."
    )


@frozen
class MapAgreementOptions(DetectionOptions):
    reference_score: float = option(0.25, "The original's detections from this score up count as objects.")
