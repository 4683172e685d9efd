"""Keras models of either generation, in memory or in a file."""

import importlib.util
import json
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf

from lpcore import InputError
from lpcore_tf import Options
from lpcore_tf.session import brief
from lpcore_tf.sources.source import Source, Tensors, Unbound

CODE_ADVICE = "Give FILE.py:FUNCTION, where the function returns the loaded model."


def is_keras(model: Any) -> bool:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return not packages.isdisjoint({"keras", "tf_keras"})


def _configuration(path: Path) -> str:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return json.dumps(json.loads(archive.read("config.json")))
    if not h5py.is_hdf5(path):
        with path.open("rb") as stream:
            start = stream.read(24)
        if start.startswith(b"PK"):
            raise InputError(f"{path} is a zip archive without its end. Save or download it again.")
        raise InputError(f"{path} is neither a zip archive nor an HDF5 file. It starts with {start!r}.")
    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError(f"{path} holds weights, but no model. {CODE_ADVICE}")
        return json.dumps(json.loads(file.attrs["model_config"]))


def from_file(path: Path, options: Options) -> Source | Unbound:
    # Keras 2 has no safe mode for .h5 files, so this is checked before either Keras sees the file.
    if '"class_name": "Lambda"' in _configuration(path) and not options.allow_lambda:
        raise InputError(
            f"{path} has Lambda layers, and loading those can run any code. If you trust it, add --allow-lambda."
        )
    try:
        return _loaded(keras.saving.load_model, path, options)
    except InputError as error:  # Keras 3 dropped some of Keras 2's layers and arguments
        if not _is_of_keras_2(path):
            raise
        if importlib.util.find_spec("tf_keras") is None:
            raise InputError(
                f"{error} Keras 2 saved this file. Install tf-keras to read it with that."
            ) from error
    import tf_keras

    return _loaded(tf_keras.models.load_model, path, options)


def _is_of_keras_2(path: Path) -> bool:
    """Whether an .h5 file states no later Keras. An archive never counts: only Keras 3 restricts its imports."""
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        version = file.attrs.get("keras_version", "2")
    return (version.decode() if isinstance(version, bytes) else version).startswith(("1", "2"))


def _loaded(load: Callable[..., Any], path: Path, options: Options) -> Source | Unbound:
    try:
        model = load(str(path), compile=False, safe_mode=not options.allow_lambda)
    except MemoryError:
        raise
    except Exception as error:  # each layer's own code runs
        if unknown := re.search(r"(?:Unknown \w+:|Could not locate \w+) '?(\w+)", str(error)):
            raise InputError(f"{path} needs {unknown[1]}, which Keras lacks. {CODE_ADVICE}") from error
        raise InputError(f"{path} cannot be loaded: {brief(error)}") from error
    return from_model(model, [path])


def _input_name(tensor: Any) -> str:
    return str(tensor._keras_history[0].name)


def from_model(model: Any, files: Sequence[Path] = ()) -> Source | Unbound:
    keras3 = model if isinstance(model, keras.Model) else None
    if keras3 is not None and (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(f"Keras runs on {backend} here. Set KERAS_BACKEND=tensorflow.")
    if not getattr(model, "inputs", None):
        parameters = Unbound.parameters_of(model.call)
        return Unbound(lambda *arguments: model(*arguments, training=False), parameters, model, keras3)
    return Source(*by_name(model), model, files, keras3)


def by_name(model: Any) -> tuple[Callable[[Tensors], Any], Tensors]:
    """A model that states its inputs, as a function of named tensors, and the spec of each."""
    # A Sequential model has `inputs` before it has `input`.
    structure = model.inputs[0] if len(model.inputs) == 1 and hasattr(model, "add") else model.input
    is_flat = isinstance(structure, Mapping) and not any(map(tf.nest.is_nested, structure.values()))
    inputs = dict(structure) if is_flat else {_input_name(t): t for t in tf.nest.flatten(structure)}
    names = {id(tensor): name for name, tensor in inputs.items()}

    def call(tensors: Tensors) -> Any:
        outputs = model(tf.nest.map_structure(lambda t: tensors[names[id(t)]], structure), training=False)
        flat = tf.nest.flatten(outputs)
        layers = [tensor._keras_history[0].name for tensor in model.outputs]
        has_names = not isinstance(outputs, Mapping) and len(set(layers)) == len(flat)
        return dict(zip(layers, flat, strict=True)) if has_names else outputs

    return call, {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in inputs.items()}
