"""What both kinds of export trace."""

from collections.abc import Callable
from typing import Any

import torch

from lpcore import Arrays
from lpcore_torch.signature import Signature, traceable


class Entry(torch.nn.Module):
    """Holds a module so that a tracer finds its weights, and calls it in any way."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self._call, self.training = model, call, False

    def forward(self, *arguments: Any) -> Any:
        return self._call(self.model, *arguments)


def traced(module: Any, signature: Signature, example: Arrays) -> tuple[Entry, Any]:
    """The module as a function of its arguments in order, and that function's trace on the example."""
    entry = Entry(module, lambda model, *arguments: traceable(signature.call(model, list(arguments))))
    return entry, torch.jit.trace(entry, tuple(signature.fed(example)), strict=False, check_trace=False)
