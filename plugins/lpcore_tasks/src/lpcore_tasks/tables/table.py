"""A table of text cells, whatever file it came from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attrs import field, frozen

from lpcore import InputError
from lpcore_tasks.files import logger
from lpcore_tasks.labels import fold, preview

# Usual names of columns. A pair's first sentence stands before its second, and better labels before worse.
TEXT_NAMES = (
    *("sentence1", "text1", "texta", "sentencea", "question1", "#1string", "premise", "query", "question"),
    *("sentence2", "text2", "textb", "sentenceb", "question2", "#2string", "hypothesis", "passage"),
    *("sentence", "text", "review", "tweet", "comment", "content", "document"),
)
SURE_LABEL_NAMES = ("label", "labels", "goldlabel", "target")
LABEL_NAMES = (
    *(*SURE_LABEL_NAMES, "class", "y", "quality", "isduplicate", "click", "clicked"),
    *("sentiment", "score", "similarity", "similarityscore", "rating", "category"),
)
ID_NAMES = ("", "id", "idx", "index", "unnamed:0", "#1id", "#2id", "qid1", "qid2", "pairid")
# What stands in a cell for a list of numbers, and for a file or anything else that is not text.
ARRAY, BYTES = "<array>", "<bytes>"


def key(name: str) -> str:
    return fold(name).replace(" ", "")


@frozen
class Table:
    path: Path | str
    """The file, or what to call a Python object."""
    names: Sequence[str] | None
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    """Where each row starts in the file."""
    delimiter: str | None = None
    typed: bool = False
    """Whether the source knows numbers from text, and has rows rather than lines."""
    classes: Mapping[int, Sequence[str]] = field(factory=dict)
    """By column, the names that the source gives to its class numbers."""

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def titles(self, columns: Iterable[int]) -> str:
        return preview([self.title(column) for column in columns])

    def place(self, row: int, column: int) -> str:
        return (
            f"{self.path}, {'row' if self.typed else 'line'} {self.lines[row]}, column {self.title(column)}"
        )

    def named(self, names: Iterable[str]) -> list[int]:
        """The columns that have these names, in the order of the names."""
        keys = [key(name) for name in self.names or ()]
        return [column for name in names for column, own in enumerate(keys) if own == key(name)]

    def column(self, choice: str) -> int:
        """The column that a user means by a name or a number."""
        found = self.named([choice])
        if len(found) > 1:
            raise InputError(f"{self.path} has several columns named {choice!r}. Give a number from 1.")
        if found:
            return found[0]
        if choice.isdecimal() and 1 <= int(choice) <= len(self.columns):
            return int(choice) - 1
        raise InputError(
            f"{self.path} has no column {choice!r}. Its columns are {self.titles(range(len(self.columns)))}."
        )

    def select(self, choices: str) -> list[int]:
        """The columns of a list such as `2-14,age`."""
        columns: list[int] = []
        for choice in map(str.strip, choices.split(",")):
            ends = choice.split("-") if re.fullmatch(r"\d+-\d+", choice) else [choice]
            columns += range(self.column(ends[0]), self.column(ends[-1]) + 1)
        return columns

    def tell(self, inputs: Mapping[str, Sequence[int]], label: int | None) -> None:
        """Says which columns became what."""
        used = {label, *(column for columns in inputs.values() for column in columns)}
        fed = "; ".join(f"{self._span(columns)} as {name}" for name, columns in inputs.items())
        unused = [column for column in range(len(self.columns)) if column not in used]
        labels = "none" if label is None else self.title(label)
        rest = f" Not used: {self.titles(unused)}." if unused else ""
        logger.info("%s: columns read as inputs: %s. As labels: %s.%s", self.path, fed, labels, rest)

    def _span(self, columns: Sequence[int]) -> str:
        is_run = len(columns) > 2 and list(columns) == list(range(columns[0], columns[-1] + 1))
        return f"{self.title(columns[0])} to {self.title(columns[-1])}" if is_run else self.titles(columns)

    def unclaimed(self, taken: Iterable[int | None]) -> list[int]:
        """The other columns, less those that are empty or only number the rows."""
        spoken_for = {*taken, *self.named(ID_NAMES)}
        return [
            column for column, cells in enumerate(self.columns) if column not in spoken_for and any(cells)
        ]
