"""Tells the name of a repository from a path."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

NAME = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w./-]+))?(?::(\w[\w./+-]*))?")
FILE_SUFFIXES = (
    *(".onnx", ".ort", ".xml", ".tflite", ".keras", ".h5", ".pb", ".params", ".gguf", ".json", ".npz"),
    *(".pt", ".pth", ".pt2", ".ts", ".torchscript", ".jit", ".ckpt", ".bin", ".safetensors", ".py", ".txt"),
    ".zip",
)


class Name(NamedTuple):
    """OWNER/NAME[@REVISION][:FILE]"""

    repository: str
    revision: str | None
    file: str | None

    def __str__(self) -> str:
        return self.repository + (f"@{self.revision}" if self.revision else "")


def parse_name(text: str) -> Name | None:
    """The repository that a text names.

    None for what is likelier a mistyped path, such as `models/net.onxx`, which the hub is not to learn of.
    """
    if not (found := NAME.fullmatch(text)) or ".." in text:
        return None
    suffix = Path(found[1]).suffix.lower()
    nearness = 0.75 if suffix[1:].isalpha() else 1
    return None if difflib.get_close_matches(suffix, FILE_SUFFIXES, 1, nearness) else Name(*found.groups())


def holds_model(path: Path) -> bool:
    """Whether a model argument is a Hugging Face folder, or the name of a repository."""
    if path.exists():
        return (path / "config.json").is_file()
    name = parse_name(path.as_posix())
    return bool(name and "/" in name.repository and not Path(path.parts[0]).exists())
