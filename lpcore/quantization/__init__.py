"""The one quantization space, and the shim that a backend fills to get it."""

from typing import TYPE_CHECKING, Any

from lpcore.quantization.options import QuantizationOptions
from lpcore.quantization.stopwatch import least_seconds

if TYPE_CHECKING:
    from lpcore.quantization.equivalence import mismatch
    from lpcore.quantization.parallel import numeric_pool
    from lpcore.quantization.shim import (
        NARROWEST_TABLE,
        ChannelGroup,
        ChecksKernels,
        DumpsTensors,
        Layer,
        LayerPlan,
        Plan,
        Quantizable,
        QuantizedWeight,
        Rescalable,
        Rewrites,
        TracesRounding,
    )
    from lpcore.quantization.space import QuantizationSpace
    from lpcore.quantization.store import Store

__all__ = [
    "NARROWEST_TABLE",
    "ChannelGroup",
    "ChecksKernels",
    "DumpsTensors",
    "Layer",
    "LayerPlan",
    "Plan",
    "Quantizable",
    "QuantizationOptions",
    "QuantizationSpace",
    "QuantizedWeight",
    "Rescalable",
    "Rewrites",
    "Store",
    "TracesRounding",
    "least_seconds",
    "mismatch",
    "numeric_pool",
]


def __getattr__(name: str) -> Any:
    # Lazily, because a backend imports the options merely to announce itself.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lpcore.quantization import equivalence, parallel, shim, space

    return next(
        getattr(module, name) for module in (shim, equivalence, parallel, space) if hasattr(module, name)
    )
