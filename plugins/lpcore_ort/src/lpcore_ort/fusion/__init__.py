"""Transformer fusion: replaces what lies between the weights by ONNX Runtime's fused operators.

Nodes that hold a weight, their bias Adds and the names of their inputs all survive, so a quantization site
has the same name in the fused and the unfused graph. Only the main graph is searched.
"""

from collections.abc import Container

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from lpcore_ort.fusion.attention import fuse_attention
from lpcore_ort.fusion.gelu import fuse_gelu
from lpcore_ort.fusion.layer_norm import fuse_layer_norm
from lpcore_ort.fusion.residual import keep_residuals_apart
from lpcore_ort.fusion.samples import Trace

__all__ = ["Trace", "fuse"]


def fuse(model: ir.Model, trace: Trace, lacks: Container[str] = ()) -> dict[str, int]:
    """Rewrites `model` in place and counts the patterns fused; an empty result means that it is unchanged.

    `model` has opset 13 or later, and its constants are folded into initializers. Fusing a layer norm
    raises the opset to 17. `trace` runs the unfused model on a few batches and yields the named values for
    each. It is called at most once, before anything is changed. The patterns that the runtime `lacks` are left.
    """
    counts = {
        "attention": 0 if "attention" in lacks else fuse_attention(model.graph, trace),
        "gelu": 0 if "gelu" in lacks else fuse_gelu(model.graph),
        "layer_norm": fuse_layer_norm(model.graph),
    }
    if any(counts.values()):
        _tidy(model)
    # After tidying, because the nodes of a decomposed layer norm would still count as readers.
    counts["residual"] = keep_residuals_apart(model.graph)
    if counts["residual"]:
        _tidy(model)
    return {pattern: count for pattern, count in counts.items() if count}


def _tidy(model: ir.Model) -> None:
    # Dead nodes are removed in one backward sweep, which needs them in order.
    model.graph.sort()
    RemoveUnusedNodesPass()(model)
