"""Reads tensors from inside a model."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from lpcore import Array, Arrays, Batch, Runtime
from lpcore_ort.equalize import unscaled
from lpcore_ort.graphs import Editor, attribute, constant, made_by, only_consumer, op
from lpcore_ort.links import GATES, SIGMOID_REACH, gated_by
from lpcore_ort.session import session_options
from lpcore_ort.storage import open_beside


def trace(
    model: ir.Model, batches: Iterable[Batch], tensors: Sequence[str], runtime: Runtime, work: Path
) -> Iterator[tuple[Batch, Arrays]]:
    """Yields each batch with the named tensors that the model computes on it.

    `work` is the folder that holds the model's weights.
    """
    model = model.clone()
    values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    computed = [name for name in tensors if values[name].producer() is not None]
    constants = {name: array for name in tensors if (array := constant(values[name])) is not None}
    model.graph.outputs.extend(values[name] for name in computed if not values[name].is_graph_output())
    session = open_beside(model, work, session_options(runtime))
    for batch in batches:
        outputs = dict(zip(computed, session.run(computed, batch.inputs) if computed else (), strict=True))
        known = {**constants, **batch.inputs, **outputs}
        yield batch, {name: known[name] for name in tensors}


def without_hidden_negatives(model: ir.Model) -> ir.Model:
    """A copy with the same outputs, whose residual terms go no lower than matters.

    In Relu(a + b), every a below min(−b, 0) gives the same result. A trained branch often goes far below that,
    and a range that covered those values would waste most of its steps.
    """
    editor = Editor(model.clone())
    for node in editor.nodes.values():
        if op(node) != "Add" or op(only_consumer(node.outputs[0])) != "Relu":
            continue
        terms = list(node.inputs)
        for index, (term, other) in enumerate((terms, terms[::-1])):
            if term is not None and made_by(term) == "Conv" and only_consumer(term) is node:
                floor = editor.add(node, "Neg", [editor.add(node, "Relu", [other])])
                raised = editor.add(node, "Max", [term, floor])
                term.name, raised.name = raised.name, term.name
                editor.set_input(node, index, raised)
    return editor.model


def visible_ranges(model: ir.Model) -> dict[str, tuple[Array, Array]]:
    """For each tensor that only a gate looks at, the values past which that gate is shut or wide open."""
    ranges: dict[str, tuple[Array, Array]] = {}
    for gate in (node for node in model.graph if op(node) in GATES):
        source, scales = unscaled(gate)
        slope, middle = attribute(gate, "alpha", 0.2), attribute(gate, "beta", 0.5)
        if source is None or source.is_graph_output() or slope <= 0:
            continue
        low, high = (
            (-SIGMOID_REACH, SIGMOID_REACH)
            if op(gate) == "Sigmoid"
            else (-middle / slope, (1 - middle) / slope)
        )
        product = gated_by(gate, source)
        if len(source.uses()) == 1 + (product is not None):
            divisor = np.ones((), np.float32) if scales is None else scales
            ranges[str(source.name)] = (
                np.float32(low) / divisor,
                np.float32(np.inf if product else high) / divisor,
            )
    return ranges
