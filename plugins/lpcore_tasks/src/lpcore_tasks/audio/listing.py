"""Finds the recordings of a folder or a list, and their transcripts."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from attrs import evolve, frozen

from lpcore import InputError
from lpcore_tasks.files import empty, logger, read_text
from lpcore_tasks.labels import preview
from lpcore_tasks.options import AudioOptions
from lpcore_tasks.sniffing import AUDIO_SUFFIXES, visible_files
from lpcore_tasks.tables.labels import sole_text_column, worded_columns
from lpcore_tasks.tables.parsing import read_table
from lpcore_tasks.tables.table import Table

LISTS = ("metadata.csv", "metadata.tsv", "metadata.jsonl")
FILES = ("file_name", "audio_filepath", "path", "file", "audio")
TRANSCRIPTS = ("transcription", "transcript", "text", "sentence")


@frozen
class Clip:
    path: Path
    name: str
    """What the report calls it."""
    transcript: str | None = None


def find_clips(source: Path, options: AudioOptions, *, transcribed: bool) -> list[Clip]:
    """The recordings of a folder, a list or one file.

    Either all have a transcript, or none has. Those are looked for only if `transcribed`.
    """
    if source.is_dir():
        clips = _of_folder(source, options, transcribed)
    elif source.suffix.lower() in AUDIO_SUFFIXES:
        clips = [Clip(source, source.name)]
    else:
        clips = list(_of_list(source, options, transcribed))
    if not clips:
        raise empty(source)
    if transcribed and not any(clip.transcript for clip in clips):
        clips = [evolve(clip, transcript=_beside(clip.path, options.encoding)) for clip in clips]
    lacking = [clip.name for clip in clips if not clip.transcript]
    if 0 < len(lacking) < len(clips):
        raise InputError(
            f"{source}: {len(lacking)} of {len(clips)} recordings have no transcript ({preview(lacking)}). Add "
            "those, remove the recordings, or read all without: --label-column none."
        )
    if transcribed and lacking:
        logger.info("%s has no transcripts, in a metadata.csv or in a .txt beside each recording.", source)
    return clips


def _of_folder(folder: Path, options: AudioOptions, transcribed: bool) -> list[Clip]:
    files = sorted(visible_files(folder))
    recordings = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    lists = [path for path in files if path.name.lower() in LISTS]
    if len({path.parent for path in lists}) < len(lists):
        raise InputError(
            f"{folder} has several lists: {preview(list(map(str, lists)))}. Give one as the data."
        )
    if not lists:
        return [Clip(path, path.relative_to(folder).as_posix()) for path in recordings]
    clips = [clip for path in lists for clip in _of_list(path, options, transcribed)]
    listed = {clip.path for clip in clips}
    if others := [path.name for path in recordings if path not in listed]:
        told = "%s: %d recordings are not in %s, and are left out (%s)."
        logger.warning(told, folder, len(others), lists[0].name, preview(others))
    return clips


def _of_list(path: Path, options: AudioOptions, transcribed: bool) -> Iterator[Clip]:
    table = read_table(path, options, (*FILES, *TRANSCRIPTS), spread=False)
    naming = (n for n, cells in enumerate(table.columns) if cells[0].lower().endswith(AUDIO_SUFFIXES))
    files = next(naming, next(iter(table.named(FILES)), None))
    if files is None:
        raise InputError(f"{path} names no recordings. It needs the columns file_name and transcription.")
    texts = _transcript_column(table, files, options) if transcribed else None
    table.tell({"recordings": [files]}, texts)
    index = cache(lambda: _by_name(path.parent))
    for row, cell in enumerate(table.columns[files]):
        name = cell.replace("\\", "/")
        found = [path.parent / name] if _is_file(path.parent / name) else index().get(_key(name), ())
        if len(found) != 1:
            problem = "could be any of several recordings" if found else "is not a recording in its folder"
            raise InputError(f"{table.place(row, files)}: {cell!r:.200} {problem}. Check the path.")
        yield Clip(found[0], name, None if texts is None else table.columns[texts][row])


def _transcript_column(table: Table, files: int, options: AudioOptions) -> int | None:
    if options.label_column:
        return table.column(options.label_column)
    found = table.named(TRANSCRIPTS)[:1] or worded_columns(table, [files])
    return sole_text_column(table, found, "transcripts")


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a sentence, which is too long for a name
        return False


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _by_name(folder: Path) -> Mapping[str, Sequence[Path]]:
    """The recordings by their paths and their names, with and without the suffix."""
    index: dict[str, list[Path]] = {}
    for path in visible_files(folder):
        if path.suffix.lower() in AUDIO_SUFFIXES:
            own = path.relative_to(folder)
            for name in {own.as_posix(), own.with_suffix("").as_posix(), own.name, own.stem}:
                index.setdefault(_key(name), []).append(path)
    return index


def _beside(recording: Path, encoding: str | None) -> str | None:
    names = (f"{stem}.{suffix}" for stem in (recording.stem, recording.name) for suffix in ("txt", "TXT"))
    path = next(filter(_is_file, map(recording.with_name, names)), None)
    return " ".join(read_text(path, encoding).split()) if path else None
