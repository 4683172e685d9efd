"""Puts ONNX Runtime's fused attention in a graph. The graph's own masks and angles stay, so padding works."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from lpcore import Arrays
from lpcore_generation.decoding import MASK, POSITIONS
from lpcore_generation.folders import PAST
from lpcore_generation.graphs.attention import Attention, Rotation, rotation
from lpcore_generation.graphs.network import MICROSOFT, Builder, replace
from lpcore_generation.graphs.patterns import COPIES, behind, made_by, swaps_heads
from lpcore_generation.graphs.walking import State

HEAD_MULTIPLE, ROTATED_MULTIPLE = 8, 16
INT32 = ir.DataType.INT32


def _uncut(bias: ir.Value) -> list[ir.Value]:
    """A bias, and what it was cut from. Some exporters cut the mask, in each layer, to the length that it has."""
    node = made_by(bias, "Slice", *COPIES)
    return [bias, *(_uncut(node.inputs[0]) if node and node.inputs[0] else ())]


def looked_at(found: Attention) -> list[ir.Value]:
    """The values of which fusing needs an example."""
    angles = [angle for turn in filter(None, [rotation(found.query)]) for angle in (turn.cos, turn.sin)]
    biases = [value for bias in found.biases for value in _uncut(bias)]
    sides = found.query, found.key, found.value, found.result, found.keys
    merged = (behind(side, "Transpose", "Reshape") for side in (*sides[:3], *_unrotated(found)))
    return [*sides, *merged, *angles, *biases, *(factor for factor, _ in found.factors)]


def _unrotated(found: Attention) -> list[ir.Value]:
    return [turn.rows for side in (found.query, found.key) if (turn := rotation(side))]


class Fuser:
    def __init__(self, graph: ir.Graph, example: State, feed: Arrays) -> None:
        """`example` has the values that are `looked_at`, from a run on the `feed`."""
        self._build, self._example, self._feed = Builder(graph), example, feed
        self._inputs = {str(value.name): value for value in graph.inputs}
        self._table, self._bias = functools.cache(self._made_table), functools.cache(self._made_bias)
        self._places = functools.cache(self._made_places)
        self._align_positions = functools.cache(self._count_positions_with_padding)

    def fuse(self, found: Attention) -> bool:
        """Whether it could."""
        if self._example[found.query].ndim != 4 or any(self._example[f].size != 1 for f, _ in found.factors):
            return False
        rows, heads, length, size = self._example[found.query].shape
        scale = float(math.prod(self._example[factor].item() ** power for factor, power in found.factors))
        if self._example[found.result].shape not in (
            (rows, length, heads * size),
            (rows * length, heads * size),
        ):
            return False
        if found.caches:
            return size % HEAD_MULTIPLE == 0 and self._with_cache(found, heads, scale)
        # Only without a mask does it work in tiles, which is what makes it faster than its parts.
        if found.biases or not all(swaps_heads(side) for side in (found.query, found.value)):
            return False
        key = behind(found.key, "Transpose", "Reshape")
        if self._example[key].shape != (rows, length, heads * size):
            return False
        sides = self._merged(found.query), key, self._merged(found.value)
        result = self._build.op("MultiHeadAttention", *sides, domain=MICROSOFT, num_heads=heads, scale=scale)
        self._replace_result(found.result, result)
        return True

    def _replace_result(self, old: ir.Value, new: ir.Value) -> None:
        shape = self._example[old].shape
        replace(old, new if len(shape) == 3 else self._build.op("Reshape", new, [-1, shape[-1]]))

    def _with_cache(self, found: Attention, heads: int, scale: float) -> bool:
        _, shared_heads, length, size = self._example[found.key].shape
        pasts = [behind(joined.inputs[0], *COPIES) for joined in found.caches]
        biases = tuple(self._whole(bias) for bias in found.biases)
        shapes = [self._example[bias].shape for bias in biases]
        whole = length, length + self._feed[str(pasts[0].name)].shape[2]
        if (
            not biases
            or np.broadcast_shapes(*shapes)[2:] != whole
            or self._example[found.value].shape[3] != size
        ):
            return False
        query, key = found.query, found.key
        angles: Sequence[ir.Value | None] = [None] * 3
        turns = rotation(query), rotation(key)
        if turns[0] and turns[1] and self._rotates_alike(turns[0], turns[1], size):
            query, key = turns[0].rows, turns[1].rows
            self._align_positions()
            angles = [
                self._table(turns[0].cos, size),
                self._table(turns[0].sin, size),
                self._places(turns[0].cos),
            ]
        node = self._build.node(
            "GroupQueryAttention",
            *map(self._merged, (query, key, found.value)),
            *pasts,
            *self._lengths,
            *angles,
            self._bias(biases),
            domain=MICROSOFT,
            outputs=3,
            num_heads=heads,
            kv_num_heads=shared_heads,
            scale=scale,
            do_rotary=int(angles[0] is not None),
        )
        if self._example[found.keys].shape[1:] == (heads, whole[1], size):
            self._answer_shapes(found.keys, self._total, heads, size)
        for past, joined in zip(pasts, found.caches, strict=True):
            self._answer_shapes(past, self._past_length, shared_heads, size)
            self._answer_shapes(joined.outputs[0], self._total, shared_heads, size)
        self._replace_result(found.result, node.outputs[0])
        for joined, present in zip(found.caches, node.outputs[1:], strict=True):
            replace(joined.outputs[0], present)
        return True

    def _count_positions_with_padding(self) -> None:
        """Gives each column of a batch of prompts one position, since the operator turns all rows by the first's.

        Later tokens keep their distance from the prompt's, which is all that rotation takes from positions.
        """
        is_prompt = not self._feed[next(name for name in self._feed if name.startswith(PAST))].shape[2]
        if not (is_prompt and {MASK, POSITIONS} <= self._inputs.keys()):
            return
        op, mask, given = self._build.op, self._inputs[MASK], self._inputs[POSITIONS]
        readers = list(given.uses())
        shifted = op("Add", given, op("ArgMax", mask, axis=1))
        real = op("Mul", shifted, op("Slice", mask, self._past_length, self._total, [1]))
        common = op("ReduceMax", real, [0]) if self._build.opset >= 18 else op("ReduceMax", real, axes=[0])
        positions = op("Where", op("Equal", self._past_length, [0]), common, shifted)
        for node, number in readers:
            node.replace_input_with(number, positions)

    def _whole(self, bias: ir.Value) -> ir.Value:
        return [value for value in _uncut(bias) if np.array_equal(self._example[value], self._example[bias])][
            -1
        ]

    def _made_bias(self, terms: Sequence[ir.Value]) -> ir.Value:
        return functools.reduce(functools.partial(self._build.op, "Add"), terms)

    def _merged(self, heads: ir.Value) -> ir.Value:
        """The heads as [batch, positions, heads · size], which they usually were two steps before."""
        swap = swaps_heads(heads)
        split = swap and made_by(swap.inputs[0], "Reshape")
        if split and (before := split.inputs[0]) in self._example and self._example[before].ndim == 3:
            return before
        return self._build.op("Reshape", self._build.op("Transpose", heads, perm=[0, 2, 1, 3]), [0, 0, -1])

    def _rotates_alike(self, query: Rotation, key: Rotation, size: int) -> bool:
        tables = [self._example[query.cos], self._example[query.sin]]
        is_plain = all(
            t.ndim == 3 and t.shape[2] == size and np.array_equal(t[..., : size // 2], t[..., size // 2 :])
            for t in tables
        )
        return is_plain and size % ROTATED_MULTIPLE == 0 and (query.cos, query.sin) == (key.cos, key.sin)

    def _made_table(self, angles: ir.Value, size: int) -> ir.Value:
        """A table of angles with a row for each new token.

        The operator wants at least as many rows as there are positions.
        """
        op = self._build.op
        rows = op("Reshape", op("Slice", angles, [0], [size // 2], [2]), [-1, size // 2])
        return op("Pad", rows, op("Concat", [0, 0], self._total, [0], axis=0))

    def _made_places(self, angles: ir.Value) -> ir.Value:
        """Each new token's row in those tables."""
        op = self._build.op
        shape = op("Slice", op("Shape", angles), [0], [2])
        numbers = op("Reshape", op("Range", 0, op("ReduceProd", shape, keepdims=0), 1), shape)
        return op("Expand", numbers, op("Shape", self._inputs["input_ids"]))

    def _length_of(self, name: str, axis: int) -> ir.Value:
        return self._build.op("Gather", self._build.op("Shape", self._inputs[name]), [axis])

    @functools.cached_property
    def _total(self) -> ir.Value:
        """The number of positions, by any mask, since onnxruntime-genai hands over a cache with room to spare."""
        if MASK in self._inputs:
            return self._length_of(MASK, 1)
        return self._build.op("Add", self._past_length, self._length_of("input_ids", 1))

    @functools.cached_property
    def _past_length(self) -> ir.Value:
        if MASK in self._inputs:
            return self._build.op("Sub", self._total, self._length_of("input_ids", 1))
        return self._length_of(next(name for name in self._inputs if name.endswith(".decoder.key")), 2)

    @functools.cached_property
    def _rows(self) -> ir.Value:
        return self._length_of("input_ids", 0)

    @functools.cached_property
    def _lengths(self) -> tuple[ir.Value, ir.Value]:
        """Each row's last position, and the number of positions. Padding is left to the bias."""
        op = self._build.op
        last = op("Expand", op("Cast", op("Sub", self._total, [1]), to=INT32), self._rows)
        return last, op("Cast", op("Squeeze", self._total), to=INT32)

    def _answer_shapes(self, cache: ir.Value, length: ir.Value, heads: int, size: int) -> None:
        """Has whatever asks for a cache's shape do without the cache."""
        op = self._build.op
        own = made_by(self._past_length, "Gather")
        for node in [node for node in cache.consumers() if node.op_type == "Shape"]:
            if not (own and own.inputs[0] is node.outputs[0]):
                ends = [node.attributes.get_int("start", 0)], [node.attributes.get_int("end", 4)]
                replace(
                    node.outputs[0],
                    op("Slice", op("Concat", self._rows, [heads], length, [size], axis=0), *ends),
                )
