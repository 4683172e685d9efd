"""Makes a float64 module compute in float32, the only type that integer kernels take, behind its own interface."""

from pathlib import Path
from typing import Any

import attrs
import torch
from attrs import evolve, frozen
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from lpcore import Arrays
from lpcore.numerics import SAME_OUTPUT, relative_error
from lpcore_torch import binding
from lpcore_torch.export.routes import Route
from lpcore_torch.session import exporting
from lpcore_torch.signature import Signature, traceable
from lpcore_torch.sources import Source, copied


def _narrowed(value: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.float() if t.dtype == torch.float64 else t, value)


class _Float32(TorchFunctionMode):
    """Narrows the tensors that `forward` makes or keeps for itself, which `module.float()` does not reach."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _narrowed(func(*_narrowed(args), **_narrowed(kwargs or {})))


@frozen
class _Casting(Signature):
    """Calls a float32 module with the original's arguments, and gives its outputs the original's types."""

    def call(self, module: Any, arguments: list[Any]) -> Any:
        arguments, types = _narrowed(arguments), (spec.dtype for spec in self.outputs)
        with _Float32():
            returned = traceable(super().call(module, arguments))
        return tree_map_only(torch.Tensor, lambda t: t.double() if next(types) == "float64" else t, returned)


def in_float32(route: Route, source: Source, signature: Signature, stem: Path, example: Arrays) -> Path:
    """Exports a float32 copy by that route. Raises `ValueError` if its outputs differ from the module's."""
    narrow, casting = copied(source.module).float(), _Casting(**attrs.asdict(signature, recurse=False))
    with exporting():
        expected = binding.outputs_of(source.module, signature)(example)
        found = binding.outputs_of(narrow, casting)(example).values()
    for (name, array), other in zip(expected.items(), found, strict=True):
        if (error := relative_error(array, other)) > SAME_OUTPUT:
            raise ValueError(f"it needs float64. In float32, {name} is off by {error:.2g} of its norm")
    return route(evolve(source, module=narrow), casting, stem, example)
