"""Images for classification and segmentation: class folders, a flat folder, a list or a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from lpcore import Array, Dataset, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.files import logger
from lpcore_tasks.images.choosing import processor_source
from lpcore_tasks.images.decoding import Picture, are_black_and_white, decode_mask
from lpcore_tasks.images.feeding import Annotate, Item, image_dataset
from lpcore_tasks.images.finding import composed, files_below, tell_left_out
from lpcore_tasks.images.label_lists import label_list
from lpcore_tasks.images.listing import TABLES, Listing, read_listing
from lpcore_tasks.labels import class_numbers, config_names, fold, given_names, preview
from lpcore_tasks.options import ImageListOptions
from lpcore_tasks.sniffing import shards
from lpcore_tasks.tables.features import single_score_metric
from lpcore_tasks.tables.labels import label_column, read_labels, sole_candidate

Samples = tuple[Iterable[Item], str | None]
"""The items, and the metric that suits them."""


@frozen
class ImageReader:
    options: ImageListOptions

    def read(self, source: Any, request: ReadRequest) -> Dataset:
        if isinstance(source, Path) and source.is_dir() and not shards(source):
            items, metric = self._folder(source, request)
        else:
            items, metric = self._listed(read_listing(source, self.options), request)
        return image_dataset(items, request, self.options, metric)

    def _model_names(self, request: ReadRequest) -> list[str]:
        return config_names(hub.model_config(request.model_path, processor_source(self.options)))

    def _folder(self, folder: Path, request: ReadRequest) -> Samples:
        images, others = files_below(folder)
        wants_labels = request.needs_labels and not self.options.unlabelled
        if others and wants_labels and (self.options.label_column or _may_classify(request)):
            words = class_numbers(given_names(self.options) or self._model_names(request))
            if found := label_list(folder, images, others, self.options, words):
                tell_left_out(folder, [other for other in others if other != found.listing.source])
                if len(found.listing.image_columns()) == 1 and (rest := len(images) - len(found.labels)):
                    logger.warning("%d images are not in %s, and are left out.", rest, found.listing.source)
                return self._listed(found.listing, request, found.column)
        lists = () if wants_labels else (*TABLES, ".txt")  # which nobody expects to be read
        tell_left_out(folder, [other for other in others if other.suffix.lower() not in lists])
        places = [tuple(map(composed, image.relative_to(folder).parts)) for image in images]
        classes = sorted({place[0] for place in places if len(place) > 1})
        if not (
            numbers := self._class_numbers(folder, classes, request) if classes and wants_labels else None
        ):
            return map(Item, images), None
        if loose := [place[0] for place in places if len(place) == 1]:
            raise InputError(
                f"{folder} has class folders, and images that are in none of them ({preview(loose, 3)}). "
                "Move those, or read it without labels: --label-column none."
            )
        labels = np.array([numbers[place[0]] for place in places], np.int64)
        return _classified(images, labels, request)

    def _class_numbers(self, folder: Path, classes: list[str], request: ReadRequest) -> dict[str, int] | None:
        given = given_names(self.options)
        if not given and len(classes) > 1 and all(name.isdecimal() and len(name) < 10 for name in classes):
            return {name: int(name) for name in classes}
        by_name = class_numbers(given or self._model_names(request))
        strangers = [name for name in classes if fold(name) not in by_name]
        if not strangers:
            return {name: by_name[fold(name)] for name in classes}
        if given:
            raise InputError(
                f"{folder}: the folders {preview(strangers)} are not among --label-names. Add them."
            )
        if len(classes) == 1:
            return None
        advice = "Give the classes in the model's order with --label-names"
        if len(classes) != (specs.class_count(request) or len(classes)):
            logger.warning(
                "%s is read without labels: its %d folders are not the model's classes. %s.",
                folder,
                len(classes),
                advice,
            )
            return None
        logger.warning(
            "%s: the class folders are numbered in sorted order (%s). %s, if it differs.",
            folder,
            preview(classes),
            advice,
        )
        return {name: number for number, name in enumerate(classes)}

    def _listed(self, listing: Listing, request: ReadRequest, column: int | None = None) -> Samples:
        """The samples of a list of images. `column` has the labels, if that is known already."""
        table, files = listing.table, listing.image_columns()
        if not files:
            raise InputError(f"No column of {table.path} names image files. Write `path label` on each line.")
        if column is None:
            taken = [*files, *listing.path_columns()]
            column = label_column(
                table, self.options, [], lambda: files[1] if files[1:] else sole_candidate(table, taken)
            )
        images = listing.pictures(pictured := next((other for other in files if other != column), files[0]))
        table.tell({"images": [pictured]}, column)
        if column is None or not request.needs_labels:
            return map(Item, images), None
        if column in files or column in listing.path_columns():
            is_binary = are_black_and_white(listing.pictures(column))
            return map(
                Item, images, (_masked(mask, is_binary) for mask in listing.pictures(column))
            ), "mean-iou"
        labels = read_labels(
            table, column, self.options, self._model_names(request), specs.class_count(request)
        )
        return _classified(images, labels, request)


def _may_classify(request: ReadRequest) -> bool:
    """Whether labels could score the model, as far as its outputs' names tell."""
    names = " ".join(spec.name.lower() for spec in request.outputs)
    embeds = "logits" not in names and any(word in names for word in specs.EMBEDDING_WORDS)
    return not embeds and "box" not in names


def _classified(images: Iterable[Picture], labels: Array, request: ReadRequest) -> Samples:
    return map(Item, images, map(_labelled, labels)), single_score_metric(labels, request, "rmse")


def _labelled(label: np.generic) -> Annotate:
    return lambda _preparer, _size: (np.asarray(label), {})


def _masked(mask: Picture, is_binary: bool) -> Annotate:
    return lambda preparer, size: (decode_mask(mask, preparer, size, is_binary=is_binary), {})
