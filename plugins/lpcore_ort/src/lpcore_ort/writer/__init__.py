"""Rewrites a clean model as a plan says, in the forms that ONNX Runtime runs on integer kernels."""

from collections.abc import Collection, Mapping
from typing import Protocol

import onnx_ir as ir
from attrs import frozen

from lpcore.quantization import Plan
from lpcore_ort.cleanup import WAS_HALF
from lpcore_ort.cleanup.half import narrow_weights
from lpcore_ort.dialect import Dialect
from lpcore_ort.equalize import is_ceiling
from lpcore_ort.graphs import attribute, name_nodes, op, tidy
from lpcore_ort.links import moves_values, why_no_kernel
from lpcore_ort.operators import STORED, Operator
from lpcore_ort.rewriting import REWRITTEN
from lpcore_ort.writer.context import Context, Site
from lpcore_ort.writer.links import cap_integers, write_link
from lpcore_ort.writer.products import write_lstm, write_product
from lpcore_ort.writer.smoothing import fold_smoothing
from lpcore_ort.writer.static import hide_integers, keep_in_float, move_integers, write_convolution
from lpcore_ort.writer.stored import share_with_tables, write_stored


@frozen
class Written:
    model: ir.Model
    owners: Mapping[ir.Node, str]
    """The layer that each node belongs to."""


class Writer(Protocol):
    def site(self, context: Context, site: Site) -> None: ...

    def other(self, context: Context, node: ir.Node) -> None:
        """Writes a node that the plan does not name."""


@frozen
class KernelWriter:
    """Writes each site in the form that gets the runtime's fast kernels."""

    shares_filters: bool = True
    """The runtime cannot emulate Arm on convolutions that share their integers."""

    def site(self, context: Context, site: Site) -> None:
        if site.plan.option in STORED:
            write_stored(context, site)
        elif op(site.node) in ("Gemm", "MatMul"):
            write_product(context, site)
        elif op(site.node) == "LSTM":
            write_lstm(context, site)
        elif op(site.node) == "Conv":
            write_convolution(context, site, self.shares_filters)
        else:
            write_link(context, site)

    def other(self, context: Context, node: ir.Node) -> None:
        if moves_values(node):
            move_integers(context, node)
        elif is_ceiling(node):
            cap_integers(context, node)
        elif op(node) == "AveragePool" and why_no_kernel(node):
            hide_integers(context, node)


def write_plan(
    clean: ir.Model,
    operators: Mapping[str, Operator],
    plan: Plan,
    writer: Writer,
    keep: Collection[str] = (),
    dialect: Dialect | None = None,
) -> Written:
    """Writes the plan into a copy of the clean model.

    The values named in `keep` become outputs, so that they survive even where nothing reads them.
    """
    context = Context(clean.clone(), plan.knobs, dialect)
    layers = share_with_tables(operators, fold_smoothing(context, operators, plan.layers, keep))
    for pool in (node for node in context.nodes.values() if op(node) == "AveragePool"):
        if set(attribute(pool, "dilations", ())) == {1}:  # the integer kernel refuses even these
            del pool.attributes["dilations"]
    owners: dict[ir.Node, str] = {}
    for name, node in context.nodes.items():
        operator, layer_plan, before = operators.get(name), layers.get(name), len(context.added)
        tail = context.nodes[operator.tail] if operator and operator.tail else None
        if operator and layer_plan:
            writer.site(context, Site(node, tail, operator, layer_plan))
        else:
            writer.other(context, node)
        if op(node) in ("Conv", "ConvTranspose", "Gemm") and not (
            layer_plan and layer_plan.option in ("static", "dynamic", "int4")
        ):
            keep_in_float(context, node, operator)
        if operator:
            owners |= dict.fromkeys([node, *([tail] if tail else []), *context.added[before:]], name)
    model = context.model
    model.graph.outputs.extend(
        v for node in model.graph for v in node.outputs if v.name in keep and not v.is_graph_output()
    )
    tidy(model)
    model.metadata_props.pop(REWRITTEN, None)
    if model.metadata_props.pop(WAS_HALF, None):
        narrow_weights(context)
        tidy(model)
    name_nodes(model)
    # In a fixed order, since the runtime's own optimizer lists them as it pleases.
    initializers = sorted(model.graph.initializers.values(), key=lambda value: str(value.name))
    model.graph.initializers.clear()
    for value in initializers:
        if not (value.is_graph_input() or value.is_graph_output()):
            value.type = value.shape = None
        model.graph.initializers.add(value)
    return Written(model, owners)
