"""Finds a table's labels, and reads them as numbers."""

from collections.abc import Callable, Sequence

import numpy as np

from lpcore import Array, InputError
from lpcore_tasks.files import logger
from lpcore_tasks.labels import class_numbers, fold, given_names, match_classes, preview
from lpcore_tasks.options import LabelOptions
from lpcore_tasks.tables.numbers import MISSING, is_number, is_numeric, numbers
from lpcore_tasks.tables.table import ARRAY, BYTES, LABEL_NAMES, Table

NO_AND_YES = ("no", "yes")
WITHHELD = ("-1", "-1.0", "-1,0")


def label_column(
    table: Table, options: LabelOptions, taken: Sequence[int], guess: Callable[[], int | None]
) -> int | None:
    """The user's choice, else the column with a usual name, else the caller's guess."""
    if options.label_column is not None:
        return None if options.unlabelled else unless_withheld(table, table.column(options.label_column))
    named = [column for column in (*table.named(LABEL_NAMES), *table.classes) if column not in taken]
    if not named:
        return unless_withheld(table, guess())
    if named[0] not in table.named(LABEL_NAMES) and len(named) > 1:
        raise undecided(table, named)
    assert table.names is not None
    return unless_withheld(table, table.column(table.names[named[0]]))


def chosen_labels(table: Table, options: LabelOptions) -> list[int]:
    """The column that `--label-column` names, as a list that is empty if it names none."""
    return [table.column(options.label_column)] if options.label_column and not options.unlabelled else []


def worded_columns(table: Table, taken: Sequence[int]) -> list[int]:
    """The other columns that hold words, and not numbers."""
    return [column for column in table.unclaimed(taken) if not is_numeric(table.columns[column])]


def sole_text_column(table: Table, candidates: Sequence[int], role: str) -> int | None:
    """The one column that can hold the expected texts, if any. Raises `InputError` if there are several."""
    if len(candidates) > 1:
        raise InputError(
            f"{table.path}: any of the columns {table.titles(candidates)} could be the {role}. Choose with "
            "--label-column, which may be none."
        )
    return candidates[0] if candidates else None


def unless_withheld(table: Table, column: int | None) -> int | None:
    """The column of the labels, unless all are -1, as in a test split that is published without them."""
    if column is None or not all(cell in WITHHELD for cell in table.columns[column]):
        return column
    logger.warning("%s is read without labels: all in column %s are -1.", table.path, table.title(column))
    return None


def sole_candidate(table: Table, taken: Sequence[int]) -> int | None:
    """The one column beside the samples that can be their labels, numbers before words."""
    full = [
        column
        for column in table.unclaimed(taken)
        if 2 * sum(map(bool, table.columns[column])) > len(table.lines) and not _counts(table.columns[column])
    ]
    candidates = [column for column in full if is_numeric(table.columns[column])] or full
    if len(candidates) > 1:
        raise undecided(table, candidates)
    return candidates[0] if candidates else None


def undecided(table: Table, candidates: Sequence[int]) -> InputError:
    where = "any of the columns" if len(candidates) > 1 else "the column"
    return InputError(
        f"{table.path}: the labels could be in {where} {table.titles(candidates)}. "
        "Choose one with --label-column, or give it none."
    )


def _counts(cells: Sequence[str]) -> bool:
    """Whether a column numbers the rows."""
    return len(cells) > 4 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1)
    )


def read_labels(
    table: Table,
    column: int,
    options: LabelOptions,
    model_names: Sequence[str],
    classes: int | None,
    decimal: str | None = None,
) -> Array:
    """Whole numbers and words as class numbers, and any other numbers as floats."""
    cells, given = table.columns[column], given_names(options)
    by_name = class_numbers(given or model_names)
    for row, cell in enumerate(cells):
        if cell in (ARRAY, BYTES):
            raise InputError(
                f"{table.place(row, column)}: the label is neither a number nor a word. Choose another "
                "column with --label-column, or give it none."
            )
        if not cell or (cell.lower() in MISSING and fold(cell) not in by_name and is_numeric(cells)):
            raise InputError(
                f"{table.place(row, column)}: the label is missing. Add it, remove the row, or read the "
                "file without labels: --label-column none."
            )
    if column in table.classes and is_numeric(cells):
        return _renumbered(table, column, given or model_names)
    if is_numeric(cells) and not (given and all(fold(cell) in by_name for cell in cells)):
        values = numbers(table, [column], decimal)[:, 0]
        return values.astype(np.int64) if (values % 1 == 0).all() and abs(values).max() < 2**53 else values
    by_name = by_name or _assumed_order(table, column, classes)
    for row, cell in enumerate(cells):
        if fold(cell) not in by_name:
            raise InputError(
                f"{table.place(row, column)}: {cell[:60]!r} is none of the classes "
                f"{preview(given or model_names)}. Correct it, or list the classes in the model's order "
                "with --label-names."
            )
    return np.array([by_name[fold(cell)] for cell in cells], np.int64)


def _renumbered(table: Table, column: int, model_names: Sequence[str]) -> Array:
    """Class numbers that the source has names for, as the model's numbers for those names."""
    own, values = table.classes[column], numbers(table, [column], None)[:, 0]
    if len(strange := np.flatnonzero(~np.isin(values, np.arange(len(own))))):
        row = int(strange[0])
        raise InputError(
            f"{table.place(row, column)}: the label {table.columns[column][row]} is none of the {len(own)} "
            "classes. Remove the rows that have no label, or read it without labels: --label-column none."
        )
    labels: Array = values.astype(np.int64)
    found = match_classes(own, model_names)
    if unmatched := [own[number] for number in np.unique(labels) if found[number] is None]:
        raise InputError(
            f"{table.path}: its classes {preview(unmatched)} are none of the model's ({preview(model_names)}). "
            f"List its classes ({preview(own)}) in the model's order with --label-names."
        )
    if any(found[number] != number for number in np.unique(labels)):
        logger.info(
            "%s: the labels are numbered anew, since the model has their names in another order.", table.path
        )
    renumbered: Array = np.array([number or 0 for number in found], np.int64)[labels]
    return renumbered


def _assumed_order(table: Table, column: int, classes: int | None) -> dict[str, int]:
    words = sorted(set(map(fold, table.columns[column])))
    if set(words) <= set(NO_AND_YES):
        return class_numbers(NO_AND_YES)
    if len(words) != (classes or len(words)) or any(map(is_number, words)):
        raise InputError(
            f"{table.path}: the labels are {len(words)} words ({preview(words)}), and nothing tells which of "
            "the model's classes each is. List the classes in the model's order with --label-names."
        )
    logger.warning(
        "%s: the labels are words, numbered here in alphabetical order (%s). If the model's classes have "
        "another order, give it with --label-names.",
        table.path,
        preview(words),
    )
    return {word: number for number, word in enumerate(words)}
