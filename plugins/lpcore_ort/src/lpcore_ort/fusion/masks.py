"""Turns the masking of a core's scores into MultiHeadAttention's additive bias.

The bias is what the masking makes of scores that are all zero, so nothing is assumed about what a mask
holds: padding, causality or learned positions. Guarantees the original's result for fully masked rows too.
"""

import math
from collections.abc import Hashable, Sequence

import onnx_ir as ir

from lpcore_ort.fusion.cores import Core, Step
from lpcore_ort.fusion.graphs import Builder, integers, is_op, made_by, operands, scalar
from lpcore_ort.fusion.samples import Sample
from lpcore_ort.graphs import AXES_AS_INPUT

# A Where replaces a score and a bias is added to it. They agree if the sum rounds back to the fill.
_ABSORBING = -1e30
# A fill this low already has probability 0, so lowering it changes nothing, unless another mask follows.
_NEGLIGIBLE = -1e4


def expressible(core: Core, sample: Sample) -> bool:
    """Whether `Masks` can reproduce the masking of `core`."""
    steps = _masking(core)
    limit = _NEGLIGIBLE if len(steps) == 1 else _ABSORBING
    if any(is_op(step.node, "Where") and (step.fill or 0) > limit for step in steps):
        return False
    # The output's rows are zeroed for all heads at once.
    by_head = any(math.prod(sample[step.operand].shape[-3:-2]) > 1 for step in steps)
    return not (by_head and _zeroes_rows(core))


class Masks:
    """Builds each bias once, for all the layers that can share it."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples
        self._built: dict[Hashable, tuple[ir.Value, ir.Value | None]] = {}

    def build(
        self, builder: Builder, core: Core, query: ir.Value, key: ir.Value
    ) -> tuple[ir.Value | None, ir.Value | None]:
        """The bias, and a factor for the output that zeroes fully masked rows; each only if needed."""
        steps = _masking(core)
        if not steps:
            return None, None
        # In self-attention, a mask that spans the keys settles both lengths. Otherwise equal lengths in the
        # samples may be chance, as when a decoder reuses the encoder's mask.
        spans_keys = any(math.prod(s[step.operand].shape[-1:]) > 1 for s in self._samples for step in steps)
        lengths = None if spans_keys and _tokens(query) is _tokens(key) else (query, key)
        identity = (*map(_identity, steps), lengths, _zeroes_rows(core))
        if identity not in self._built:
            bias = _expand(builder, _replay(builder, steps), query, key)
            self._built[identity] = _revive(builder, bias) if _zeroes_rows(core) else (bias, None)
        return self._built[identity]


def _masking(core: Core) -> list[Step]:
    """The steps from the first mask on. Scaling before it does not reach the bias."""
    first = next((i for i, step in enumerate(core.scores) if not step.scales), len(core.scores))
    return core.scores[first:]


def _zeroes_rows(core: Core) -> bool:
    """Whether the NaN guard can ever fire, which takes a row of -inf."""
    steps = _masking(core)
    if not (core.zeroes_nan and steps):
        return False
    choice = made_by(steps[0].operand, "Where")
    if len(steps) > 1 or not is_op(steps[0].node, "Add") or choice is None:
        return True
    return any(number is None or math.isinf(number) for number in map(scalar, operands(choice)[1:]))


def _identity(step: Step) -> Hashable:
    fill = step.fill if is_op(step.node, "Where") else None
    return step.node.op_type, operands(step.node).index(step.source), step.operand, fill


def _tokens(value: ir.Value) -> ir.Value:
    """The sequence that `value` is a projection of, token by token."""
    while node := made_by(value, "Add", "MatMul", "Split", "Slice"):
        inputs = operands(node)
        if node.op_type == "Split":
            by_token = node.attributes.get_int("axis", 0) in (2, -1)
        elif node.op_type == "Slice":
            by_token = len(inputs) > 3 and integers(inputs[3]) in ([2], [-1])
        else:
            if node.op_type == "Add" and inputs[0].const_value is not None:
                inputs.reverse()
            by_token = inputs[1].const_value is not None
        if not by_token:
            break
        value = inputs[0]
    return value


def _replay(builder: Builder, steps: list[Step]) -> ir.Value:
    bias = builder.constant(0.0)
    for index, step in enumerate(steps):
        if is_op(step.node, "Where"):
            fill = builder.constant(min(step.fill or 0, _ABSORBING))
            branches = (bias if value is step.source else fill for value in operands(step.node)[1:])
            bias = builder.op("Where", step.operand, *branches)
        else:
            bias = builder.op(step.node.op_type, bias, step.operand) if index else step.operand
    return bias


def _expand(builder: Builder, bias: ir.Value, query: ir.Value, key: ir.Value) -> ir.Value:
    """Expands the bias to the lengths of queries and keys, since the kernel broadcasts only over batch and heads."""
    axis = builder.constant([1])
    lengths = [builder.op("Gather", builder.op("Shape", x), axis) for x in (query, key)]
    return builder.op("Expand", bias, builder.op("Concat", builder.constant([1, 1]), *lengths, axis=0))


def _revive(builder: Builder, bias: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Unmasks the rows of -inf, which would give NaN, and returns a factor that is 0 there and 1 elsewhere.

    One multiplication a layer is much cheaper than a search of its output for NaN.
    """
    if builder.graph.opset_imports[""] >= AXES_AS_INPUT:
        highest = builder.op("ReduceMax", bias, builder.constant([3]))
    else:
        highest = builder.op("ReduceMax", bias, axes=[3])
    live = builder.op("Greater", highest, builder.constant(-math.inf))
    factor = builder.op("Cast", builder.op("Squeeze", live, builder.constant([1])), to=ir.DataType.FLOAT)
    return builder.op("Where", live, bias, builder.constant(0.0)), factor
