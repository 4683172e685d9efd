"""Where each kind of Keras layer keeps its channels."""

from collections.abc import Iterator
from typing import Any

import keras
from attrs import frozen
from keras import layers as kinds

from lpcore import Arrays

PLAIN = (kinds.Dense, kinds.Conv1D, kinds.Conv2D, kinds.Conv3D)
TRANSPOSED = (kinds.Conv1DTranspose, kinds.Conv2DTranspose, kinds.Conv3DTranspose)
DEPTHWISE = (kinds.DepthwiseConv1D, kinds.DepthwiseConv2D)
SEPARABLE = (kinds.SeparableConv1D, kinds.SeparableConv2D)
HALF_POLICIES = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16")


def graph_of(layer: Any) -> Any:
    """The functional model that a layer is, if it is one."""
    inner = getattr(layer, "_functional", None) if isinstance(layer, keras.Sequential) else layer
    return inner if isinstance(inner, keras.Function) else None


def leaves(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in model.layers:
        if graph_of(layer):
            yield from leaves(layer, f"{prefix}{layer.name}/")
        elif not isinstance(layer, kinds.InputLayer):
            yield f"{prefix}{layer.name}", layer


def variables(model: Any) -> dict[str, Any]:
    return {
        f"{path}:{n}": variable for path, layer in leaves(model) for n, variable in enumerate(layer.weights)
    }


def states_width(layer: Any) -> bool:
    return isinstance(layer, kinds.Reshape) and layer.target_shape[-1] > 0


@frozen
class Product:
    """One kernel of a layer."""

    name: str
    kernel: str
    output_axis: int
    input_axis: int
    bias: str | None = None
    is_depthwise: bool = False


def products(path: str, layer: Any) -> list[Product]:
    """A layer's kernels. There are none if its channels are not last, or its weights are of another kind."""
    keys, rank = (
        [f"{path}:{n}" for n in range(len(layer.weights))],
        layer.weights[0].ndim if layer.weights else 0,
    )
    if getattr(layer, "data_format", "") == "channels_first" or getattr(layer, "lora_enabled", False):
        return []
    if getattr(layer, "quantization_mode", None) or not keys:
        return []
    bias = keys[-1] if getattr(layer, "use_bias", False) else None
    if isinstance(layer, PLAIN):
        return [Product(path, keys[0], rank - 1, rank - 2, bias)]
    if isinstance(layer, TRANSPOSED):
        return [Product(path, keys[0], rank - 2, rank - 1, bias)]
    if isinstance(layer, DEPTHWISE):
        return [Product(path, keys[0], rank - 2, rank - 1, bias, True)]
    if isinstance(layer, SEPARABLE):
        depthwise = Product(f"{path}/depthwise", keys[0], rank - 2, rank - 1, None, True)
        return [depthwise, Product(path, keys[1], rank - 1, rank - 2, bias)]
    if (
        type(layer) is kinds.MultiHeadAttention
        and len(keys) in (4, 8)
        and layer.weights[-len(keys) // 4].ndim == 3
    ):
        pairs = (
            list(zip(keys[::2], keys[1::2], strict=True)) if len(keys) == 8 else [(key, None) for key in keys]
        )
        parts = (("query", 1), ("key", 1), ("value", 1), ("output", 2))
        return [
            Product(f"{path}/{name}", k, axis, 0, b)
            for (name, axis), (k, b) in zip(parts, pairs, strict=True)
        ]
    return []


def in_float32(config: Any) -> Any:
    """A configuration with float32 for each 16-bit dtype policy in it."""
    if isinstance(config, dict):
        changed = {key: in_float32(value) for key, value in config.items()}
        dtype = config.get("dtype")
        name = dtype.get("config", {}).get("name") if isinstance(dtype, dict) else dtype
        return changed | {"dtype": "float32"} if name in HALF_POLICIES else changed
    return [in_float32(item) for item in config] if type(config) is list else config


def resized(path: str, layer: Any, tensors: Arrays) -> dict[str, Any]:
    """The layer's configuration, for tensors that may be smaller."""
    config, found = layer.get_config(), products(path, layer) if isinstance(layer, keras.Layer) else []
    widths = [tensors[product.kernel].shape[product.output_axis] for product in found]
    if len(found) == 4:
        config["num_heads"] = widths[0]
        config["output_shape"] = config.get("output_shape") and widths[-1]
    elif found and not found[-1].is_depthwise:
        config["units" if isinstance(layer, kinds.Dense) else "filters"] = widths[-1]
    elif states_width(layer):
        config["target_shape"] = (*config["target_shape"][:-1], len(tensors[f"{path}:width"]))
    return dict(config)
