"""Makes a function of any float type compute in float32, the only one that LiteRT has all its kernels for.

It edits the traced graph, and so serves Keras's dtype policies, SavedModels and explicit casts alike.
"""

import itertools
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from lpcore import InputError

HALVES = (tf.float16, tf.bfloat16)
DOUBLES = (tf.float64,)
FLOAT32 = tf.float32.as_datatype_enum
# These only hand a value on.
PASSING = ("Placeholder", "Identity", "Cast", "PartitionedCall", "StatefulPartitionedCall")
# Attributes that describe the old tensors, or send a function to XLA, as Keras does for a float16 mean.
STALE = ("_handle_data", "_output_shapes", "_XlaMustCompile", "_noinline")
_copies = itertools.count()


def _nodes(definition: Any) -> Iterator[Any]:
    yield from definition.node
    for function in definition.library.function:
        yield from function.node_def


def computes_in(function: Any, dtypes: Collection[Any]) -> bool:
    """Whether it does more in those types than cast its inputs and outputs."""
    codes = {dtype.as_datatype_enum for dtype in dtypes}
    if tf.bfloat16 in dtypes and any(t.dtype == tf.bfloat16 for t in (*function.inputs, *function.outputs)):
        return True  # NumPy has no such type
    nodes = (node for node in _nodes(function.graph.as_graph_def()) if node.op not in PASSING)
    return any(value.type in codes for node in nodes for value in node.attr.values())


def _retype(definition: Any, codes: Collection[int]) -> None:
    for node in _nodes(definition):
        node.ClearField("experimental_type")
        for stale in STALE:
            node.attr.pop(stale, None)
        for value in node.attr.values():
            if value.type in codes:
                if node.op == "Bitcast":
                    raise InputError(
                        f"{node.name} reads the bits of a {tf.as_dtype(value.type).name}, so the model cannot be "
                        "changed to float32, which LiteRT needs."
                    )
                value.type = FLOAT32
            elif value.tensor.dtype in codes:
                value.tensor.CopyFrom(tf.make_tensor_proto(tf.make_ndarray(value.tensor).astype(np.float32)))
            elif value.list.type:
                value.list.type[:] = [FLOAT32 if code in codes else code for code in value.list.type]
    for function in definition.library.function:
        for stale in STALE:
            function.attr.pop(stale, None)
        for argument in (*function.signature.input_arg, *function.signature.output_arg):
            argument.ClearField("handle_data")
            argument.ClearField("experimental_full_type")
            argument.type = FLOAT32 if argument.type in codes else argument.type


def _rename_functions(definition: Any) -> None:
    """Gives a graph's functions new names.

    TensorFlow knows the bodies of loops and branches by name, and has the old ones still.
    """
    suffix = f"_float32_{next(_copies)}"
    names = {f.signature.name: f.signature.name + suffix for f in definition.library.function}
    for function in definition.library.function:
        function.signature.name = names[function.signature.name]
    del definition.library.gradient[:], definition.library.registered_gradients[:]
    for node in _nodes(definition):
        node.op = names.get(node.op, node.op)
        for value in node.attr.values():
            for called in (value.func, *value.list.func):
                if called.name in names:
                    called.name = names[called.name]


def _register_functions(definition: Any) -> None:
    """Makes a graph's functions known to eager execution, which importing the graph does not."""
    for function in definition.library.function:
        if not context.context().has_function(function.signature.name):
            context.context().add_function_def(function)


def in_float32(function: Any, dtypes: Collection[Any]) -> Any:
    """A concrete function that computes in float32 where this one has `dtypes`.

    Inputs keep their types, and so do float64 outputs. What is bfloat16 becomes float32, and so do float16 outputs.
    """
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False, aggressive_inlining=True)
    definition = frozen.graph.as_graph_def()
    _retype(definition, {dtype.as_datatype_enum for dtype in dtypes})
    _rename_functions(definition)
    _register_functions(definition)
    given = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    tables = {inner.name: outer for outer, inner in function.graph.captures if outer.dtype == tf.resource}

    def call(*tensors: Any) -> list[Any]:
        feeds = {t.name: tf.identity(tables[t.name]) for t in frozen.inputs if t.name in tables} | {
            old.name: tf.cast(tensor, tf.float32) if tensor.dtype in dtypes else tensor
            for old, tensor in zip(given, tensors, strict=True)
        }
        results = tf.graph_util.import_graph_def(definition, feeds, [t.name for t in frozen.outputs], name="")
        return [
            tf.cast(result, old.dtype) if old.dtype in DOUBLES else result
            for result, old in zip(results, function.outputs, strict=True)
        ]

    specs = [
        tf.TensorSpec(t.shape, tf.float32 if t.dtype == tf.bfloat16 else t.dtype, t.op.name) for t in given
    ]
    if tables:  # which the converter takes only from a SavedModel, and that only from a tf.function
        return tf.function(call, autograph=False).get_concrete_function(*specs)
    return tf.compat.v1.wrap_function(call, specs)
