"""Finds the list of labels that a folder of images holds, such as Hugging Face's `metadata.csv`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from attrs import evolve, frozen

from lpcore import InputError
from lpcore_tasks.files import logger
from lpcore_tasks.images.finding import Finder, composed
from lpcore_tasks.images.listing import TABLES, Listing, read_listing
from lpcore_tasks.labels import fold, preview
from lpcore_tasks.options import ImageListOptions
from lpcore_tasks.sniffing import HEAD_ROWS, reader_for
from lpcore_tasks.tables.labels import label_column, sole_candidate
from lpcore_tasks.tables.table import SURE_LABEL_NAMES, key

_NAMES = (*SURE_LABEL_NAMES, "class", "classid", "classname", "labelid", "labelname", "category", "y")


@frozen
class LabelList:
    listing: Listing
    column: int
    labels: Mapping[Path, str]
    """The label of each of the folder's images that it names."""


def label_list(
    folder: Path,
    images: Sequence[Path],
    others: Sequence[Path],
    options: ImageListOptions,
    words: Mapping[str, int],
) -> LabelList | None:
    """The one list that labels the images, unless class folders say as much. `words` are the model's classes."""
    classes = {image: image.relative_to(folder).parts[:-1][:1] for image in images}
    has_class_folders = all(classes.values()) and len(set(classes.values())) > 1
    stems, found = {image.with_suffix("") for image in images}, []
    for path in others:
        is_metadata = path.stem.lower() == "metadata" and path.suffix.lower() in TABLES
        is_near = path.parent == folder and path.with_suffix("") not in stems
        is_list = is_metadata or (is_near and reader_for(path) == "images")
        if not (is_list or (is_near and "label" in path.stem.lower() and path.suffix.lower() in TABLES)):
            continue
        try:
            if labelling := _labelling(read_listing(path, options), folder, images, options, words):
                found.append(labelling)
        except InputError as error:
            if is_list and not has_class_folders:
                raise
            logger.warning("%s is not used for labels: %s", path, error)

    def agrees(labelling: LabelList) -> bool:
        pairs = {(classes[image], fold(label)) for image, label in labelling.labels.items()}
        are_at_odds = any(_contradicts(fold(name), label, words) for (name,), label in pairs)
        return len(pairs) == len(dict(pairs)) and not are_at_odds

    if not found:
        return None
    if has_class_folders and not options.label_column and all(map(agrees, found)):
        are_known = all(name.isdecimal() or fold(name) in words for (name,) in classes.values())
        is_whole = len(found[0].labels) == len(found[0].listing.table.lines) == len(images)
        if are_known or len(found) > 1 or not is_whole:
            return None
    if len(found) > 1:
        paths = [labelling.listing.source for labelling in found]
        raise InputError(
            f"{folder} holds several lists of labels: {preview([path.relative_to(folder) for path in paths])}. "
            f"Give the one that you mean, as in {paths[0]}, or read all the images with --label-column none."
        )
    return found[0]


def _contradicts(name: str, label: str, words: Mapping[str, int]) -> bool:
    """Whether both are numbers, or both are names of classes, and not the same."""
    if name.isdecimal() and label.isdecimal():
        return name.lstrip("0") != label.lstrip("0")
    return name in words and label in words and words[name] != words[label]


def _rooted(listing: Listing, folder: Path, images: Sequence[Path]) -> Listing | None:
    """The list with the roots that its paths start from, if they lead to files."""
    if not (files := listing.image_columns()):
        return None
    names, finder = listing.table.columns[files[0]][:HEAD_ROWS], Finder()
    if any(finder.find(name, listing.roots) for name in names):
        return listing
    # As in Kaggle's train.csv, which names the files of train/.
    below = {folder / parts[0] for image in images if (parts := image.relative_to(folder).parts)[1:]}
    roots = [root for root in below if all(finder.find(name, [root]) for name in names)]
    return evolve(listing, roots=roots) if len(roots) == 1 else None


def _completed(listing: Listing, images: Sequence[Path]) -> Listing | None:
    """The list with paths in place of a column of bare names, which may lack the suffix or differ in case."""
    meant: dict[str, set[Path]] = {}
    for image in images:
        for name in (image.name, image.stem):
            meant.setdefault(composed(name).casefold(), set()).add(image)
    paths = {name: str(image.absolute()) for name, (image, *others) in meant.items() if not others}
    columns = list(listing.table.columns)
    for column in listing.image_columns()[:1] or set(range(len(columns))) - set(listing.table.named(_NAMES)):
        found = [paths.get(composed(cell).casefold()) for cell in columns[column]]
        if all(found) and len(set(found)) == len(found):
            columns[column] = list(map(str, found))
            return evolve(listing, table=evolve(listing.table, columns=columns))
    return None


def _labelling(
    listing: Listing, folder: Path, images: Sequence[Path], options: ImageListOptions, words: Collection[str]
) -> LabelList | None:
    """The labels that a list gives the folder's images, or None if it names none of them or has no labels."""
    if not (located := _rooted(listing, folder, images) or _completed(listing, images)):
        logger.warning("%s is not used for labels: no column names images of its folder.", listing.source)
        return None
    listing, files, finder = located, located.image_columns(), Finder()
    names = listing.table.columns[files[0]]
    by_place = {image.resolve(): image for image in images}
    named = [(path := finder.find(name, listing.roots)) and by_place.get(path.resolve()) for name in names]
    if not any(named) or (column := _label_column(listing, files, options, words)) is None:
        return None
    labels = {image: cell for image, cell in zip(named, listing.table.columns[column], strict=True) if image}
    return LabelList(listing, column, labels)


def _label_column(
    listing: Listing, files: Sequence[int], options: ImageListOptions, words: Collection[str]
) -> int | None:
    """The column of labels in a list that was only found.

    Nobody named this list, so a column of captions, sizes or boxes must not pass for labels.
    """
    table = listing.table
    if options.label_column:
        return label_column(table, options, files, lambda: None)
    if {"xmin", "x1", "bbox"} & set(map(key, table.names or ())):
        return None
    if files[1:]:
        return label_column(table, options, [], lambda: next(iter(table.named(["mask"])), None))
    if named := table.named(_NAMES):
        return named[0]
    rest = table.unclaimed(files)
    if (
        len(
            known := [column for column in rest if all(fold(cell) in words for cell in table.columns[column])]
        )
        == 1
    ):
        return known[0]
    if "label" in listing.source.stem.lower() or (table.names is None and len(rest) == 1):
        return sole_candidate(table, files)
    if rest:
        logger.warning(
            "%s is not used for labels. If they are in %s, say so with --label-column.",
            table.path,
            table.titles(rest),
        )
    return None
