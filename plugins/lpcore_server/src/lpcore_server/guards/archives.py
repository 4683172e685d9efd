"""Unpacks zip and tar files: plain files only, below one folder, and within a limit."""

import gzip
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from lpcore import InputError
from lpcore_server.errors import TooLarge
from lpcore_server.guards import names, zip_names

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MOST_MEMBERS = 200_000
CHUNK = 2**20
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError)
CLASHES = (FileExistsError, NotADirectoryError, IsADirectoryError)

Member = tuple[str, IO[bytes] | None]
"""A name and its content. A folder has none."""


def _refuse_special(name: str) -> InputError:
    return InputError(f"The archive's {name!r:.200} is a link or a device. Pack plain files only.")


def zip_members(path: Path, encoding: str | None = None) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
                raise _refuse_special(member.filename)
            # The other methods expand a whole chunk in memory, whatever its size.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
                raise InputError(
                    "The archive has a password or an unusual compression. Make an ordinary zip."
                )
        for member, name in zip(archive.infolist(), zip_names.decoded(archive, encoding), strict=True):
            with archive.open(member) as content:
                yield name, None if name.endswith(("/", "\\")) else content


class _SmallReads:
    """tarfile reads an extended header whole, at whatever size it states."""

    def __init__(self, file: Any) -> None:
        self._read, self.seek, self.tell = file.read, file.seek, file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 2 * CHUNK:
            raise ValueError("a header is too large")
        return bytes(self._read(size))


def _tar_members(path: Path) -> Iterator[Member]:
    with path.open("rb") as raw:
        file: Any = _SmallReads(gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw)
        with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
            for member in archive:
                if not (member.isfile() or member.isdir()):
                    raise _refuse_special(member.name)
                yield member.name, archive.extractfile(member)


def is_runtime_file(name: str) -> bool:
    """Such a file, beside an ONNX model, sets environment variables for the process that runs it."""
    return name.casefold().endswith(".runtime.json")


def unpack(path: Path, folder: Path, limit: int, encoding: str | None) -> list[str]:
    """Returns the names of the runtime files that it left out. `encoding` is that of a zip file's names."""
    is_zip = path.name.lower().endswith(".zip")
    return write(zip_members(path, encoding) if is_zip else _tar_members(path), folder, limit)


def write(members: Iterator[Member], folder: Path, limit: int) -> list[str]:
    left_out, room, name = [], limit, ""
    try:
        for count, (name, content) in enumerate(members):
            steps = names.parts(unicodedata.normalize("NFC", name))  # macOS writes é as e and an accent
            if count >= MOST_MEMBERS:
                raise TooLarge(f"The archive has more than {MOST_MEMBERS:,} files. Upload a sample of them.")
            if content is None:
                continue
            target = folder.joinpath(*steps)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                while chunk := content.read(CHUNK):  # counted here, since stated sizes can lie
                    if (room := room - len(chunk)) < 0:
                        raise TooLarge(
                            f"Unpacked, the archive is over the limit of {limit / 1e6:,.0f} MB. "
                            "Upload less, or start the server with a larger --max-upload."
                        )
                    file.write(chunk)
            if is_runtime_file(target.name):
                target.unlink()
                left_out.append(name)
    except CLASHES as error:
        raise InputError(f"The archive holds {name!r:.200} twice. Pack it again.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The archive's file names are not in {error.encoding}. Pack it again.") from error
    except (*DAMAGE, NotImplementedError, RecursionError) as error:
        raise InputError(f"The archive is damaged ({error}). Pack it again.") from error
    return left_out
