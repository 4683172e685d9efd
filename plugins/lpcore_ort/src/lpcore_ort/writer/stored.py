"""Weights that are small on disk and float in use.

They are decoded by Cast and Mul, which the runtime folds on load, and not by DequantizeLinear, which it would run
for every inference. A table is decoded after the look-up, so it stays small in memory too.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from attrs import evolve

from lpcore import Array
from lpcore.quantization import LayerPlan
from lpcore_ort.graphs import constant
from lpcore_ort.operators import Operator, bias_operand
from lpcore_ort.writer.context import Context, Site

TO_FLOAT = {"to": ir.DataType.FLOAT}
ON_INTEGERS = ("dynamic", "static")


def write_stored(context: Context, site: Site) -> None:
    node = site.node
    if site.operator.layer.is_table:
        context.replace(site.output, _decoded(context, site, 0, node.inputs[1]))
        return
    is_own = [_set_weight(context, site, position) for position in range(len(site.operator.slots))]
    # The plan's bias makes up for the plan's own rounding.
    if all(is_own) and site.plan.bias is not None and (place := bias_operand(node, site.tail)):
        context.set_input(*place, context.shared(site.plan.bias, "bias"))


def _set_weight(context: Context, site: Site, position: int) -> bool:
    """Returns False if the layer gets another's rounding, of a weight that the two read along different axes."""
    node, index = site.node, site.operator.slots[position].index
    weight = site.plan.weights[position] if site.plan.weights else None
    identity, key = (id(node.graph), node.inputs[index], weight and weight.form), weight and weight.key
    first, decoded = context.once(identity, lambda: (key, _decoded(context, site, position)))
    context.set_input(node, index, decoded)
    return bool(first == key)


def share_with_tables(
    operators: Mapping[str, Operator], layers: Mapping[str, LayerPlan]
) -> dict[str, LayerPlan]:
    """Returns the plans, in which an 8-bit table takes the integers of the head that is tied to it."""
    heads = {
        operators[name].layer.weights: plan.weights
        for name, plan in layers.items()
        if plan.option in ON_INTEGERS
    }
    tables = (n for n, plan in layers.items() if plan.option == "weight-only" and operators[n].layer.is_table)
    tied = {name: heads.get(operators[name].layer.weights) for name in tables}
    return {**layers, **{name: evolve(layers[name], weights=own) for name, own in tied.items() if own}}


def _decoded(context: Context, site: Site, position: int, rows: ir.Value | None = None) -> ir.Value:
    node, slot = site.node, site.operator.slots[position]

    def stored(array: Array, stem: str, key: str | None = None) -> ir.Value:
        value = context.shared(array, stem, key)
        if rows is not None and array.ndim:
            value = context.copy(node, [value, rows]) if key else context.add(node, "Gather", [value, rows])
        return value if array.dtype == np.float32 else context.add(node, "Cast", [value], TO_FLOAT)

    if not site.plan.weights:
        source, limit = node.inputs[slot.index], np.finfo(np.float16).max
        half = np.clip(np.asarray(constant(source)), -limit, limit).astype(np.float16)
        return stored(half, "weight", str(source and source.name))
    weight = site.plan.weights[position]
    values = stored(slot.from_matrix(weight.integers), "weight", weight.key)
    if weight.zero_point.any():
        values = context.add(node, "Sub", [values, stored(slot.per_output(weight.zero_point), "zero")])
    return context.add(node, "Mul", [values, stored(slot.per_output(weight.scale), "scale")])
