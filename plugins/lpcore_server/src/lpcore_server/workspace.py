"""The server's folders, and the references by which requests name files in them."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
from attrs import frozen

from lpcore import InputError
from lpcore_server.errors import Missing
from lpcore_server.guards import names

REFERENCE = re.compile(r"(uploads/[0-9a-f]{12}|jobs/[0-9a-f]{12}/out|library)(?:/(.*))?", re.DOTALL)
DATABASE, LOCK = "lpcore-server.sqlite", ".lpcore-server.lock"


def new_id() -> str:
    return secrets.token_hex(6)


@frozen
class Workspace:
    root: Path
    library: Path | None
    """The operator's folder. It is only read, and its models are trusted."""

    @classmethod
    def at(cls, root: Path, library: Path | None) -> "Workspace":
        root, library = root.resolve(), library and library.resolve()
        if library and not library.is_dir():
            raise InputError(f"The library {library} is not a folder. Check --library.")
        if library and (root.is_relative_to(library) or library.is_relative_to(root)):
            raise InputError(
                "The library and the workspace overlap, so an upload would pass for a trusted file. "
                "Give a --workspace elsewhere."
            )
        return cls(root, library)

    @property
    def uploads(self) -> Path:
        return self.root / "uploads"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def scratch(self) -> Path:
        """Emptied at each start."""
        return self.root / "scratch"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        folders = (self.uploads, self.jobs, self.cache, self.scratch)
        if not (self.root / DATABASE).exists() and (taken := [f for f in folders if any(f.glob("*"))]):
            raise InputError(f"{taken[0]} exists, and is not the server's. Give another --workspace.")
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = filelock.FileLock(self.root / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another server is using {self.root}. Give another --workspace.") from None
        except OSError as error:
            raise InputError(
                f"{self.root} cannot be written: {error.strerror}. Check --workspace."
            ) from error
        with lock:
            shutil.rmtree(self.scratch, ignore_errors=True)
            for folder in folders:
                folder.mkdir(exist_ok=True)
            yield

    def path(self, reference: str) -> Path:
        """What `uploads/ID/…`, `jobs/ID/out/…` or `library/…` stands for."""
        is_hidden = any(step.startswith(".") for step in names.parts(reference))
        match = REFERENCE.fullmatch(reference)
        folder = match and (self.library if match[1] == "library" else self.root / match[1])
        if not (match and folder):
            raise Missing(f"{reference!r:.200} is none of the server's files. Upload it, or choose another.")
        path = names.below(folder, match[2] or "")
        if not os.path.exists(path) or (match[1] == "library" and is_hidden):  # noqa: PTH110 - long names
            raise Missing(f"There is no {reference!r:.200} on the server. It may have been deleted.")
        return path

    def input(self, reference: str) -> Path:
        """Like `path`, where a missing file is a fault of the request's content."""
        try:
            return self.path(reference)
        except Missing as error:
            raise InputError(str(error)) from error

    def reference(self, path: Path) -> str | None:
        path = Path(os.path.normpath(path))
        if self.library and path.is_relative_to(self.library):
            return ("library" / path.relative_to(self.library)).as_posix()
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None

    def shorten(self, text: str) -> str:
        """Says references where lpcore said paths."""
        text = text.replace(f"{self.root}{os.sep}", "")
        return text.replace(f"{self.library}{os.sep}", "library/") if self.library else text
