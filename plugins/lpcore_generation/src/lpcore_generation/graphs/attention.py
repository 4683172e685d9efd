"""Finds the parts of attention in a graph, from each Softmax."""

from collections.abc import Iterator

import onnx_ir as ir
from attrs import frozen

from lpcore_generation.folders import PAST
from lpcore_generation.graphs.patterns import COPIES, behind, is_from_shapes, made_by, operands, swaps_heads

REPEATS = ("Reshape", "Expand", "Unsqueeze", "Transpose", *COPIES)
"""What lies between a cache and the products, where groups of queries share a head."""


@frozen
class Rotation:
    """x·cos + [−x₂, x₁]·sin, of the halves x₁ and x₂."""

    rows: ir.Value
    cos: ir.Value
    sin: ir.Value


@frozen
class Attention:
    """The parts of one attention, whose values are [batch, heads, positions, size]."""

    query: ir.Value
    key: ir.Value
    value: ir.Value
    """Of the new positions."""
    caches: tuple[ir.Node, ...]
    """The Concat of the keys, and that of the values, if it has a cache."""
    keys: ir.Value
    """All of them, once for each head of the queries."""
    factors: tuple[tuple[ir.Value, int], ...]
    """Scalars on the scores, each with its power: 1 or −1."""
    biases: tuple[ir.Value, ...]
    result: ir.Value
    """With its heads side by side."""


def rotation(value: ir.Value) -> Rotation | None:
    total = made_by(value, "Add")
    terms = [made_by(term, "Mul") for term in total.inputs] if total else []
    for plain, turned in (terms, terms[::-1]) if terms and all(terms) else ():
        if plain and (found := operands(turned, "Concat")) and len(found[0].inputs) == 2:
            negated = made_by(found[0].inputs[0], "Neg")
            halves = [
                made_by(half, "Slice")
                for half in (negated.inputs[0] if negated else None, found[0].inputs[1])
            ]
            rows, cos = plain.inputs
            if rows and cos and all(half and half.inputs[0] is rows for half in halves):
                return Rotation(
                    rows, behind(cos, "Unsqueeze", *COPIES), behind(found[1], "Unsqueeze", *COPIES)
                )
    return None


def _unscaled(value: ir.Value | None, factors: list[tuple[ir.Value, int]]) -> ir.Value:
    """The value before its scalar factors, which are added to the list."""
    node = made_by(value := behind(value, *COPIES), "Mul", "Div")
    if node and (factor := node.inputs[1]) and is_from_shapes(factor):
        factors.append((factor, 1 if node.op_type == "Mul" else -1))
        return _unscaled(node.inputs[0], factors)
    return value


def _product(scores: ir.Value | None) -> tuple[ir.Node, list[tuple[ir.Value, int]], list[ir.Value]] | None:
    """The product of queries and keys behind the scores, with the factors on it and what is added after those."""
    factors: list[tuple[ir.Value, int]] = []
    if product := made_by(_unscaled(scores, factors), "MatMul"):
        return product, factors, []
    total = made_by(behind(scores, *COPIES), "Add")
    if total and total.inputs[1] and (found := _product(total.inputs[0])):
        return found[0], found[1], [*found[2], total.inputs[1]]
    return None


def _next(value: ir.Value, *kinds: str) -> ir.Node | None:
    readers = [node for node in value.consumers() if node.op_type not in ("Shape", "IsNaN")]
    # A Where mends rows that are all padding.
    if len(readers) == 1 and readers[0].op_type in (*COPIES, "Where"):
        return _next(readers[0].outputs[0], *kinds)
    return readers[0] if len(readers) == 1 and readers[0].op_type in kinds else None


def _cache(value: ir.Value | None) -> ir.Node | None:
    joined = made_by(behind(value, *REPEATS), "Concat")
    is_cache = (
        joined and len(joined.inputs) == 2 and str(behind(joined.inputs[0], *COPIES).name).startswith(PAST)
    )
    return joined if is_cache else None


def find(graph: ir.Graph) -> Iterator[Attention]:
    for softmax in [node for node in graph if node.op_type == "Softmax"]:
        found, mix = _product(softmax.inputs[0]), _next(softmax.outputs[0], "MatMul")
        swap = mix and _next(mix.outputs[0], "Transpose")
        merge = swap and swaps_heads(swap.outputs[0]) and _next(swap.outputs[0], "Reshape")
        if not (found and mix and merge):
            continue
        product, factors, biases = found
        query, keys = (_unscaled(side, factors) for side in product.inputs)
        caches = tuple(filter(None, map(_cache, (keys, mix.inputs[1]))))
        key, value = [joined.inputs[1] for joined in caches] if len(caches) == 2 else (keys, mix.inputs[1])
        assert key and value  # noqa: PT018
        if len(caches) != 1:
            yield Attention(
                query,
                key,
                value,
                caches,
                behind(keys, "Transpose"),
                tuple(factors),
                tuple(biases),
                merge.outputs[0],
            )
