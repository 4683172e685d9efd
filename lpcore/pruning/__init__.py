"""The one pruning space, and the shim that a backend fills to get it."""

import importlib
from typing import TYPE_CHECKING, Any

from lpcore.pruning.options import PruningOptions

if TYPE_CHECKING:
    from lpcore.pruning.layers import Layer, Norm, Place
    from lpcore.pruning.shim import Network, Prunable
    from lpcore.pruning.space import open_pruning
    from lpcore.pruning.ties import Ties

__all__ = ["Layer", "Network", "Norm", "Place", "Prunable", "PruningOptions", "Ties", "open_pruning"]


def __getattr__(name: str) -> Any:
    # Lazily, because a backend imports the options merely to announce itself.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"open_pruning": "space", "Ties": "ties", "Place": "layers"}.get(name, "shim")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
