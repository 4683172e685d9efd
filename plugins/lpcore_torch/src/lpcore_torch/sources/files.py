"""TorchScript archives, pickled modules and files of weights."""

import pickle
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from lpcore import InputError
from lpcore_torch import support
from lpcore_torch.signature import NOTE, Signature
from lpcore_torch.sources.source import Source

CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")


def _fault(path: Path) -> str | None:
    """What the file's first and last bytes show to be wrong with it."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        return "it is empty"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Run `git lfs pull`"
    if start.startswith(b"PK"):
        return None if zipfile.is_zipfile(path) else "it is cut short: the end of its archive is missing"
    if path.suffix.lower() == ".pt2":
        return "it is no archive, as torch.export.save writes"
    is_known = start.startswith(pickle.PROTO) or path.suffix.lower() == ".safetensors"
    return None if is_known else "it is neither an archive nor a pickle, as PyTorch's files are"


def damaged(path: Path, error: Exception) -> InputError:
    said = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
    fault = error.strerror if isinstance(error, PermissionError) else _fault(path)
    return InputError(f"{path} cannot be loaded: {(fault or said).rstrip('.')}.")


def _is_script(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _read(path: Path, *, allow_pickle: bool = False) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        return torch.load(path, map_location="cpu", weights_only=not allow_pickle)
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, ImportError) or "Can't get attribute" in str(error):
            raise InputError(
                f"{path} needs the code of its classes, beside it or installed: {error}."
            ) from error
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise InputError(
                f"{path} holds pickled objects, which can run any code when loaded. For a whole module that you "
                "trust, add --allow-pickle. Weights must be a plain state dict, or safetensors."
            ) from error
        raise damaged(path, error) from error


def load(path: Path, *, allow_pickle: bool) -> Source:
    try:
        if _is_script(path):
            support.require_torchscript(f"Loading {path}")
            extra = {NOTE: b""}
            module = torch.jit.load(path, map_location="cpu", _extra_files=extra)
            return Source(module, signature=Signature.from_json(extra[NOTE]) if extra[NOTE] else None)
    except (RuntimeError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    if allow_pickle and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    loaded = _read(path, allow_pickle=allow_pickle)
    module = loaded.get("model") if isinstance(loaded, Mapping) else loaded
    if not isinstance(loaded, torch.nn.Module | Mapping):
        raise InputError(f"{path} holds a {type(loaded).__name__}, and not a model.")
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"{path} holds only weights. Give the model as FILE.py:FUNCTION with --weights {path.name}, or "
            "give its Hugging Face folder."
        )
    return Source(module)


def load_weights(module: torch.nn.Module, path: Path) -> None:
    if not path.is_file():
        raise InputError(f"--weights {path}: there is no such file.")
    state, own = _read(path), module.state_dict(keep_vars=True)
    if not isinstance(state, Mapping):
        raise InputError(f"--weights {path} holds a {type(state).__name__}, and not a state dict.")
    state = next((state[key] for key in CHECKPOINT_KEYS if isinstance(state.get(key), Mapping)), state)
    for prefix in WRAPPER_PREFIXES:
        if own.keys().isdisjoint(state):
            state = {str(name).removeprefix(prefix): value for name, value in state.items()}
    try:
        missing, unexpected = module.load_state_dict(
            state, strict=False, assign=any(t.is_meta for t in own.values())
        )
    except RuntimeError as error:
        raise InputError(
            f"--weights {path} does not fit the model: {str(error).splitlines()[1].strip()}"
        ) from error
    loaded = {id(own[name]) for name in state if name in own}  # a file holds tied weights once
    if missing := [name for name in missing if id(own[name]) not in loaded]:
        raise InputError(
            f"--weights {path} lacks {len(missing)} of the model's tensors, such as {missing[0]}."
        )
    if unexpected:
        raise InputError(
            f"--weights {path} has {len(unexpected)} tensors that the model lacks, such as {unexpected[0]}."
        )
