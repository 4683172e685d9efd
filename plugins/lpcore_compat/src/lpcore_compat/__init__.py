"""iLiT's and OLive's files, flags and calls. This module only announces their formats and readers."""

import re
from pathlib import Path
from typing import Any

import webencodings

import lpcore
from lpcore import SourceDescriptor, hookimpl
from lpcore_compat import options

HEAD_BYTES = 1_000_000
ILIT_KEYS = ("framework", "module", "tuning", "evaluation")
OLIVE_KEY = r'"((model|result|sample_input_data)_path|inputs_(spec|schema)|\w+_(list|enabled))"\s*:'
RECORDS = r"(?i).+(\.tfrecords?|-\d+-of-\d+)"


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return str(webencodings.decode(file.read(HEAD_BYTES), "utf-8")[0])


def _is_ilit(path: Path) -> bool:
    """Whether a file is iLiT's, by the keys at its top. Most of lpcore's own are told apart without parsing."""
    if not re.search("|".join(ILIT_KEYS), _head(path)):
        return False
    top: Any = lpcore.compose_yaml(path)
    pairs = [pair for part in (top.value if top.id == "sequence" else [top]) for pair in part.value]
    return any(
        key.value in ILIT_KEYS or (key.value == "model" and item.id != "scalar") for key, item in pairs
    )


def _is_olive(path: Path) -> bool:
    text = _head(path).lstrip()
    return text.startswith("{") and bool(re.search(OLIVE_KEY, text))


@hookimpl
def lpcore_config_formats() -> list[SourceDescriptor]:
    return [
        SourceDescriptor(
            "ilit", "iLiT's YAML: 1.0a, 1.0b and 1.0.", f"{__name__}.ilit.settings:Format", accepts=_is_ilit
        ),
        SourceDescriptor(
            "olive", "OLive 0.5's JSON.", f"{__name__}.olive.settings:Format", accepts=_is_olive
        ),
    ]


def _reader(name: str, summary: str, target: str, settings: type, files: str = "") -> SourceDescriptor:
    """Announces a reader. Folders have one already, so these take them only when they are named."""
    return SourceDescriptor(
        name,
        summary,
        f"{__name__}.data.readers:{target}",
        options=settings,
        accepts=lambda path: bool(files and re.fullmatch(files, path.name)) and path.is_file(),
    )


@hookimpl
def lpcore_readers() -> list[SourceDescriptor]:
    return [
        _reader("ilit-folder", "Class folders, through iLiT's transforms.", "Folder", options.Images),
        _reader("ilit-records", "ImageNet TFRecords, likewise.", "Records", options.Records, RECORDS),
        _reader("ilit-styles", "Each content image with each style image.", "Styles", options.Styles),
        _reader("dummy", "Uniform random inputs. The source is `dummy:`.", "Dummy", options.Dummy),
        _reader(
            "olive-sample",
            "An .npz file as one request. The source is `olive-sample:`.",
            "Sample",
            options.Sample,
        ),
    ]
