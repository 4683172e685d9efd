"""Fuses attention cores into com.microsoft.MultiHeadAttention.

No exporter's sequence of Reshapes and Transposes is assumed. They are replayed, with the traced shapes, on
an array of distinct numbers, and must move every element where splitting or merging heads would. Guarantees
that the batch stays on the leading axis throughout, so what holds for a sample holds for any batch size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from lpcore_ort.fusion.cores import Core, Step, dimension_behind, find_cores
from lpcore_ort.fusion.graphs import Builder, integers, is_op, made_by, operands
from lpcore_ort.fusion.masks import Masks, expressible
from lpcore_ort.fusion.samples import Sample, Trace, observe
from lpcore_ort.graphs import CONTRIB

# From [batch, length, heads, width] to the layout in which each operand enters its MatMul.
_HEADS_FIRST = (0, 2, 1, 3)
_LENGTH_LAST = (0, 2, 3, 1)


@dataclass(frozen=True)
class _Attention:
    """A confirmed core.

    Its inputs and output are [batch, length, hidden], or [batch, length, heads, width] if in `unmerged`.
    """

    inputs: tuple[ir.Value, ...]
    output: ir.Value
    unmerged: frozenset[ir.Value]
    heads: int
    scale: float


def fuse_attention(graph: ir.Graph, trace: Trace) -> int:
    cores = find_cores(graph)
    if not cores:
        return 0
    samples = observe((value for core in cores for value in core.values()), trace)
    masks = Masks(samples)
    fused = []
    for core in cores:
        # A sequence of one token hides any confusion of its axis with another.
        telling = [sample for sample in samples if 1 not in sample[core.probabilities].shape[-2:]]
        readings = {_confirm(core, sample) for sample in telling}
        if len(readings) == 1 and (attention := readings.pop()) and not _scale_may_vary(core, telling):
            builder = Builder(graph, attention.output)
            fused.append((builder, _build(builder, core, attention, masks)))
    # Only now, because one core's output may be another's input.
    for builder, output in fused:
        builder.replace(output)
    return len(fused)


def _build(builder: Builder, core: Core, attention: _Attention, masks: Masks) -> ir.Value:
    query, key, value = (
        builder.op("Reshape", x, builder.constant([0, 0, -1])) if x in attention.unmerged else x
        for x in attention.inputs
    )
    bias, live_rows = masks.build(builder, core, query, key)
    output = builder.op(
        "MultiHeadAttention",
        *(query, key, value, None, None, bias),
        domain=CONTRIB,
        num_heads=attention.heads,
        scale=attention.scale,
    )
    if live_rows is not None:
        output = builder.op("Mul", output, live_rows)
    if attention.output in attention.unmerged:
        output = builder.op("Reshape", output, builder.constant([0, 0, attention.heads, -1]))
    return output


def _confirm(core: Core, sample: Sample) -> _Attention | None:
    """The attention that `core` computed on this sample, if it computed one."""
    scores = sample[core.probabilities]
    if len(scores.shape) != 4 or scores.dtype != np.float32 or not expressible(core, sample):
        return None
    if core.axis not in (-1, 3):
        return None
    batch, heads = scores.shape[:2]
    # The scores' shape must not be the result of broadcasting.
    ends = (core.query[-1], core.key[-1], core.value[-1])
    if any(sample[step.result].shape[:-2] != (batch, heads) for step in ends):
        return None
    if any(sample[step.source].shape != scores.shape for step in core.scores):
        return None
    query = _splitting(core.query, _HEADS_FIRST, sample)
    key = _splitting(core.key, _LENGTH_LAST, sample)
    value = _splitting(core.value, _HEADS_FIRST, sample)
    merge = _merging(core.merge, sample)
    if not (query and key and value and merge) or any(step.scales for step in value):
        return None
    scale = math.prod(_factor(step, sample) for step in (*query, *key, *core.scores) if step.scales)
    if not 0 < scale < math.inf:  # The kernel takes 0 to mean its default.
        return None
    inputs, output = (query[0].source, key[0].source, value[0].source), merge[-1].result
    unmerged = frozenset(x for x in (*inputs, output) if len(sample[x].shape) == 4)
    return _Attention(inputs, output, unmerged, heads, float(scale))


def _factor(step: Step, sample: Sample) -> float:
    number = sample[step.operand].number or math.nan
    return 1 / number if step.node.op_type == "Div" else number


def _scale_may_vary(core: Core, samples: Sequence[Sample]) -> bool:
    """Whether a factor is computed from a dimension that the samples do not single out as the head width."""
    steps = (*core.query, *core.key, *core.scores)
    dimensions = filter(None, (dimension_behind(step.operand) for step in steps if step.scales))

    def is_width(dimension: ir.Value, sample: Sample) -> bool:
        batch, _, queries, keys = sample[core.probabilities].shape
        width = sample[core.query[-1].result].shape[-1]
        return sample[dimension].number == width and width not in (batch, queries, keys)

    return not all(any(is_width(dimension, sample) for sample in samples) for dimension in dimensions)


def _splitting(steps: list[Step], axes: tuple[int, ...], sample: Sample) -> list[Step]:
    """The longest tail of `steps` that splits heads and orders the axes so."""
    # Even before the tail, since MatMul would broadcast a batch of one and the kernel does not.
    if any(map(_pins_batch, steps)):
        return []
    shape = sample[steps[-1].result].shape
    split = tuple(shape[axes.index(axis)] for axis in range(4))
    for start, step in enumerate(steps):
        if _holds(sample[step.source].shape, split):
            numbers = np.arange(math.prod(split), dtype=np.int32).reshape(split)
            if _moves(steps[start:], numbers, numbers.transpose(axes), sample):
                return steps[start:]
    return []


def _merging(steps: list[Step], sample: Sample) -> list[Step]:
    """The longest head of `steps` that merges heads."""
    shape = sample[steps[0].source].shape
    numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    wanted = numbers.transpose(_HEADS_FIRST)
    for end in range(len(steps), 0, -1):
        merged = sample[steps[end - 1].result].shape
        if _holds(merged, wanted.shape) and _moves(steps[:end], numbers, wanted, sample):
            return steps[:end]
    return []


def _holds(shape: tuple[int, ...], split: tuple[int, ...]) -> bool:
    batch, length, heads, width = split
    return shape in (split, (batch, length, heads * width))


def _moves(steps: list[Step], array: np.ndarray, wanted: np.ndarray, sample: Sample) -> bool:
    """Whether `steps` put the elements of `array` in the order of `wanted`, whatever the batch size."""
    for step in steps:
        array = array.reshape(sample[step.source].shape)
        if is_op(step.node, "Transpose"):
            axes = step.node.attributes.get_ints("perm")
            if not axes or axes[0] != 0:
                return False
            array = array.transpose(axes)
        elif _pins_batch(step):
            return False
    return np.array_equal(array.ravel(), wanted.ravel())


def _pins_batch(step: Step) -> bool:
    """Whether the leading axis is fixed though the batch is free: a larger batch would spill into another."""
    if not is_op(step.node, "Reshape"):
        return False
    target = step.operand
    if concat := made_by(target, "Concat"):
        target = operands(concat)[0]
    dimensions, graph = integers(target), step.node.graph
    if not dimensions or dimensions[0] <= 0 or graph is None:
        return False
    return any(x.shape is None or (x.shape.rank() > 0 and x.shape.is_dynamic(0)) for x in graph.inputs)
