"""Measures how the integer operators before each layer change its input, with no layer's own error in the way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import onnx_ir as ir

from lpcore import Arrays, Batch, Runtime
from lpcore.quantization import Plan
from lpcore_ort.graphs import op, tidy
from lpcore_ort.operators import Operator
from lpcore_ort.session import session_options
from lpcore_ort.storage import open_beside
from lpcore_ort.tracing import trace
from lpcore_ort.writer import KernelWriter, write_plan
from lpcore_ort.writer.context import Context, Site

SEEN, GIVEN = ".seen", ".given"


class _CuttingWriter(KernelWriter):
    """Shows what each static convolution reads, and makes its result an input of the model."""

    def site(self, context: Context, site: Site) -> None:
        node = site.node
        if op(node) != "Conv" or site.plan.option != "static":
            super().site(context, site)
            return
        context.view(
            node, context.quantize(node, node.inputs[0], site.plan.grids[0])
        ).name = f"{node.name}{SEEN}"
        given = ir.val(
            f"{site.output.name}{GIVEN}", ir.DataType.FLOAT, [None] * len(site.operator.slots[0].shape)
        )
        context.model.graph.inputs.append(given)
        if len(site.plan.grids) > 1:
            context.publish(node, site.output, context.quantize(node, given, site.plan.grids[1]))


def input_errors(
    model: ir.Model,
    operators: Mapping[str, Operator],
    plan: Plan,
    layers: Sequence[str],
    batches: Iterable[Batch],
    runtime: Runtime,
    work: Path,
) -> Iterator[Arrays]:
    """For each batch, what those convolutions read under the plan, less what they read in float."""
    seen = [f"{name}{SEEN}" for name in layers]
    cut = write_plan(model, operators, plan, _CuttingWriter(), keep=seen).model
    kept = {value.name: value for value in cut.graph.outputs}
    cut.graph.outputs[:] = [kept[name] for name in seen]
    tidy(cut)
    for value in [value for value in cut.graph.inputs if not value.uses()]:
        cut.graph.inputs.remove(value)
    fed = {str(value.name): str(value.name).removesuffix(GIVEN) for value in cut.graph.inputs}
    exact = {name: str(operators[name].layer.input) for name in layers}
    floats = trace(model, batches, sorted({*fed.values(), *exact.values()}), runtime, work)
    session = open_beside(cut, work, session_options(runtime))
    for _, traced in floats:
        rounded = session.run(seen, {name: traced[tensor] for name, tensor in fed.items()})
        yield {name: array - traced[exact[name]] for name, array in zip(layers, rounded, strict=True)}
