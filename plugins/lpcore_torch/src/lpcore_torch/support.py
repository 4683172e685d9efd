"""What this PyTorch can do here."""

import sys
from collections.abc import Container

import torch

from lpcore import InputError

ENGINES = ("x86", "fbgemm", "qnnpack", "onednn")


def why_no_torchscript() -> str | None:
    if sys.version_info >= (3, 14):
        return "PyTorch does not support it on Python 3.14 or later"
    if not all(hasattr(torch.jit, name) for name in ("trace", "script", "freeze", "save", "load")):
        return f"PyTorch {torch.__version__} lacks it"
    return None if torch.jit._state._enabled else "PYTORCH_JIT=0 switches it off"


def require_torchscript(need: str, advice: str = "") -> None:
    if cause := why_no_torchscript():
        raise InputError(f"{need} needs TorchScript, and {cause}. {advice}".strip())


def engine_for(current: str, supported: Container[str]) -> str:
    """The engine that is set, or else the best that the build has."""
    return current if current != "none" else next((name for name in ENGINES if name in supported), current)


def choose_engine() -> None:
    """Sets an engine for integer kernels where none is set, as on Apple Silicon.

    It stays set, since a quantized model needs it to load and to run.
    """
    quantized = torch.backends.quantized
    if (engine := engine_for(quantized.engine, quantized.supported_engines)) != quantized.engine:
        quantized.engine = engine
