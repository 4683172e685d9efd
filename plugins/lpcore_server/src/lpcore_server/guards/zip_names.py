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
from collections import Counter

from lpcore_server.errors import Ambiguous

# Each with the code page in which such a Windows saves text, if that is another. Where several read alike, the
# first stands for them.
CODE_PAGES = {
    "utf-8": None, "cp850": "cp1252", "cp437": "cp1252", "cp852": "cp1250", "cp857": "cp1254", "cp775": "cp1257",
    "cp866": "cp1251", "cp737": "cp1253", "cp862": "cp1255", "cp720": "cp1256", "cp874": None, "cp1258": None,
    "cp932": None, "gbk": None, "cp949": None, "cp950": None,
}  # fmt: skip
UNIX = (3, 19)  # as the system that made a member
IS_UTF8, UNICODE_PATH = 0x800, 0x7075
LISTS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".names", ".lst", ".list")
MOST_LISTS, LIST_BYTES, MOST_WEIGHED = 20, 2**18, 200
COMMON_SIGNS = "°ºª§·«»¿¡\u2019–"


def decoded(archive: zipfile.ZipFile, encoding: str | None) -> list[str]:
    """The members' names, in order. `encoding` is for those that state none; without it, the likeliest is taken."""
    names = list(map(_stored_name, archive.infolist()))
    raw = [name for name in names if isinstance(name, bytes) and not name.isascii()]
    is_from_unix = all(member.create_system in UNIX for member in archive.infolist())
    is_utf8 = not raw or (is_from_unix and _reading(raw, "utf-8"))
    encoding = encoding or ("utf-8" if is_utf8 else _code_page(raw, archive))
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
    """The one whose names the archive's own lists hold, or else the only one that makes Latin words of them."""
    lists = _lists(archive)
    pages: dict[tuple[str, ...], str] = {}
    mentions: Counter[tuple[str, ...]] = Counter()
    for page, text_page in CODE_PAGES.items():
        if reading := _reading(raw, page):
            pages.setdefault(reading, page)
            texts = (_text(head, page, text_page) for head in lists)
            text = unicodedata.normalize("NFC", "\n".join(texts))
            mentions[reading] = max(mentions[reading], sum(_is_in(text, step) for step in reading))
    listed = [reading for reading in pages if mentions[reading] == max(mentions.values())]
    likely = [reading for reading in listed if all(map(_is_latin, reading))]
    if len(sure := listed if len(listed) == 1 else likely) == 1:
        return pages[sure[0]]
    # The likeliest readings come first, and in each the names that tell them apart.
    shown = {
        pages[one]: ", ".join(sorted(one, key=lambda step: sum(step in other for other in listed))[:3])
        for one in (*likely, *listed)
    }
    raise Ambiguous(
        "The zip file does not say how its names are written, and they can be read in several ways.", shown
    )


def _lists(archive: zipfile.ZipFile) -> list[bytes]:
    """The starts of the largest text files."""
    members = [member for member in archive.infolist() if member.filename.lower().endswith(LISTS)]
    heads = []
    for member in sorted(members, key=lambda member: -member.file_size)[:MOST_LISTS]:
        with archive.open(member) as file:
            heads.append(file.read(LIST_BYTES))
    return heads


def _text(head: bytes, page: str, text_page: str | None) -> str:
    """A list in the very code page of the names would match any reading of them, and so counts as empty."""
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        encoding = "utf-16" if is_wide else "utf-8"
        return "" if encoding == page else codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeDecodeError:
        return head.decode(text_page, "replace") if text_page else ""


def _is_in(text: str, name: str) -> bool:
    name = unicodedata.normalize("NFC", name)
    return name in text or json.dumps(name)[1:-1] in text


def _is_latin(name: str) -> bool:
    """Whether it has no odd sign, and each word has a plain letter, and no accented capital after a small one."""
    name = unicodedata.normalize("NFC", name).translate(dict.fromkeys(map(ord, COMMON_SIGNS), " "))
    accented = [letter for letter in name if not letter.isascii()]
    return all(unicodedata.name(letter, "").startswith("LATIN") for letter in accented) and all(
        re.search("[A-Za-z]", word)
        and (word.isupper() or not any(map(str.isupper, re.sub("[A-Z]", "", word[1:]))))
        for word in re.findall(r"[^\W\d_]+", name)
    )
