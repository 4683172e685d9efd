"""Spells out the operators that ONNX Runtime's optimizers fuse, so that their weights and biases are layers again.

The runtime fuses again on load what stays in float.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from lpcore_ort.cleanup import transformer
from lpcore_ort.cleanup.replacing import Measure, Replacement, Shapes, last_two_swapped
from lpcore_ort.graphs import CONTRIB, Editor, attribute, operand

WINDOW = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")


def spell_out_fused(model: ir.Model, measure: Measure) -> bool:
    """Returns whether it changed the model."""
    editor = Editor(model)
    nodes = [node for node in editor.nodes.values() if node.domain == CONTRIB and node.op_type in SPELLINGS]
    shapes = measure(value for node in nodes for value in _needing_shapes(node))
    for node in nodes:
        SPELLINGS[node.op_type](Replacement(editor, node), shapes)
    return bool(editor.added)


def _needing_shapes(node: ir.Node) -> list[ir.Value | None]:
    if SPELLINGS[node.op_type] is _matmul:
        return list(node.inputs)
    return [node.inputs[0], operand(node, 3)] if node.op_type == "Attention" else []


def activated(new: Replacement, value: ir.Value) -> ir.Value:
    """What a fused convolution does after its products: it adds its fourth input, and applies its activation."""
    if (addend := operand(new.node, 3)) is not None:
        value = new("Add", value, addend)
    kind, numbers = attribute(new.node, "activation", ""), attribute(new.node, "activation_params", ())
    match kind:
        case "" | "Identity":
            return value
        case "Clip":
            return new(kind, value, *map(np.float32, numbers))
        case "HardSwish":
            return new("Mul", value, new("HardSigmoid", value, alpha=1 / 6, beta=0.5))
    return new(kind, value, **dict(zip(("alpha", "beta"), numbers, strict=False)))


def _conv(new: Replacement, _: Shapes) -> None:
    new.finish(activated(new, new.heir("Conv", *new.node.inputs[:3], **new.attributes(*WINDOW))))


def _gemm(new: Replacement, _: Shapes) -> None:
    result = new.heir("Gemm", *new.node.inputs, **new.attributes("alpha", "beta", "transA", "transB"))
    given = new.attributes("activation_alpha", "activation_beta", "activation_gamma")
    numbers = {name.removeprefix("activation_"): held.value for name, held in given.items()}
    new.finish(new(kind, result, **numbers) if (kind := attribute(new.node, "activation", "")) else result)


def _matmul(new: Replacement, shapes: Shapes) -> None:
    node = new.node
    operands: list[ir.Value | None] = []
    for value, side in zip(node.inputs, "AB", strict=True):
        turns, turns_batch = (attribute(node, name + side, 0) for name in ("trans", "transBatch"))
        if (turns or turns_batch) and value not in shapes:
            return
        if (turns or turns_batch) and (rank := len(shapes[value])) > 1:
            axes = [*range(1, rank - 1), 0, rank - 1] if turns_batch else list(range(rank))
            order = [axes[axis] for axis in last_two_swapped(rank)] if turns else axes
            operands.append(new("Transpose", value, perm=order))
        else:
            operands.append(value)
    result, alpha = new.heir("MatMul", *operands), attribute(node, "alpha", 1.0)
    new.finish(result if alpha == 1 else new("Mul", result, np.float32(alpha)))


def _quick_gelu(new: Replacement, _: Shapes) -> None:
    (x,), alpha = new.node.inputs, attribute(new.node, "alpha", 1.702)
    new.finish(new.heir("Mul", x, new("Sigmoid", x if alpha == 1 else new("Mul", x, np.float32(alpha)))))


SPELLINGS: dict[str, Callable[[Replacement, Shapes], None]] = {
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    "FusedMatMul": _matmul,
    "TransposeMatMul": _matmul,
    "QuickGelu": _quick_gelu,
    "Attention": transformer.attention,
    "EmbedLayerNormalization": transformer.embedding,
    "SkipLayerNormalization": transformer.skip_norm,
    "BiasGelu": transformer.biased_gelu,
    "FastGelu": transformer.biased_gelu,
}
