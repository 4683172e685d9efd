"""Runs and times .tflite files, here or on a device. It imports only NumPy and LiteRT."""

from __future__ import annotations

import functools
import importlib.metadata
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

if TYPE_CHECKING:
    Details = Mapping[str, Any]

TIMED_RUNS = 4


def facts() -> dict[str, str]:
    return {"name": "LiteRT", "version": importlib.metadata.version("ai-edge-litert")}


def interpreter(content: bytes, threads: int, kind: Any = Interpreter) -> Any:
    opened = kind(model_content=content, num_threads=threads)
    try:
        opened.allocate_tensors()
    except RuntimeError as error:
        if "custom op" in str(error) or not any(
            -1 in d["shape_signature"] for d in opened.get_input_details()
        ):
            raise
        # A dynamic axis has the length 1 until it is fed, which may be too short for the model.
        return kind(model_content=content, num_threads=threads)
    return opened


def invoke(opened: Any, feeds: Mapping[int, Any]) -> None:
    """Runs the first graph on arrays, given by tensor index."""
    for index, array in feeds.items():
        opened.resize_tensor_input(index, array.shape)
    opened.allocate_tensors()  # which does nothing unless a shape has changed
    for index, array in feeds.items():
        opened.set_tensor(index, array)
    opened.invoke()


def is_quantized(details: Details) -> bool:
    return bool(details["quantization"][0]) and np.dtype(details["dtype"]).kind in "iu"


def fed(array: Any, details: Details) -> Any:
    """Real numbers as an input takes them."""
    if array.dtype.kind != "f" or not is_quantized(details):
        return array.astype(details["dtype"], copy=False) if array.dtype.kind == "f" else array
    (scale, zero_point), limits = np.array(details["quantization"], np.float32), np.iinfo(details["dtype"])
    steps = np.rint(array.astype(np.float32, copy=False) / scale) + zero_point
    return np.asarray(np.clip(steps, limits.min, limits.max), details["dtype"])


def plain(output: Any) -> Any:
    """An output as an array, with text decoded, since LiteRT and TensorFlow give it as bytes."""
    array = np.asarray(output)
    return np.char.decode(array.astype(bytes), "utf-8", "replace") if array.dtype.kind in "OS" else array


def _read(array: Any, details: Details) -> Any:
    if not is_quantized(details):
        return plain(array)
    scale, zero_point = np.array(details["quantization"], np.float32)
    return np.asarray((array.astype(np.float32) - zero_point) * scale)


def _in_graph_order(named: Mapping[str, Details], listed: list[Details]) -> dict[str, Details]:
    """A signature's tensors in the graph's order, since LiteRT sorts them by name."""
    places = {details["index"]: place for place, details in enumerate(listed)}
    return dict(sorted(named.items(), key=lambda item: places.get(item[1]["index"], 0)))


class Runner:
    """Runs a signature, or else the first graph. Quantized inputs and outputs are given as float32."""

    def __init__(self, opened: Any, signature: str | None) -> None:
        self._opened, self._signature = opened, signature and opened.get_signature_runner(signature)
        inputs, outputs = opened.get_input_details(), opened.get_output_details()
        if self._signature:
            self.inputs = _in_graph_order(self._signature.get_input_details(), inputs)
            self.outputs = _in_graph_order(self._signature.get_output_details(), outputs)
        else:
            self.inputs, self.outputs = ({d["name"]: d for d in listed} for listed in (inputs, outputs))

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        feeds = {name: fed(feed[name], details) for name, details in self.inputs.items()}
        if self._signature:
            found = self._signature(**feeds)
        else:
            invoke(self._opened, {d["index"]: feeds[name] for name, d in self.inputs.items()})
            found = {name: self._opened.get_tensor(d["index"]) for name, d in self.outputs.items()}
        self._opened.reset_all_variables()  # or a fused LSTM would carry its state to the next batch
        return {name: _read(found[name], details) for name, details in self.outputs.items()}

    def ready(self, feed: Mapping[str, Any]) -> Callable[[], object]:
        return functools.partial(self.run, feed)


def opened(path: str, threads: int, signature: str | None) -> Runner:
    return Runner(interpreter(Path(path).read_bytes(), threads), signature)


def least_seconds(models: Sequence[tuple[bytes, Sequence[Any]]], threads: int) -> list[float]:
    """The least seconds of each model, whose first graph takes those arrays in order."""
    found = []
    for content, arrays in models:
        model = interpreter(content, threads)
        invoke(model, {d["index"]: fed(array, d) for d, array in zip(model.get_input_details(), arrays)})
        found.append(min(timeit.repeat(model.invoke, number=1, repeat=TIMED_RUNS)))
    return found


def signature_seconds(content: bytes, threads: int, signature: str, feed: Mapping[str, Any]) -> float:
    return min(
        timeit.repeat(
            Runner(interpreter(content, threads), signature).ready(feed), number=1, repeat=TIMED_RUNS
        )
    )
