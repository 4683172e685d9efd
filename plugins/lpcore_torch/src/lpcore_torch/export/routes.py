"""The two ways to TorchScript, from which a TorchScript or an ONNX file is then written."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from lpcore import Arrays
from lpcore_torch.export.branches import single_path
from lpcore_torch.session import exporting
from lpcore_torch.signature import Signature
from lpcore_torch.sources import Source, programs

Route = Callable[[Source, Signature, Path, Arrays], Path]


def _scripted(source: Source) -> Any:
    return programs.Scripted(source.module) if source.is_program else torch.jit.script(source.module)


def torchscript_routes(write: Callable[[Any, Signature, Path, Arrays], Path]) -> dict[str, Route]:
    """Tracing and then scripting, which keeps branches and loops, but understands only a part of Python."""

    def by_tracing(source: Source, signature: Signature, stem: Path, example: Arrays) -> Path:
        with exporting():
            module = _scripted(source) if source.is_program else source.module
            with single_path(module, signature, example):
                return write(module, signature, stem, example)

    def by_scripting(source: Source, signature: Signature, stem: Path, example: Arrays) -> Path:
        with exporting():
            return write(_scripted(source), signature, stem, example)

    return {"tracing": by_tracing, "scripting": by_scripting}
