"""Fetches single files of a repository, or finds them in Hugging Face's cache."""

import importlib.util
import logging
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from lpcore import InputError
from lpcore.hub import absence, companions
from lpcore.hub.names import Name

log = logging.getLogger("lpcore")

NOT_FOUND = 404


def _status(error: BaseException | None) -> int | None:
    """The HTTP status behind an error. None if the hub did not answer."""
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return int(response.status_code)
        error = error.__cause__
    return None


class Repository:
    """A repository on the hub. It asks once for its list of files, and if that fails, the cache serves."""

    def __init__(self, name: Name) -> None:
        if importlib.util.find_spec("huggingface_hub") is None:
            raise InputError(
                f"{name} is no file or folder here. To fetch it from the Hugging Face hub, install huggingface-hub."
            )
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        self._client: Any = importlib.import_module("huggingface_hub")
        self.name, self._fetched = name, dict[str, Path]()
        self.listing: list[str] | None = None
        self._commit: str | None = None
        self._failure: Exception | None = None
        try:
            info = self._client.model_info(name.repository, revision=name.revision, timeout=30)
            self.listing, self._commit = [file.rfilename for file in info.siblings], info.sha
        except Exception as error:  # the client's errors for names, access and the network share no base
            self._failure = error

    def has(self, file: str) -> bool:
        return file in self.listing if self.listing is not None else self._get(file) is not None

    def fetch(self, files: Iterable[str]) -> dict[str, Path]:
        """Fetches those of the files that the repository has, and returns their local paths."""
        return {file: path for file in files if self.has(file) and (path := self._get(file))}

    def fetch_companions(self) -> dict[str, Path]:
        found = self.fetch(companions.STANDARD)
        modules = filter(self.has, companions.module_files(found.get(companions.MODULES)))
        found |= self.fetch(companions.without_pickles(modules))
        if found and self._is_cut_off:
            log.warning(
                "%s: only its cached files are used, since %s.", self.name, self._cause(self._failure)
            )
        elif found and companions.MODULES not in found:
            absence.note_absent(next(iter(found.values())), companions.MODULES)
        return found

    def files(self) -> list[str]:
        """All that it is known to have: what the hub lists, or else what the cache holds."""
        if self.listing is not None:
            return self.listing
        repository, revision, _ = self.name
        try:
            folder = Path(
                self._client.snapshot_download(repository, revision=revision, local_files_only=True)
            )
        except Exception:
            return list(self._fetched)
        return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())

    def lacks(self, what: str) -> InputError:
        """The error for something that could not be had, which tells a missing file from a missing network."""
        if self._failure is None or (self._fetched and not self._is_cut_off):
            return InputError(f"{self.name} has no {what}. Check the name.")
        if self._fetched:
            return InputError(f"{self.name}: the cache has no {what}, and {self._cause(self._failure)}.")
        return InputError(
            f"{self.name} is no file or folder here, nor in the cache, and {self._cause(self._failure)}."
        )

    @property
    def _is_cut_off(self) -> bool:
        """Whether files cannot be asked for. A mirror may serve them, and yet answer 404 to a listing."""
        return self._failure is not None and _status(self._failure) != NOT_FOUND

    def _cause(self, error: Exception | None) -> str:
        status = _status(error)
        if status is None and self._client.constants.HF_HUB_OFFLINE:
            return "HF_HUB_OFFLINE is set"
        if status is None:
            return f"the Hugging Face hub cannot be reached ({type(error).__name__})"
        if status in (401, 403):
            return (
                f"the Hugging Face hub refuses it ({status}). Check the name, or log in with `hf auth login`"
            )
        if status == NOT_FOUND:
            return "the Hugging Face hub has no such model or revision"
        return f"the Hugging Face hub answers with the error {status}"

    def _get(self, file: str) -> Path | None:
        repository, revision, _ = self.name
        if file in self._fetched or ".." in PurePosixPath(file).parts:
            return self._fetched.get(file)
        path = self._commit and self._client.try_to_load_from_cache(repository, file, revision=self._commit)
        try:
            if not isinstance(path, str):
                path = self._client.hf_hub_download(
                    repository, file, revision=revision, local_files_only=self._is_cut_off
                )
        except Exception as error:
            if self._is_cut_off or (self.listing is None and _status(error) == NOT_FOUND):
                return None
            is_local = isinstance(error, OSError) and error.filename
            cause = str(error) if is_local else self._cause(error)
            raise InputError(f"{file} of {self.name} could not be fetched: {cause}.") from error
        self._fetched[file] = Path(path)
        return Path(path)
