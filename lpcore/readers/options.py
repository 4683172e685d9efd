"""Options of the reader of arrays. They hold for arrays from Python too."""

from attrs import frozen

from lpcore import option


@frozen
class ArrayOptions:
    label_column: str | None = option(
        None, "The labels' column or array: a name, a column's number from 1, or none.", flag=True
    )
