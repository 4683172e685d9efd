"""Names that come from outside: in a request, an archive or a model."""

import os
import re
import unicodedata
from pathlib import Path

from lpcore import InputError

UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
# Devices, streams, and endings that Windows drops.
SPECIAL_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*[. ]|.*:.*", re.IGNORECASE)
CODE = re.compile(r".*\.py:\w+", re.IGNORECASE)
LONGEST_NAME, DEEPEST = 255, 32


def parts(name: str) -> list[str]:
    """The steps of a relative path that only leads downwards."""
    steps = [step for step in name.replace("\\", "/").split("/") if step not in ("", ".")]
    if ".." in steps or re.match(r"[/\\]|[a-zA-Z]:[/\\]", name):
        raise InputError(f"{name!r:.200} leads outside its folder. Use a relative path without '..'.")
    if CODE.fullmatch("/".join(steps)):
        raise InputError(
            f"{name!r:.200} names Python code, which the server does not run. Use the lpcore command."
        )
    if len(steps) > DEEPEST or not all(map(_is_plain, steps)):
        raise InputError(f"{name!r:.200} is too long for a file's name, or has odd characters. Rename it.")
    return steps


def _is_plain(step: str) -> bool:
    if UNPRINTABLE.search(step) or (os.name == "nt" and SPECIAL_ON_WINDOWS.fullmatch(step)):
        return False
    return len(step.encode()) <= LONGEST_NAME


def below(folder: Path, name: str) -> Path:
    """`name` within a resolved `folder`, even once links are followed."""
    path = folder.joinpath(*parts(name))
    if not os.path.lexists(path):  # an archive's names are composed as it is unpacked
        path = folder.joinpath(*parts(unicodedata.normalize("NFC", name)))
    if not Path(os.path.realpath(path)).is_relative_to(folder):
        raise InputError(f"{name!r:.200} is a link that leads outside its folder. Use a copy of the file.")
    return path
