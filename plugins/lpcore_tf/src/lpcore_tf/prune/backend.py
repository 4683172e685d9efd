"""The `Prunable` shim: a Keras model's layers and ties, and models assembled from smaller arrays."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from lpcore import Arrays, InputError, Model, SpaceRequest
from lpcore.pruning import Layer, Norm, Ties
from lpcore_tf.prune import layouts
from lpcore_tf.prune.flow import Flow
from lpcore_tf.prune.network import KerasNetwork, is_norm


class KerasPrunable:
    def __init__(self, request: SpaceRequest, load: Callable[[Path], Model]) -> None:
        self._model: Any = getattr(request.source, "keras", None)
        if not layouts.graph_of(self._model):
            problem = "is not a Keras 3 model" if self._model is None else "has no graph of layers"
            raise InputError(
                "Pruning needs a functional or Sequential Keras 3 model that is built on a keras.Input: in memory, "
                f"or as .keras, .h5 or FILE.py:FUNCTION. This one {problem}."
            )
        self._request, self.load = request, load
        self._paths = {id(layer): path for path, layer in layouts.leaves(self._model)}
        self.tensors = KerasNetwork(self._model, self._rebuilt).tensors()
        self._flow, copy = Flow(self._model), self.assemble(self.tensors, {})
        self.layers = list(self._layers(copy))
        self.norms = [
            Norm(f"{path}:{len(layer.weights) - 2}", f"{path}:{len(layer.weights) - 1}")
            for path, layer in copy.layers.items()
            if is_norm(layer)
        ]

    def _layers(self, network: KerasNetwork) -> Iterator[Layer]:
        found = {
            path: parts for path, layer in network.layers.items() if (parts := layouts.products(path, layer))
        }
        positions = Counter[str]()

        def count(path: str, call: Any, *given: Any, **keywords: Any) -> Any:
            made = call(*given, **keywords)
            counted = (
                given[0] if isinstance(network.layers[path], layouts.TRANSPOSED) else tf.nest.flatten(made)[0]
            )
            positions[path] += math.prod(counted.shape[:-1])
            return made

        network.run_wrapped(self._request.samples[0].inputs, list(found), count)
        for path, total in positions.items():
            for product in found[path]:
                shape, is_attention = self.tensors[product.kernel].shape, len(found[path]) == 4
                is_plain = len(found[path]) == 1 and getattr(network.layers[path], "groups", 1) == 1
                yield Layer(
                    name=product.name,
                    kind="Linear" if len(shape) == 2 or is_attention else "Conv",
                    weight=product.kernel,
                    output_axis=product.output_axis,
                    input_axis=product.input_axis,
                    macs=total * math.prod(shape),
                    observable=is_plain and not product.is_depthwise,
                    width=shape[2] if is_attention and product.output_axis == 1 else 1,
                )

    def ties(self) -> Ties:
        return self._flow.ties

    def stored_sizes(self, layers: Sequence[str]) -> Mapping[Hashable, int]:
        return {}  # all that follows is among the tensors

    def assemble(self, tensors: Arrays, sizes: Mapping[Hashable, int]) -> KerasNetwork:
        """A network of these tensors, in float32, since 16-bit rounding would drown what a probe measures."""
        policy = keras.config.dtype_policy()
        try:
            if policy.name in layouts.HALF_POLICIES:  # which the layers within a custom one would take
                keras.config.set_dtype_policy("float32")
            return KerasNetwork(self._rebuilt(tensors, layouts.in_float32), self._rebuilt)
        finally:
            keras.config.set_dtype_policy(policy)

    def _rebuilt(self, tensors: Arrays, edit: Callable[[Any], Any] = dict) -> Any:
        def resized(layer: Any) -> Any:
            config = layouts.resized(self._paths.get(id(layer), ""), layer, tensors)
            return type(layer).from_config(edit(config))

        try:
            model = keras.models.clone_model(self._model, clone_function=resized, recursive=True)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"Pruning rebuilds the model from each layer's get_config(), which fails: {error}"
            ) from error
        for name, variable in layouts.variables(model).items():
            variable.assign(tensors[name])
        return model
