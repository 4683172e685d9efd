"""How named arrays become a module's arguments, and what it returns becomes named arrays."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import torch
from attrs import frozen

from lpcore import Arrays, InputError, TensorSpec

FORMAT_VERSION = 1
NOTE = "lpcore.json"  # the extra file in a TorchScript archive that holds its signature

Place = tuple[str, str | int | None]
"""A parameter, and the key or index of a tensor within it."""


@frozen
class Signature:
    places: Mapping[str, Place]
    """By input name, in the order of the parameters."""
    positional: bool = False
    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    layers: tuple[str, ...] = ()
    """Of a saved graph, which forgets them: the names of its weighted operators, in order."""

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(parameter for parameter, _ in self.places.values()))

    def arguments(self, tensors: Mapping[str, Any]) -> list[Any]:
        arguments: dict[str, Any] = {}
        for name, (parameter, key) in self.places.items():
            if key is None:
                arguments[parameter] = tensors[name]
            elif isinstance(key, int):
                arguments.setdefault(parameter, []).append(tensors[name])
            else:
                arguments.setdefault(parameter, {})[key] = tensors[name]
        return list(arguments.values())

    def fed(self, arrays: Arrays) -> list[Any]:
        # Copies, since a module may change its inputs in place.
        return self.arguments({name: torch.from_numpy(np.array(arrays[name])) for name in self.places})

    def call(self, module: Any, arguments: list[Any]) -> Any:
        if self.positional:
            return module(*arguments)
        return module(**dict(zip(self.parameters, arguments, strict=True)))

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | attrs.asdict(self))

    @classmethod
    def from_json(cls, text: bytes) -> "Signature":
        stored = json.loads(text)
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError("The model was saved by a newer lpcore. Upgrade lpcore_torch to open it.")
        inputs, outputs = (
            tuple(TensorSpec(spec["name"], spec["dtype"], tuple(spec["shape"])) for spec in stored[side])
            for side in ("inputs", "outputs")
        )
        places = {name: (parameter, key) for name, (parameter, key) in stored["places"].items()}
        return cls(places, True, inputs, outputs, tuple(stored["layers"]))


def _fields(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else None


def named_tensors(value: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor in a nest of outputs, with its name.

    Whatever is no tensor, such as a cache object or None, is left out.
    """
    if isinstance(value, torch.Tensor):
        yield name or "output", value
    elif (fields := _fields(value)) is not None:
        for key, item in fields.items():
            yield from named_tensors(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from named_tensors(item, f"{name or 'output'}_{index}")


def traceable(value: Any) -> Any:
    """The same tensors in the same order, in containers that TorchScript can return."""
    if isinstance(value, torch.Tensor):
        return value.contiguous()  # integer convolutions give channels last, on which `view` fails
    if isinstance(value, list | tuple):
        return tuple(traceable(item) for item in value if any(named_tensors(item)))
    return {name: traceable(tensor) for name, tensor in named_tensors(value)}
