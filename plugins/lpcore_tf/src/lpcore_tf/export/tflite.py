"""Float .tflite files, with the names of their source's signature."""

import functools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from attrs import evolve

from lpcore import InputError
from lpcore_tf import flatbuffer
from lpcore_tf.session import brief, quiet
from lpcore_tf.sources import precision
from lpcore_tf.sources.source import Source
from lpcore_tf.specs import DEFAULT_SIGNATURE


def convert(source: Source, batch_size: int | None = None) -> bytes:
    inputs = {
        name: tf.TensorSpec([batch_size, *spec.shape[1:]], spec.dtype) if _has_batch(spec) else spec
        for name, spec in source.inputs.items()
    }
    with quiet():
        function = source.traced(inputs) if batch_size else source.function
        if precision.computes_in(function, precision.DOUBLES):
            function = precision.in_float32(source.traced(inputs), precision.DOUBLES)
        try:
            program = _with_tables(function, source.native) if _has_tables(function) else _frozen(function)
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(_cause(str(error))) from error
    places = [{name: place for place, name in enumerate(side)} for side in (source.inputs, source.outputs)]
    main, signature = program.graphs[0], flatbuffer.Signature(0, *places)
    names = dict(zip((*main.inputs, *main.outputs), (*source.inputs, *source.outputs), strict=True))
    program = program.with_graph(0, flatbuffer.renamed(main, names))
    return flatbuffer.write(evolve(program, signatures={source.signature: signature}))


def _frozen(function: Any) -> flatbuffer.Program:
    """Converts a function.

    Without an owner, the converter makes variables constant and keeps inputs and outputs in order.
    """
    return flatbuffer.read(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())


def _has_tables(function: Any) -> bool:
    return sum(tensor.dtype == tf.resource for tensor in function.captured_inputs) > len(function.variables)


def _with_tables(function: Any, owner: Any) -> flatbuffer.Program:
    """Converts a function with lookup tables, which cannot be frozen.

    Only a SavedModel tells the converter how to fill it.
    """
    module = tf.Module()
    # Keras 3 hides the tables of its layers from TensorFlow's tracking.
    layers = owner._flatten_layers() if hasattr(owner, "_flatten_layers") else ()
    module.held = [owner, *function.variables, *(getattr(layer, "lookup_table", None) for layer in layers)]
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=function)
        program = flatbuffer.read(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
    main, signature = program.graphs[0], program.signature(DEFAULT_SIGNATURE)
    inputs = tuple(main.inputs[signature.inputs[f"input_{i}"]] for i in range(len(signature.inputs)))
    outputs = tuple(main.outputs[signature.outputs[f"output_{i}"]] for i in range(len(signature.outputs)))
    return program.with_graph(0, evolve(main, inputs=inputs, outputs=outputs))


def _has_batch(spec: Any) -> bool:
    return bool(spec.shape.rank) and spec.shape[0] is None


def _cause(message: str) -> str:
    found = re.findall(r"'tf\.(\w+)' op", message)
    if operators := ", ".join(dict.fromkeys(found)):
        return f"LiteRT has no operator for {operators} as the model uses it. Try --via onnx."
    return brief(message)


def ways(source: Source) -> dict[str, Callable[[], bytes]]:
    """The ways to convert a source, best first.

    The converter unrolls a recurrent layer's lists only for a known batch size.
    """
    name = "the converter" + ", from float64 to float32" * precision.computes_in(
        source.function, precision.DOUBLES
    )
    found: dict[str, Callable[[], bytes]] = {name: functools.partial(convert, source)}
    if any(map(_has_batch, source.inputs.values())):
        found[f"{name}, for batches of 1"] = functools.partial(convert, source, 1)
    return found


def save(source: Source, path: Path) -> Path:
    problems = []
    for way in ways(source).values():
        try:
            content = way()
        except InputError as error:
            problems.append(error)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            return path
    raise problems[-1]
