"""Options of the built-in metrics."""

from attrs import frozen

from lpcore import option


@frozen
class OutputOptions:
    output: str | None = option(None, "The output that holds the class scores. Default: the first.")
    axis: int | None = option(None, "The axis of the classes, for an answer at each pixel or position.")


@frozen
class TopKOptions(OutputOptions):
    k: int = option(5, "How many of the best classes count.")

    def __attrs_post_init__(self) -> None:
        if self.k < 1:
            raise ValueError("k must be at least 1")
