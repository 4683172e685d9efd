"""Takes the weights and biases out of ONNX Runtime's transformer operators. What has none stays fused."""

import numpy as np
import onnx_ir as ir

from lpcore_ort.cleanup.replacing import Replacement, Shapes, integers
from lpcore_ort.graphs import CONTRIB, attribute, constant, made_by, operand

NORMS = ("LayerNormalization", "SkipLayerNormalization", "EmbedLayerNormalization")
EPSILON = 1e-12  # the fused norms' default


def attention(new: Replacement, shapes: Shapes) -> None:
    """Spells an Attention out as three products and a MultiHeadAttention.

    A form that the latter cannot express is left as it is.
    """
    node = new.node
    x, packed, packed_bias, mask, past, scores_bias = (operand(node, index) for index in range(6))
    weight, bias = constant(packed), constant(packed_bias)
    if weight is None or (bias is None and packed_bias is not None) or _has_other_form(node, shapes):
        return
    ends = np.cumsum(attribute(node, "qkv_hidden_sizes", [weight.shape[1] // 3] * 3))
    projections = []
    for role, start, end in zip(("query", "key", "value"), (0, *ends), ends, strict=False):
        product = new("MatMul", x, weight[:, start:end], role=role)
        projections.append(
            product if bias is None else new("Add", product, bias[start:end], role=f"{role}_bias")
        )
    cache = [] if past is None else [new("Gather", past, np.int64(index)) for index in (0, 1)]
    result = new.heir(
        "MultiHeadAttention",
        *(*projections, None, mask, scores_bias, *cache),
        domain=CONTRIB,
        outputs=3 if cache or new.is_read(1) else 1,
        **new.attributes("num_heads", "scale", "unidirectional", "mask_filter_value"),
    )
    present = [new("Unsqueeze", value, integers(0)) for value in new.last.outputs[1:]]
    new.finish(result, new("Concat", *present, axis=0) if present else None)


def _has_other_form(node: ir.Node, shapes: Shapes) -> bool:
    """Whether it rotates, writes its cache in place, or has a mask of both starts and ends."""
    x, mask = (shapes.get(operand(node, index), ()) for index in (0, 3))
    has_starts = len(mask) == 1 and mask != x[:1]
    return bool(
        has_starts or attribute(node, "do_rotary", 0) or attribute(node, "past_present_share_buffer", 0)
    )


def embedding(new: Replacement, _: Shapes) -> None:
    ids, segments, words, positions, kinds, gain, shift, mask, places = (
        operand(new.node, i) for i in range(9)
    )
    if places is None:
        length = new("Gather", new("Shape", ids), np.int64(1))
        places = new("Range", np.int64(0), length, np.int64(1))
    total = new(
        "Add", new("Gather", words, ids, role="words"), new("Gather", positions, places, role="positions")
    )
    if segments is not None:
        total = new("Add", total, new("Gather", kinds, segments, role="segments"))
    if mask is None:
        lengths = new("Expand", np.int32(0), new("Gather", new("Shape", ids), integers(0)))
    else:
        real = new("Cast", new("Equal", mask, np.int32(1)), to=ir.DataType.INT32)
        lengths = new("ReduceSum", real, integers(1), keepdims=0)
    new.finish(_norm(new, total, gain, shift), lengths, total)


def skip_norm(new: Replacement, _: Shapes) -> None:
    x, skip, gain, shift, bias = (operand(new.node, index) for index in range(5))
    if new.is_read(1) or new.is_read(2):  # statistics for training
        return
    # The bias belongs to the product that made one of the terms.
    if bias is not None and made_by(x) != "MatMul":
        x, skip = skip, x
    total = new("Add", x if bias is None else new("Add", x, bias, role="bias"), skip)
    new.finish(_norm(new, total, gain, shift), None, None, total)


def _norm(new: Replacement, *operands: ir.Value | None) -> ir.Value:
    return new.heir("LayerNormalization", *operands, epsilon=attribute(new.node, "epsilon", EPSILON))


def biased_gelu(new: Replacement, _: Shapes) -> None:
    if (bias := operand(new.node, 1)) is not None:
        total = new("Add", new.node.inputs[0], bias, role="bias")
        new.finish(new.heir("Gelu" if new.node.op_type == "BiasGelu" else "FastGelu", total, domain=CONTRIB))
