"""Tells the kinds of source apart."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from lpcore import InputError
from lpcore_tf import Options
from lpcore_tf.session import brief
from lpcore_tf.sources import functions, graphs, keras_models
from lpcore_tf.sources.source import Source, Unbound


def load(source: Any, options: Options) -> Source | Unbound:
    if not isinstance(source, Path):
        return _from_object(source, options)
    if not (source.exists() or Path(f"{source}.meta").exists()):
        raise InputError(f"The model {source} does not exist.")
    if source.is_file() and not source.stat().st_size:
        raise InputError(f"{source} is empty.")
    kind, read, path = _reader(source)
    try:
        return read(path, options)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # parsers raise every kind
        raise InputError(f"{source} cannot be loaded as {kind}: {brief(error)}") from error


def _reader(path: Path) -> tuple[str, Callable[[Path, Options], Source | Unbound], Path]:
    """The kind of model that the path names, the function that loads it, and the path to give that."""
    path = path.parent if path.name in functions.SAVED_MODEL_FILES else path
    if any((path / name).is_file() for name in functions.SAVED_MODEL_FILES):
        return "a SavedModel", functions.saved_model, path
    if path.suffix.lower() in (".keras", ".h5", ".hdf5"):
        return "a Keras model", keras_models.from_file, path
    if path.suffix.lower() in (".pb", ".pbtxt"):
        return "a frozen graph", graphs.frozen, path
    return "a checkpoint", graphs.checkpoint, path


def _from_object(model: Any, options: Options) -> Source | Unbound:
    if keras_models.is_keras(model):
        return keras_models.from_model(model)
    if isinstance(model, tf.compat.v1.Session):
        return graphs.from_session(model, options)
    if isinstance(model, tf.Graph | tf.compat.v1.GraphDef):
        return graphs.from_definition(model.as_graph_def() if isinstance(model, tf.Graph) else model, options)
    return functions.from_object(model, options)
