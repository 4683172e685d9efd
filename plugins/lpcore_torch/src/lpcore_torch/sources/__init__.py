"""Turns whatever the user has into a module on the CPU, in evaluation mode, that is lpcore's own."""

import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from attrs import evolve
from torch.nn.utils import parametrize

from lpcore import InputError
from lpcore_torch import Options
from lpcore_torch.sources import files, hub, programs
from lpcore_torch.sources.source import Source, parse_specs

__all__ = ["Source", "copied", "load"]

log = logging.getLogger("lpcore")


def load(given: Any, options: Options) -> Source:
    source = _from_path(Path(given), options) if isinstance(given, str | Path) else _from_object(given)
    if source.signature:  # a file of lpcore's: the options are meant for the model that it was made of
        return source
    if options.weights:
        files.load_weights(source.module, Path(options.weights))
    _make_float(source)
    declared = parse_specs(options.input_specs) if options.input_specs else source.declared
    return evolve(source, declared=declared, usual=hub.prepared(source.module))


def _from_path(path: Path, options: Options) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir():
        return hub.load(path)
    if not path.is_file():
        raise InputError(f"The model {path} does not exist.")
    source = programs.load(path) if suffix == ".pt2" else files.load(path, allow_pickle=options.allow_pickle)
    return evolve(source, files=(path,))


def _from_object(given: Any) -> Source:
    if isinstance(given, torch.export.ExportedProgram):
        source = programs.opened(given)
        return evolve(source, module=copied(source.module))
    if not isinstance(given, torch.nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, and not a {type(given).__name__}.")
    parallel = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    given = getattr(given, "_orig_mod", given)  # from under torch.compile
    return Source(copied(given.module if isinstance(given, parallel) else given))


def copied(module: torch.nn.Module, replaced: Mapping[int, Any] | None = None) -> Any:
    """A deep copy of the module. `replaced` has what to put in the place of some tensors, by their id."""
    # The old weight_norm leaves a computed weight in its module, which refuses to be copied.
    held = (value for part in module.modules() for value in vars(part).values())
    computed = {id(t): t.detach().clone() for t in held if isinstance(t, torch.Tensor) and not t.is_leaf}
    try:
        duplicate = copy.deepcopy(module, computed | dict(replaced or {}))
    except Exception as error:
        raise InputError(f"lpcore works on a copy of the module, and it cannot be copied: {error}") from error
    for part in filter(parametrize.is_parametrized, duplicate.modules()):
        kind = type(part)  # made for one module, and changed along with its parametrizations
        part.__class__ = type(kind.__name__, kind.__bases__, dict(vars(kind)))
    return duplicate


def _make_float(source: Source) -> None:
    module = source.module
    if any(tensor.is_meta for tensor in (*module.parameters(), *module.buffers())):
        raise InputError("The model has tensors on the meta device, which hold no values. Give --weights.")
    types = {str(p.dtype).removeprefix("torch.") for p in module.parameters() if p.is_floating_point()}
    other = min(types - {"float32"}, default=None)
    if other and source.is_program:
        raise InputError(
            f"The program computes in {other}. Export it from `module.float()`, or give the module."
        )
    if not source.is_program:
        module.eval().cpu()
    if other:
        log.warning("The model's %s weights are taken as float32.", other)
    if other and "float64" not in types:  # which runs as it is, and is narrowed when it is exported
        module.float()
