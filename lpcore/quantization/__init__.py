"""The one quantization space, and the shim that a backend fills to get it."""

from typing import TYPE_CHECKING, Any

from lpcore.quantization.options import QuantizationOptions
from lpcore.quantization.stopwatch import least_seconds

if TYPE_CHECKING:
    from lpcore.measure.residents import return_memory, unload
    from lpcore.quantization.equivalence import Expected, mismatch
    from lpcore.quantization.parallel import numeric_pool
    from lpcore.quantization.shim import (
        LARGEST_HALF,
        NARROWEST_TABLE,
        ChannelGroup,
        ChecksKernels,
        DumpsTensors,
        Layer,
        LayerPlan,
        OpensPlans,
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
    "LARGEST_HALF",
    "NARROWEST_TABLE",
    "ChannelGroup",
    "ChecksKernels",
    "DumpsTensors",
    "Expected",
    "Layer",
    "LayerPlan",
    "OpensPlans",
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
    "return_memory",
    "unload",
]


def __getattr__(name: str) -> Any:
    # Lazily, because a backend imports the options merely to announce itself.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lpcore.measure import residents
    from lpcore.quantization import equivalence, parallel, shim, space

    modules = shim, equivalence, parallel, space, residents
    return next(getattr(module, name) for module in modules if hasattr(module, name))
