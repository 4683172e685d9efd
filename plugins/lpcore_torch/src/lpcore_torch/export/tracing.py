"""What both kinds of export trace."""

from collections.abc import Callable
from typing import Any

import torch

from lpcore_torch.sources import Source, programs


class Entry(torch.nn.Module):
    """Holds a module so that a tracer finds its weights, and calls it in any way."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._call, self.training = model, call, False

    def forward(self, *arguments: Any) -> Any:
        return self._call(self.model, *arguments)


def scripted(source: Source) -> Any:
    """Scripting keeps branches and loops, but understands only a part of Python."""
    return programs.Scripted(source.module) if source.is_program else torch.jit.script(source.module)
