"""The files that come with a Hugging Face model: in a folder, beside a file, or on the hub."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from lpcore import InputError
from lpcore.hub import PROCESSOR, SENTENCES, TOKENIZER, Repository, beside, parse_name, standard_files
from lpcore_tasks.files import read_config

__all__ = ["as_folder", "beside", "companions", "lent", "model_config"]


def companions(source: str | Path) -> dict[str, Path]:
    """The files of a local path or of a repository, by their standard names."""
    path = Path(source).expanduser()
    if path.exists() or isinstance(source, Path):
        return standard_files(path)
    if not (name := parse_name(source)):
        raise InputError(f"{source} does not exist. Check the path.")
    repository = Repository(name)
    if not (found := repository.fetch_companions()):
        raise repository.lacks("config, tokenizer or processor")
    return found


def lent(source: str | None, kind: Literal["tokenizer", "processor"]) -> dict[str, Path]:
    """The files of `--tokenizer` or `--preprocess` that a result needs beside it."""
    if not source:
        return {}
    found, given = companions(source), Path(source).expanduser()
    if given.is_file() and given.absolute() not in found.values():  # under a name of the user's
        as_text = kind == "tokenizer" and given.suffix == ".txt"
        found["vocab.txt" if as_text else TOKENIZER[0] if kind == "tokenizer" else PROCESSOR[0]] = given
    if kind == "processor":
        return {name: path for name, path in found.items() if name in PROCESSOR}
    return {name: path for name, path in found.items() if name in TOKENIZER + SENTENCES or "/" in name}


@contextmanager
def as_folder(files: Mapping[str, Path]) -> Iterator[Path]:
    """A temporary folder with the files under their names, as transformers wants them."""
    with tempfile.TemporaryDirectory(prefix="lpcore-") as folder:
        for name, path in files.items():
            (target := Path(folder, name)).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
        yield Path(folder)


def model_config(model_path: Path, source: str | None = None) -> dict[str, Any]:
    """The `config.json` beside the model, over the one that comes with `source`."""
    lender = companions(source) if source else {}
    return read_config(lender.get("config.json")) | read_config(beside(model_path, "config.json"))
