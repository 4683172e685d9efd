"""Picks the metric where the user and the reader name none."""

from collections.abc import Collection

from lpcore import InputError, Observation
from lpcore.metrics.answers import is_detector
from lpcore.metrics.classification import is_classifier

DETECTIONS = "map-agreement"


class Auto:
    def choose(self, first: Observation, installed: Collection[str]) -> str:
        if (labels := first.batch.labels) is not None:
            if is_classifier(first):
                return "top1"
            shapes = ", ".join(f"{name}{list(array.shape)}" for name, array in first.outputs.items())
            raise InputError(
                f"The data has labels ({labels.dtype}{list(labels.shape)}), but with the outputs {shapes} "
                "the model is not plainly a classifier. Name a --metric; closeness suits any model."
            )
        if not is_detector(first.outputs, first.batch):
            return "closeness"
        if DETECTIONS not in installed:
            raise InputError(
                "The model's outputs are a detector's, which are judged by their detections. Install lpcore_tasks "
                "with pycocotools for that, or name another --metric."
            )
        return DETECTIONS
