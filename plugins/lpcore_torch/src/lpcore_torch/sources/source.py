"""A loaded module, and what is known of its inputs."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from attrs import frozen
from torch import nn

from lpcore import InputError, TensorSpec
from lpcore_torch.signature import Signature

log = logging.getLogger("lpcore")

SPEC = re.compile(r"\s*([\w.]+)\s*:\s*(\w+)\s*[\[(]([\w\s,]*)[\])]\s*")


@frozen
class Source:
    module: Any
    files: tuple[Path, ...] = ()
    signature: Signature | None = None
    """Of a file that lpcore wrote."""
    declared: tuple[TensorSpec, ...] = ()
    """Inputs that the user or the file states, and that the data must fit."""
    usual: tuple[TensorSpec, ...] = ()
    """Inputs that models of its kind take, which the data may overrule."""
    is_program: bool = False
    """It is a graph of ATen operators, from `torch.export`."""

    def require_code(self, purpose: str) -> None:
        """Refuses a graph, which cannot be changed and trained as a module can."""
        if self.is_program or isinstance(self.module, torch.jit.ScriptModule):
            raise InputError(
                f"{purpose} needs the module's own code. Give it as a module or as FILE.py:FUNCTION."
            )

    def guessed(self, name: str) -> tuple[TensorSpec, ...]:
        """The input that the first layer would take."""
        for layer in self.module.modules():
            if isinstance(layer, nn.Conv2d):
                spec = TensorSpec(name, "float32", ("batch", layer.in_channels, "height", "width"))
            elif isinstance(layer, nn.Linear):
                spec = TensorSpec(name, "float32", ("batch", layer.in_features))
            elif isinstance(layer, nn.Embedding):
                spec = TensorSpec(name, "int64", ("batch", "sequence"))
            else:
                continue
            log.warning("With no data and no --input-specs, the model is taken to have the input %s.", spec)
            return (spec,)
        raise InputError("Nothing tells what the model's inputs are. Give data, or --input-specs.")


def parse_specs(text: str) -> tuple[TensorSpec, ...]:
    specs = []
    for part in filter(str.strip, text.split(";")):
        found = SPEC.fullmatch(part)
        if not found or found[2] not in np.sctypeDict or np.dtype(found[2]).kind not in "biuf":
            raise InputError(
                f"--input-specs takes NAME:TYPE(AXES), such as x:float32(batch,3,224,224), not {part.strip()!r}."
            )
        axes = (int(axis) if axis.isdigit() else axis for axis in found[3].replace(",", " ").split())
        specs.append(TensorSpec(found[1], np.dtype(found[2]).name, tuple(axes)))
    return tuple(specs)
