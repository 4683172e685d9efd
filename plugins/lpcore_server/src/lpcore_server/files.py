"""Takes uploads in, and lists what can be picked."""

import asyncio
import contextlib
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from lpcore import InputError
from lpcore_server import installed
from lpcore_server.errors import TooLarge
from lpcore_server.guards import archives, models, names
from lpcore_server.records import File, Upload
from lpcore_server.workspace import Workspace, new_id

CAN_HOLD_CODE = (".py", ".pkl", ".pickle", ".pt", ".pth", ".pt2", ".ckpt", ".h5", ".hdf5", ".pb")
DEEPEST, MOST_LISTED = 4, 500
CROWDED = 40  # entries, from which a folder is taken to hold samples or classes
PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")


def describe(path: Path, name: str, workspace: Workspace) -> File:
    reference, is_folder = workspace.reference(path) or "", path.is_dir()
    if reference.startswith("uploads/"):
        is_model = path.suffix.lower() in models.SUFFIXES and not is_folder
        backend = installed.backend_of(Path(f"model{path.suffix}")) if is_model else None
    else:
        is_model = bool(backend := installed.backend_of(path))
    size = None if is_folder else path.stat().st_size
    return File(
        reference=reference,
        name=name,
        is_folder=is_folder,
        size_bytes=size,
        is_model=is_model,
        backend=backend,
    )


def _worth_listing(folder: Path, depth: int = 1) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as found:
        entries = sorted(entry.name for entry in found if not entry.name.startswith((".", "__MACOSX")))
        for name in entries:
            suffix = name[name.rfind(".") :].lower()
            if suffix in models.SUFFIXES or (
                suffix not in PICTURES and (depth == 1 or len(entries) < CROWDED)
            ):
                yield folder / name
                if depth < DEEPEST and not (folder / name).is_symlink():
                    yield from _worth_listing(folder / name, depth + 1)


def listing(folder: Path, prefix: str, workspace: Workspace) -> list[File]:
    """Requests may name anything else in the folder too."""
    found = []
    for path in itertools.islice(_worth_listing(folder), MOST_LISTED):
        with contextlib.suppress(InputError, OSError):  # a link that leads out, or nowhere
            name = path.relative_to(folder).as_posix()
            found.append(describe(names.below(folder, name), prefix + name, workspace))
    return found


def entries(reference: str, workspace: Workspace) -> Iterator[Path]:
    """What a request may name directly in a folder: its folders, and then its files."""
    for path in sorted(workspace.path(reference).iterdir(), key=lambda path: (not path.is_dir(), path.name)):
        with contextlib.suppress(InputError):  # hidden in the library, or a link that leads out
            yield workspace.path(f"{reference}/{path.name}")


def all_below(reference: str, workspace: Workspace) -> Iterator[Path]:
    for path in entries(reference, workspace):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from all_below(f"{reference}/{path.name}", workspace)


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"The file is over the limit of {limit / 1e6:,.0f} MB. "
        "Put it in the server's --library, or start the server with a larger --max-upload."
    )


def _check_name(name: str) -> None:
    if names.parts(name) != [name]:
        raise InputError(f"{name!r:.200} is not the name of one file. To keep folders, upload a zip file.")
    if archives.is_runtime_file(name):
        raise InputError("Runtime settings cannot be uploaded, since they set environment variables.")
    if name.lower().endswith(CAN_HOLD_CODE):
        raise models.refuse_other_kind(name)


async def receive(
    name: str, chunks: AsyncIterator[bytes], limit: int, workspace: Workspace, encoding: str | None
) -> Upload:
    """Each upload gets a folder of its own, which appears whole and never changes."""
    _check_name(name)
    folder, size = Path(tempfile.mkdtemp(dir=workspace.scratch)), 0
    try:
        (folder / "sent").mkdir()
        with (folder / "sent" / name).open("wb") as file:
            async for chunk in chunks:
                if (size := size + len(chunk)) > limit:
                    raise too_large(limit)
                await asyncio.to_thread(file.write, chunk)
        if not size:
            raise InputError(f"{name!r} is empty. Send the file's bytes as the body of the request.")
        return await asyncio.to_thread(_keep, folder / "sent" / name, size, limit, workspace, encoding)
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


def _keep(sent: Path, size: int, limit: int, workspace: Workspace, encoding: str | None) -> Upload:
    home, name = workspace.uploads / new_id(), sent.name
    if name.lower().endswith(archives.SUFFIXES):
        unpacked = sent.parent.with_name("unpacked")
        left_out = archives.unpack(sent, unpacked, limit, encoding)
        tops = [path for path in unpacked.glob("*") if not path.name.startswith((".", "__MACOSX"))]
        if not tops:
            raise InputError(f"{name!r} holds no files. Check that it is the right archive.")
        unpacked.rename(home)
        # Packing a folder adds a level, which must not pass for the data's only class.
        top = home / tops[0].name if len(tops) == 1 and (home / tops[0].name).is_dir() else home
        files = [describe(top, name, workspace), *listing(top, f"{name}/", workspace)]
    else:
        sent.parent.rename(home)
        files, left_out = [describe(home / name, name, workspace)], []
    return Upload(
        id=home.name,
        name=name,
        created=time.time(),
        size_bytes=size,
        reference=files[0].reference,
        files=files,
        left_out=left_out,
    )
