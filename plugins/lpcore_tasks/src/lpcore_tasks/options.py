"""Options of the readers."""

from collections.abc import Mapping
from typing import Literal

from attrs import Factory, frozen

from lpcore import option

PREPROCESS = (
    "How images are prepared: imagenet, inception, clip, caffe, yolo, detr, unit or raw. Or, for audio too, a "
    "Hugging Face preprocessor_config.json, its folder or hub name."
)
TOKENIZER = "A hub name, a folder or a tokenizer.json."


def at_least(options: object, minimum: float, *names: str) -> None:
    for name in names:
        value = getattr(options, name)
        if value is not None and not value >= minimum:
            raise ValueError(f"{name} must be at least {minimum}")


# No slots, since one reader combines several of these groups.
@frozen(slots=False)
class FileOptions:
    encoding: str | None = option(
        None, "A data file's encoding, if it is not UTF-8 and has no byte-order mark.", flag=True
    )


@frozen(slots=False)
class LabelOptions(FileOptions):
    label_column: str | None = option(
        None, "The labels' column or array: a name, a column's number from 1, or none.", flag=True
    )
    label_names: tuple[str, ...] = option(
        (), "The model's classes in order, or a file with one a line.", flag=True
    )

    @property
    def unlabelled(self) -> bool:
        return (self.label_column or "").lower() == "none"


@frozen(slots=False)
class DelimitedOptions(LabelOptions):
    delimiter: str | None = option(None, "What separates the columns: one character, tab or space.")
    header: bool | None = option(None, "Whether the columns have names. Default: found from the file.")
    sheet: str | None = option(None, "A workbook's sheet: a name, or a number from 1.", flag=True)
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark, where numbers do not tell.")

    @property
    def mark(self) -> str:
        """The decimal mark with which typed numbers are spelled."""
        return "," if self.decimal == "comma" else "."

    def __attrs_post_init__(self) -> None:
        if self.delimiter not in (None, "tab", "space") and (
            len(self.delimiter) != 1 or self.delimiter in '"\r\n'
        ):
            raise ValueError("delimiter must be one character, tab or space")


@frozen(slots=False)
class ImageOptions(FileOptions):
    preprocess: str | None = option(None, PREPROCESS, flag=True, path=True)
    fit: Literal["crop", "stretch", "letterbox", "keep"] | None = option(None, "How an image gets its size.")
    size: tuple[int, ...] = option((), "Height and width, where the model leaves them open.")
    resize: int | None = option(None, "The side that an image is resized to before its centre is cropped.")
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] | None = option(None, "For resizing.")
    scale: float | None = option(None, "The factor on pixel values of 0 to 255.")
    mean: tuple[float, ...] = option((), "Subtracted after scaling: one value, or one a channel.")
    std: tuple[float, ...] = option((), "The divisor after that: one value, or one a channel.")
    channels: Literal["rgb", "bgr"] | None = option(None, "The order of the colours.")
    layout: Literal["nchw", "nhwc"] | None = option(None, "For a model whose shape does not tell.")
    root: str | None = option(None, "The folder that image paths start from.", path=True)
    cache_mb: int = option(2048, "Disk space for decoded images, kept between runs. 0 keeps none.")

    def __attrs_post_init__(self) -> None:
        at_least(self, 1, "resize")
        at_least(self, 0, "cache_mb")
        if len(self.size) > 2 or any(side < 1 for side in self.size):
            raise ValueError("size must be one or two positive numbers")
        if 0 in self.std:
            raise ValueError("std must not be 0")


@frozen(slots=False)
class ImageListOptions(ImageOptions, DelimitedOptions):
    def __attrs_post_init__(self) -> None:
        ImageOptions.__attrs_post_init__(self)
        DelimitedOptions.__attrs_post_init__(self)


@frozen(slots=False)
class YoloOptions(ImageOptions):
    split: str = option("val", "The split that is read from a data set's folder or YAML file.")


@frozen(slots=False)
class TextOptions(FileOptions):
    tokenizer: str | None = option(None, TOKENIZER, flag=True, path=True)
    max_length: int | None = option(None, "The most tokens in one sample.", flag=True)
    prompt: str | None = option(
        None,
        "What goes before each text: the name of a prompt of the model's, or any text. Default: its own.",
    )

    def __attrs_post_init__(self) -> None:
        at_least(self, 2, "max_length")


@frozen(slots=False)
class AnswerLengthOptions:
    max_new_tokens: int | None = option(
        None, "The most tokens that a model generates. Default: 128, or 224 for speech.", flag=True
    )


@frozen(slots=False)
class PromptOptions(TextOptions, AnswerLengthOptions):
    chat: bool = option(True, "Whether a decoder's prompts go through its chat template, if it has one.")
    windows: int = option(256, "The most windows of running text that a generating model reads.", flag=True)

    def __attrs_post_init__(self) -> None:
        TextOptions.__attrs_post_init__(self)
        at_least(self, 1, "max_new_tokens", "windows")


@frozen(slots=False)
class TaggedTextOptions(TextOptions, LabelOptions):
    text_columns: tuple[str, ...] = option(
        (), "The column of text, or the two of a pair: names, or numbers from 1.", flag=True
    )


@frozen(slots=False)
class TableOptions(PromptOptions, TaggedTextOptions, DelimitedOptions):
    pairs: Literal["auto", "joined", "apart"] = option(
        "auto", "Whether a pair is one sequence, as for a classifier, or two, as for an embedding model."
    )
    inputs: Mapping[str, str] = option(
        Factory(dict), "The columns of each numeric input, as 2-14 or age,sex."
    )
    missing: float | None = option(None, "The value of an empty numeric cell. Default: it is an error.")

    def __attrs_post_init__(self) -> None:
        PromptOptions.__attrs_post_init__(self)
        DelimitedOptions.__attrs_post_init__(self)
        if len(self.text_columns) > 2:
            raise ValueError("text_columns must name one column or two")


@frozen(slots=False)
class AudioOptions(DelimitedOptions, AnswerLengthOptions):
    preprocess: str | None = option(None, PREPROCESS, flag=True, path=True)
    tokenizer: str | None = option(None, TOKENIZER, flag=True, path=True)
    max_seconds: float = option(120.0, "The longest recording, for a model that takes any length.")

    def __attrs_post_init__(self) -> None:
        DelimitedOptions.__attrs_post_init__(self)
        at_least(self, 1, "max_new_tokens", "max_seconds")


@frozen(slots=False)
class SquadOptions(TextOptions):
    overlap: int = option(128, "Tokens that successive windows of a long passage share.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        at_least(self, 0, "overlap")


@frozen(slots=False)
class PlainTextOptions(PromptOptions):
    unit: Literal["auto", "line", "block"] = option(
        "auto", "A sample is a line, or for a language model a block of max_length tokens."
    )
