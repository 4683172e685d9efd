"""Decodes the names in a zip file.

macOS and Linux write them in UTF-8 without saying so. Windows writes them in its language's code page, and does
not say which.
"""

import codecs
import json
import re
import struct
import unicodedata
import zipfile
import zlib

from lpcore_server.errors import Ambiguous

# Where several read alike, the first stands for them.
CODE_PAGES = (
    *("cp850", "cp437", "cp852", "cp857", "cp775", "cp866", "cp737", "cp862", "cp720", "cp874", "cp1258"),
    *("cp932", "gbk", "cp949", "cp950"),
)
IS_UTF8, UNICODE_PATH = 0x800, 0x7075
LISTS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".names", ".lst", ".list")
MOST_LISTS, LIST_BYTES, MOST_WEIGHED = 20, 2**18, 200
SAME_SCRIPT = dict.fromkeys(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"), "CJK")


def decoded(archive: zipfile.ZipFile, encoding: str | None) -> list[str]:
    """The members' names, in order. `encoding` is for those that state none; without it, the likeliest is taken."""
    names = list(map(_stored_name, archive.infolist()))
    raw = [name for name in names if isinstance(name, bytes) and not name.isascii()]
    encoding = encoding or ("utf-8" if _reading(raw, "utf-8") is not None else _code_page(raw, archive))
    return [name if isinstance(name, str) else name.decode(encoding) for name in names]


def _stored_name(member: zipfile.ZipInfo) -> str | bytes:
    """Text where the archive states the encoding, by its flag or in the field that WinZip and 7-Zip add."""
    if member.flag_bits & IS_UTF8:
        return member.orig_filename
    raw, extra = member.orig_filename.encode("cp437"), member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == UNICODE_PATH and size > 5 and extra[4:9] == struct.pack("<BL", 1, zlib.crc32(raw)):
            return extra[9 : 4 + size].decode()
        extra = extra[4 + size :]
    return raw


def _reading(raw: list[bytes], encoding: str) -> tuple[str, ...] | None:
    """The names of files and folders that are not ASCII, less their suffixes. None if the encoding does not fit."""
    try:
        steps = (step for name in raw for step in re.split(r"[/\\.]", name.decode(encoding)))
        return tuple(dict.fromkeys(step for step in steps if not step.isascii()))[:MOST_WEIGHED]
    except UnicodeDecodeError:
        return None


def _code_page(raw: list[bytes], archive: zipfile.ZipFile) -> str:
    """The one whose names the archive's own lists hold, or else the only one that makes words of them."""
    pages: dict[tuple[str, ...], str] = {}
    for page in CODE_PAGES:
        if reading := _reading(raw, page):
            pages.setdefault(reading, page)
    text = _lists(archive)
    mentions = {reading: sum(_is_in(text, step) for step in reading) for reading in pages}
    listed = [reading for reading in pages if mentions[reading] == max(mentions.values())]
    likely = [reading for reading in listed if all(map(_reads_as_words, reading))] or listed
    if len(likely) == 1:
        return pages[likely[0]]
    # The names that tell the readings apart come first.
    shown = {
        pages[one]: ", ".join(sorted(one, key=lambda step: sum(step in other for other in likely))[:3])
        for one in likely
    }
    raise Ambiguous(
        "The zip file does not say how its names are written, and they can be read in several ways.", shown
    )


def _lists(archive: zipfile.ZipFile) -> str:
    members = [member for member in archive.infolist() if member.filename.lower().endswith(LISTS)]
    texts = []
    for member in sorted(members, key=lambda member: -member.file_size)[:MOST_LISTS]:
        with archive.open(member) as file:
            head = file.read(LIST_BYTES)
        is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            texts.append(codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8")().decode(head))
        except UnicodeDecodeError:  # as Excel and Notepad write Western languages
            texts.append(head.decode("cp1252", "replace"))
    return unicodedata.normalize("NFC", "\n".join(texts))


def _is_in(text: str, name: str) -> bool:
    return name in text or json.dumps(name)[1:-1] in text


def _reads_as_words(name: str) -> bool:
    """Whether it has no odd sign, and each word has one script and no accented capital after a small letter."""
    if not all(letter.isascii() or letter.isalpha() for letter in name):
        return False
    for word in re.findall(r"[^\W\d_]+", name):
        scripts = {unicodedata.name(letter, "?").split()[0] for letter in word}
        has_odd_case = (
            any(not letter.isascii() and letter.isupper() for letter in word[1:]) and not word.isupper()
        )
        if has_odd_case or len({SAME_SCRIPT.get(script, script) for script in scripts}) > 1:
            return False
    return True
