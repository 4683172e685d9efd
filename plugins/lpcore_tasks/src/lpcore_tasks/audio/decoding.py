"""Reads a recording's length from its header, and its sound as one channel at a given rate."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lpcore import Array, InputError

MOST_VALUES = 2**28
UNKNOWN_SIZE = 2**31 - 2**24  # and more: what a WAV file's header says if it was written to a pipe
_SHORTFALL = re.compile(r"^data\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile

    try:
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as file:
            yield file
    except soundfile.SoundFileError as error:
        cause = (
            getattr(error, "error_string", str(error)).rstrip(".") if path.stat().st_size else "it is empty"
        )
        raise InputError(
            f"{path} cannot be read as audio: {cause}. Remove it, or save it as WAV, FLAC, MP3 or OGG."
        ) from error


def _cut_short(path: Path) -> InputError:
    return InputError(f"{path} ends before its header says it does. Copy it again, or remove it.")


def seconds(path: Path) -> float:
    with _opened(path) as file:
        found = _SHORTFALL.search(file.extra_info)
        if found and int(found[2]) + 1 < int(found[1]) < UNKNOWN_SIZE:
            raise _cut_short(path)
        if file.frames * file.channels > MOST_VALUES:
            raise InputError(
                f"{path} is too long, or its header does not say how long. Split it, or save it again."
            )
        return float(file.frames / file.samplerate)


def decode(path: Path, rate: int) -> Array:
    import soxr

    with _opened(path) as file:
        sound = file.read(file.frames, dtype="float32", always_2d=True).mean(axis=1)
        own_rate, stated = file.samplerate, 1 if file.format == "MP3" else file.frames  # MP3's is an estimate
    if len(sound) < stated:
        raise _cut_short(path)
    if not np.isfinite(sound).all():
        raise InputError(f"{path} holds NaN or infinity. Remove it, or save it again.")
    resampled: Array = sound if own_rate == rate else soxr.resample(sound, own_rate, rate)
    return resampled
