"""A Keras model with other weights: run, looked into, trained and saved."""

import contextlib
import functools
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lpcore import Array, Arrays
from lpcore_tf.model import TensorFlowModel
from lpcore_tf.prune.layouts import leaves, states_width, variables
from lpcore_tf.session import quiet
from lpcore_tf.sources import keras_models
from lpcore_tf.sources.source import Source, named


@contextlib.contextmanager
def wrapping(layers: Mapping[str, Any], around: Callable[..., Any]) -> Iterator[None]:
    """While it lasts, `around(name, call, inputs, ...)` stands for each layer's `call`, in nested models too."""
    try:
        for name, layer in layers.items():
            layer.call = functools.partial(around, name, layer.call)
        yield
    finally:
        for layer in layers.values():
            vars(layer).pop("call", None)


class _Mask(keras.constraints.Constraint):  # type: ignore[misc]
    """A weight's mask, kept in a variable so that a training step which is compiled already sees a new one."""

    def __init__(self, variable: Any) -> None:
        self.values, self._own = tf.Variable(tf.ones_like(variable), trainable=False), variable.constraint

    def __call__(self, weight: Any) -> Any:
        return (self._own(weight) if self._own else weight) * self.values


class KerasNetwork:
    def __init__(self, model: Any, as_given: Callable[[Arrays], Any]) -> None:
        """`as_given` makes the model to save from tensors: one with the user's own dtype policies."""
        self._keras, self._as_given = model, as_given
        self.layers, self._variables = dict(leaves(model)), variables(model)
        self._masks: dict[str, _Mask] = {}

    @functools.cached_property
    def model(self) -> TensorFlowModel:
        with quiet():
            source = keras_models.from_model(self._keras)
        assert isinstance(source, Source)
        return TensorFlowModel(source)

    def tensors(self) -> Arrays:
        shapes = {path: layer.target_shape for path, layer in self.layers.items() if states_width(layer)}
        # A Reshape's last size stands as a tensor of that length, and so shrinks like any other.
        widths = {f"{path}:width": np.zeros(shape[-1], np.float32) for path, shape in shapes.items()}
        return {name: _array(variable) for name, variable in self._variables.items()} | widths

    def run(self, inputs: Arrays) -> Arrays:
        call, specs = keras_models.by_name(self._keras)
        outputs = call({name: tf.constant(inputs[name], spec.dtype) for name, spec in specs.items()})
        return {name: tensor.numpy() for name, tensor in named(outputs).items()}

    def run_wrapped(self, inputs: Arrays, layers: Sequence[str], around: Callable[..., Any]) -> None:
        with wrapping({name: self.layers[name] for name in layers}, around):
            self.run(inputs)

    def observe(self, inputs: Arrays, layers: Sequence[str]) -> Arrays:
        seen = {}

        def note(name: str, call: Any, given: Any, **keywords: Any) -> Any:
            seen[name] = given.numpy()
            return call(given, **keywords)

        self.run_wrapped(inputs, layers, note)
        return seen

    def batch_statistics(self, inputs: Arrays) -> Arrays:
        seen = {}

        def normalize(name: str, call: Any, given: Any, **keywords: Any) -> Any:
            layer, count = self.layers[name], len(self.layers[name].weights)
            if given.shape.num_elements() == given.shape[-1]:  # one value a channel has no statistics
                return call(given, **keywords)
            mean, variance = tf.nn.moments(given, list(range(given.ndim - 1)))
            seen[f"{name}:{count - 2}"], seen[f"{name}:{count - 1}"] = mean.numpy(), variance.numpy()
            return tf.nn.batch_normalization(given, mean, variance, layer.beta, layer.gamma, layer.epsilon)

        self.run_wrapped(inputs, [name for name, layer in self.layers.items() if is_norm(layer)], normalize)
        return seen

    def hold(self, masks: Arrays) -> None:
        for name, mask in masks.items():
            variable = self._variables[name]
            if name not in self._masks:
                variable.constraint = self._masks[name] = _Mask(variable)
            self._masks[name].values.assign(mask)
            variable.assign(variable * mask)

    def train(self, train_fn: Callable[[Any], Any], gates: Arrays, seed: int) -> None:
        turns = {name: tf.Variable(-1, trainable=False) for name in gates}

        def gate(name: str, call: Any, given: Any, **keywords: Any) -> Any:
            row = tf.gather(gates[name], turns[name].assign_add(1) % len(gates[name]))
            return call(given * tf.cast(row, given.dtype), **keywords)

        keras.utils.set_random_seed(seed)
        with wrapping({name: self.layers[name] for name in gates}, gate):
            returned = train_fn(self._keras)
        if isinstance(returned, keras.Model) and returned is not self._keras:  # such as the best epoch's copy
            self._keras.set_weights(returned.get_weights())

    def save_weights(self, folder: Path) -> None:
        with quiet():
            self._as_given(self.tensors()).save(folder / "model.keras")
        _without_the_date(folder / "model.keras")


def _array(variable: Any) -> Array:
    values = np.asarray(variable.numpy())
    return values.astype(np.float32) if variable.dtype in ("float16", "bfloat16") else values


def is_norm(layer: Any) -> bool:
    return isinstance(layer, keras.layers.BatchNormalization) and layer.axis in (
        -1,
        len(layer.input.shape) - 1,
    )


def _without_the_date(path: Path) -> None:
    """Takes the date and objects' addresses out of a .keras file, so that one recipe always gives the same bytes."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["metadata.json"] = json.dumps({"keras_version": keras.version()}).encode()
    # Layers that share an object name it by its address.
    addresses: dict[bytes, int] = {}
    entries["config.json"] = re.sub(
        rb'(?<="shared_object_id": )\d+',
        lambda found: b"%d" % addresses.setdefault(found[0], len(addresses) + 1),
        entries["config.json"],
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content)
