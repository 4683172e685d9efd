"""Finds the one or two columns of a table that hold its text."""

from collections.abc import Sequence

from lpcore import InputError
from lpcore_tasks.files import logger
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.labels import chosen_labels, worded_columns
from lpcore_tasks.tables.table import LABEL_NAMES, TEXT_NAMES, Table
from lpcore_tasks.text.queries import named_columns


def text_columns(table: Table, options: TableOptions) -> list[int]:
    """The user's choice, else those with usual names, else those of prose."""
    if options.text_columns:
        return [table.column(choice) for choice in options.text_columns]
    labels = chosen_labels(table, options) or table.named(LABEL_NAMES)
    worded = worded_columns(table, labels)
    named = [column for column in table.named(TEXT_NAMES) if column not in labels]
    prose = [column for column in worded if _is_prose(table.columns[column])]
    found = named or prose or worded
    if (pair := named_columns(table, options)) and found == [pair.query] and pair.passages[0] in prose:
        found = [pair.query, pair.passages[0]]
    if not 1 <= len(found) <= 2 or (found is worded and len(found) > 1):
        doubt = (
            f"any of the columns {table.titles(found)} could be the text" if found else "no column holds text"
        )
        raise InputError(f"{table.path}: {doubt}. Choose one, or the two of a pair, with --text-columns.")
    if unused := [column for column in prose if column not in found]:
        logger.warning(
            "%s: the text in %s is not used. --text-columns chooses.", table.path, table.titles(unused)
        )
    return found


def _is_prose(cells: Sequence[str]) -> bool:
    """Whether cells have several words, or a script without spaces, and are more varied than labels are."""
    sample = cells[:200]
    wordy = sum(" " in cell or not cell.isascii() for cell in sample)
    return 4 * wordy > len(sample) and (4 * len(set(sample)) > len(sample) or max(map(len, sample)) > 40)
