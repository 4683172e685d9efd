"""Makes a float16 model float32 inside, and keeps its interface. A CPU computes it in float32 anyway."""

import functools

import numpy as np
import onnx_ir as ir

from lpcore import Array
from lpcore_ort.cleanup.retyping import FLOAT, make_float, stored_as
from lpcore_ort.graphs import Editor

HALF = ir.DataType.FLOAT16


def widen_half(model: ir.Model) -> bool:
    """Returns whether the model had float16 weights."""
    if is_half := bool(stored_as(model, HALF)):
        make_float(model, HALF)
    return is_half


def narrow_weights(editor: Editor) -> None:
    """Stores what is still float as float16 again, so that a float site does not grow the file."""
    first = editor.model.graph[0]
    for value, tensor in stored_as(editor.model, FLOAT).items():
        weight = tensor.numpy()
        is_stored = weight.size > 256 and value.uses() and not value.is_graph_output()
        if is_stored and np.array_equal(_halved(tensor), weight):
            stored = editor.computed(functools.partial(_halved, tensor), f"{value.name}.half")
            value.replace_all_uses_with(editor.add(first, "Cast", [stored], {"to": FLOAT}))


def _halved(tensor: ir.TensorProtocol) -> Array:
    with np.errstate(over="ignore"):
        return tensor.numpy().astype(np.float16)
