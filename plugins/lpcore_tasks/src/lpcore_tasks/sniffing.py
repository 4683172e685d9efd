"""Decides which reader a source is for, from its name and its first rows. There is never more than one."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import webencodings

from lpcore import ReadRequest
from lpcore_tasks.tables.objects import is_image, is_samples

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
# Those of the second row are recognised so that they can be refused by name.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff"),
    *(".m4a", ".aac", ".wma"),
)
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
ARROW_SUFFIXES = (".parquet", ".parq", ".pq", ".arrow", ".feather")
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXT_SUFFIXES = (".txt", ".text", ".raw", ".tokens", ".md", ".lst", ".list")
CONLL_SUFFIXES = (".conll", ".iob", ".iob2", ".bio")
YAML_SUFFIXES = (".yaml", ".yml")
HEAD_BYTES = 65536
HEAD_ROWS = 20

IMAGE_SUFFIX = f"(?i:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
_NAMES_AN_IMAGE = re.compile(rf"""{IMAGE_SUFFIX}["']?\s*($|[,;|\t]|\s\S+(\s\S+){{0,2}}\s*$)""")
AUDIO_SUFFIX = f"(?i:{'|'.join(map(re.escape, AUDIO_SUFFIXES))})"
_NAMES_A_RECORDING = re.compile(rf"""\w{AUDIO_SUFFIX}["']?\s*($|[,;|\t])""")
_TAGGED_WORD = re.compile(r"\s*(\S+\s+){1,10}(O|[BIESLU]-\S+)\s*")


def reader_for(path: Path) -> str | None:
    if path.is_dir():
        return _folder_reader(path)
    suffix = path.suffix.lower()
    if suffix in ARROW_SUFFIXES + SHEET_SUFFIXES:
        return _file_reader(path.absolute(), path.stat().st_mtime_ns)
    if suffix in AUDIO_SUFFIXES:
        return "audio"
    if suffix in YAML_SUFFIXES:
        return "yolo"
    if suffix in CONLL_SUFFIXES:
        return "conll"
    if suffix not in JSON_SUFFIXES + TABLE_SUFFIXES + TEXT_SUFFIXES:
        return None
    with path.open("rb") as file:
        # Without its zeros, the punctuation of a file that needs --encoding shows too.
        head = webencodings.decode(file.read(HEAD_BYTES), "utf-8")[0].replace("\0", "")
    if suffix in JSON_SUFFIXES:
        return _json_reader(head, suffix)
    whole = [line for line in head.splitlines() if line.strip(" \t,;")][:200]
    lines = [line[-500:] for line in whole]

    def mostly(matches: Iterable[object]) -> bool:
        return sum(map(bool, matches)) >= max(1, len(lines) / 2)

    if mostly(map(_NAMES_AN_IMAGE.search, lines)):
        return "images"
    if mostly(map(_NAMES_A_RECORDING.search, whole)):
        return "audio"
    if suffix != ".csv" and mostly(map(_TAGGED_WORD.fullmatch, lines)):
        return "conll"
    if suffix in TABLE_SUFFIXES or mostly("\t" in line.strip() for line in lines):
        return "table"
    return "text"


def reader_for_object(source: Any, request: ReadRequest) -> str | None:
    """The reader for data that was given from Python. None for arrays and batches."""
    if not is_samples(source, request.inputs):
        return None
    return "table" if takes_text(request) else _table_reader(source)


def takes_text(request: ReadRequest) -> bool:
    """Whether the model's inputs are token ids, or one string."""
    takes_tokens = any("input_ids" in spec.name or "input_word_ids" in spec.name for spec in request.inputs)
    return takes_tokens or [spec.dtype for spec in request.inputs] == ["str"]


def shards(folder: Path) -> list[Path]:
    """The Parquet or Arrow files that a folder holds as one table, unless it holds images."""
    found = []
    for path in folder.rglob("*"):
        if any(part.startswith((".", "_")) for part in path.relative_to(folder).parts):
            continue
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return []
        # `datasets` keeps the results of `map` beside the data.
        if path.suffix.lower() in ARROW_SUFFIXES and path.is_file() and not path.name.startswith("cache-"):
            found.append(path)
    return sorted(found)


def is_columnar(source: Any) -> bool:
    """Whether a table is one that pyarrow reads: an object, a Parquet or Arrow file, or a folder of them."""
    return not isinstance(source, Path) or source.is_dir() or source.suffix.lower() in ARROW_SUFFIXES


@lru_cache(maxsize=8)
def _file_reader(path: Path, _modified: int) -> str:
    """The table's reader, remembered since every reader asks, and a workbook is slow to open."""
    return _table_reader(path)


def _table_reader(source: Any) -> str:
    """`images` for a table of typed cells that holds images or names them, and otherwise `table`."""
    if is_columnar(source):
        from lpcore_tasks.tables.arrow import first_rows
    else:
        from lpcore_tasks.tables.sheets import first_rows

    try:
        names, rows = first_rows(source, HEAD_ROWS)
    except Exception:  # the reader will meet it again, and report it
        return "table"
    if any(is_image(cell) for row in rows for cell in row):
        return "images"
    naming = sum(any(isinstance(c, str) and c.lower().endswith(IMAGE_SUFFIXES) for c in row) for row in rows)
    return "images" if 2 * naming >= max(1, len(rows)) and not {"text", "sentence"} & set(names) else "table"


def labels_folder(images: Path) -> Path | None:
    """Where YOLO keeps the labels of a folder of images: the same path, with `labels` for `images`."""
    parts = list(images.absolute().parts)
    if "images" not in parts:
        return None
    parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def visible_files(folder: Path) -> Iterator[Path]:
    """The files at any depth, but for hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _holds_audio(folder: Path) -> bool:
    """Whether its first files are more often recordings than images."""
    suffixes = (path.suffix.lower() for path in visible_files(folder))
    media = list(islice((s for s in suffixes if s in AUDIO_SUFFIXES + IMAGE_SUFFIXES), HEAD_ROWS))
    return 2 * sum(suffix in AUDIO_SUFFIXES for suffix in media) > len(media)


def _folder_reader(folder: Path) -> str:
    if _holds_audio(folder):
        return "audio"
    if shards(folder):
        return _table_reader(folder)
    labels = labels_folder(folder / "images" if (folder / "images").is_dir() else folder)
    return "yolo" if labels and any(labels.rglob("*.txt")) else "images"


def _json_reader(head: str, suffix: str) -> str:
    keys = set(re.findall(r'"(\w+)"\s*:', head))
    if "paragraphs" in keys or {"context", "question", "answers"} <= keys:
        return "squad"
    is_document = suffix == ".json" and not head.lstrip().startswith("[")
    if is_document and keys & {"bbox", "file_name", "licenses", "supercategory", "segmentation"}:
        return "coco"
    if re.search(rf'''"(file_name|audio_filepath|path|file|audio)"\s*:\s*"[^"]*{AUDIO_SUFFIX}"''', head):
        return "audio"
    names_images = re.search(f'{IMAGE_SUFFIX}"', head) and not keys & {"text", "sentence"}
    return "images" if names_images else "table"
