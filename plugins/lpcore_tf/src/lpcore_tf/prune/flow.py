"""Follows each channel through a functional model, and ties the places that it passes.

A layer without weights is taken to treat channels alike. The pruning space finds out where that is wrong.
"""

from collections.abc import Sequence
from typing import Any

import keras

from lpcore.pruning import Place, Ties
from lpcore_tf.prune.layouts import Product, graph_of, products, states_width

Channels = list[Place]
"""For each index of a tensor's last axis, one of the places that go with it."""


class Flow:
    def __init__(self, model: Any) -> None:
        self.ties, self._fixed = Ties(), 0
        graph = graph_of(model)
        inputs = [
            self._pinned(tensor, "its channels are added to the model's input") for tensor in graph.inputs
        ]
        for channels in self._through(model, "", inputs):
            self.ties.pin(channels, "its channels are outputs of the model")

    def _pinned(self, tensor: Any, reason: str) -> Channels:
        self._fixed += 1
        places = [
            (f"fixed {self._fixed}", 0, n) for n in range((tensor.shape[-1] or 1) if tensor.shape else 1)
        ]
        self.ties.pin(places, reason)
        return places

    def _through(self, model: Any, prefix: str, inputs: Sequence[Channels]) -> list[Channels]:
        graph = graph_of(model)
        known = dict(zip(map(id, graph.inputs), inputs, strict=True))
        for _, nodes in sorted(graph._nodes_by_depth.items(), reverse=True):
            for node in (node for node in nodes if not node.is_input):
                given = [known[id(tensor)] for tensor in node.input_tensors]
                made = self._step(f"{prefix}{node.operation.name}", node, given)
                known.update(zip(map(id, node.outputs), made, strict=True))
        return [known[id(tensor)] for tensor in graph.outputs]

    def _step(self, path: str, node: Any, given: list[Channels]) -> list[Channels]:
        layer, made = node.operation, None
        if graph_of(layer):
            return self._through(layer, f"{path}/", given)
        if not getattr(layer, "weights", None):
            made = self._weightless(path, layer, given, node.outputs)
        elif len(found := products(path, layer)) == 4:
            made = self._attention(layer, found, given)
        elif found:
            made = given[0]
            for product in found:
                made = self._product(layer, product, made)
        elif isinstance(layer, keras.layers.BatchNormalization | keras.layers.PReLU):
            made = self._by_channel(path, layer, given[0], len(node.outputs[0].shape))
        reason = f"it meets a {type(layer).__name__}, whose width is not changed"
        if made is None:
            self.ties.pin((place for channels in given for place in channels), reason)
        return [
            made if made and t.shape[-1:] == (len(made),) else self._pinned(t, reason) for t in node.outputs
        ]

    def _join(self, *sides: Channels) -> None:
        """Ties the sides' channels one to one.

        Sides of other lengths repeat, as the last axis does when it is flattened or split.
        """
        for n in range(max(map(len, sides))):
            self.ties.join(side[n % len(side)] for side in sides)

    def _weightless(
        self, path: str, layer: Any, given: list[Channels], outputs: Sequence[Any]
    ) -> Channels | None:
        width = outputs[0].shape[-1] if outputs[0].shape else None
        if not (width and given):
            return None
        if len(given) > 1 and width == sum(map(len, given)):
            return [place for channels in given for place in channels]
        wide = [channels for channels in given if len(channels) > 1] or given  # a single channel is broadcast
        if any(len(channels) % width and width % len(channels) for channels in wide):
            return None
        made = [wide[0][n % len(wide[0])] for n in range(width)]
        self._join(made, *wide)
        if states_width(layer):
            self._join(made, _along(f"{path}:width", 0, [width]))
        return made

    def _product(self, layer: Any, product: Product, given: Channels) -> Channels:
        shape = layer.weights[int(product.kernel.rpartition(":")[2])].shape
        made = _along(product.kernel, product.output_axis, shape)
        if product.is_depthwise:
            self._join(given, made)
            made = [place for place in made for _ in range(shape[-1])]
        else:
            self._join(given, _along(product.kernel, product.input_axis, shape))
            first_group = made[: len(made) // getattr(layer, "groups", 1)]
            self._join(made, first_group)  # so that its groups stay equal
        self._join(made, _along(product.bias, 0, [len(made)]) if product.bias else made)
        return made

    def _attention(self, layer: Any, found: Sequence[Product], given: list[Channels]) -> Channels | None:
        query, value, key = (*given, given[1])[:3] if len(given) > 1 else [given[0]] * 3
        if (len(query), len(key), len(value)) != tuple(w.shape[0] for w in layer.weights if w.ndim == 3)[:3]:
            return None
        heads = [
            self._product(layer, p, channels) for p, channels in zip(found, (query, key, value), strict=False)
        ]
        self._join(*heads)
        made = self._product(layer, found[3], heads[0])
        self._join(made, made if layer.get_config().get("output_shape") else query)
        return made

    def _by_channel(self, path: str, layer: Any, given: Channels, rank: int) -> Channels | None:
        if getattr(layer, "axis", -1) not in (-1, rank - 1):
            return None
        for n, weight in enumerate(layer.weights):
            if weight.shape[-1] == len(given):
                self._join(given, _along(f"{path}:{n}", weight.ndim - 1, weight.shape))
        return given


def _along(tensor: str, axis: int, shape: Sequence[int]) -> Channels:
    return [(tensor, axis, n) for n in range(shape[axis])]
