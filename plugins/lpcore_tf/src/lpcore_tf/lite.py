""".tflite files as lpcore's models. They run under LiteRT, without TensorFlow."""

import functools
import importlib.metadata
import re
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from lpcore import Array, Arrays, InputError, Runtime, TensorSpec, require_inputs
from lpcore.numerics import Grid
from lpcore_tf import specs
from lpcore_tf.session import import_tensorflow, quiet

Details = Mapping[str, Any]


class CountingInterpreter(Interpreter):  # type: ignore[misc]
    """What an `eval_fn` receives."""

    calls = 0

    def invoke(self) -> None:
        self.calls += 1
        super().invoke()

    def get_signature_runner(self, signature_key: str | None = None) -> Any:
        self.calls += 1
        return super().get_signature_runner(signature_key)


def interpreter(content: bytes, threads: int, kind: Any = Interpreter) -> Any:
    with quiet():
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


def invoke(opened: Any, feeds: Mapping[int, Array]) -> None:
    """Runs the first graph on arrays, given by tensor index."""
    for index, array in feeds.items():
        opened.resize_tensor_input(index, array.shape)
    opened.allocate_tensors()  # which does nothing unless a shape has changed
    for index, array in feeds.items():
        opened.set_tensor(index, array)
    opened.invoke()


def _grid(details: Details) -> Grid | None:
    scale, zero_point = details["quantization"]
    if not scale or np.dtype(details["dtype"]).kind not in "iu":
        return None
    limits = np.iinfo(details["dtype"])
    return Grid(np.array(scale, np.float32), np.array(zero_point, np.float32), limits.min, limits.max)


def _spec(name: str, details: Details) -> TensorSpec:
    return specs.spec(name, np.float32 if _grid(details) else details["dtype"], details["shape_signature"])


def _in_graph_order(named: Mapping[str, Details], listed: list[Details]) -> dict[str, Details]:
    """LiteRT sorts a signature's names."""
    places = {details["index"]: place for place, details in enumerate(listed)}
    return dict(sorted(named.items(), key=lambda item: places.get(item[1]["index"], 0)))


class LiteModel:
    """Quantized inputs and outputs appear as float32, so that any file can be scored on the same data."""

    keras = None

    def __init__(self, path: Path, runtime: Runtime, signature: str | None = None) -> None:
        if not path.is_file():
            raise InputError(f"The model {path} {'is not a file' if path.exists() else 'does not exist'}.")
        self.files, self.content, self._threads = [path], path.read_bytes(), runtime.threads
        try:
            opened = self._interpreter = interpreter(self.content, runtime.threads)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} cannot be loaded: {_cause(error, self.content)}") from error
        keys = opened.get_signature_list()
        self.signature = specs.chosen_signature(keys, signature) if keys else None
        inputs, outputs = opened.get_input_details(), opened.get_output_details()
        self._runner = self.signature and opened.get_signature_runner(self.signature)
        if self._runner:
            self._inputs = _in_graph_order(self._runner.get_input_details(), inputs)
            self._outputs = _in_graph_order(self._runner.get_output_details(), outputs)
        else:
            self._inputs, self._outputs = ({d["name"]: d for d in listed} for listed in (inputs, outputs))
        self.inputs = [_spec(*item) for item in self._inputs.items()]
        self.outputs = [_spec(*item) for item in self._outputs.items()]
        self._input_grids, self._output_grids = (
            {name: grid for name, details in side.items() if (grid := _grid(details))}
            for side in (self._inputs, self._outputs)
        )

    @functools.cached_property
    def native(self) -> Any:
        """An interpreter of its own, so that whoever gets it may resize it."""
        return interpreter(self.content, self._threads, CountingInterpreter)

    @property
    def calls(self) -> int:
        return int(self.native.calls)

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        feeds = {name: inputs[name] for name in self._inputs}
        for name, grid in self._input_grids.items():
            feeds[name] = np.asarray(
                grid.quantize(feeds[name].astype(np.float32, copy=False)), self._inputs[name]["dtype"]
            )
        if self._runner:
            found = self._runner(**feeds)
        else:
            invoke(self._interpreter, {d["index"]: feeds[name] for name, d in self._inputs.items()})
            found = {name: self._interpreter.get_tensor(d["index"]) for name, d in self._outputs.items()}
        self._interpreter.reset_all_variables()  # or a fused LSTM would carry its state to the next batch
        for name, grid in self._output_grids.items():
            found[name] = grid.dequantize(found[name].astype(np.float32))
        return {name: specs.plain(found[name]) for name in self._outputs}

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / "model.tflite").write_bytes(self.content)
        return path

    def routes(self, to: str | None) -> Mapping[str, Callable[[Path, Arrays], Path]]:
        return {"tf2onnx": self._to_onnx} if to else {}

    def _to_onnx(self, stem: Path, example: Arrays) -> Path:
        import_tensorflow(self._threads)
        from lpcore_tf.export import onnx

        return onnx.from_tflite(self.content, self.signature, stem)

    def integer_operators(self) -> int:
        from lpcore_tf import flatbuffer
        from lpcore_tf.quantize.kernels import is_integer

        return sum(is_integer(node) for graph in flatbuffer.read(self.content).graphs for node in graph.nodes)


def _cause(error: Exception, content: bytes) -> str:
    message = " ".join(str(error).split())
    if not content:
        return "it is empty."
    if content[4:8] != b"TFL3":
        return (
            f"it is not a .tflite file, which has TFL3 in its first 8 bytes. It starts with {content[:24]!r}."
        )
    if found := re.search(r"unresolved custom op: (\S+?)\.?(?: |$)", message):
        return f"LiteRT lacks its custom operator {found[1]}."
    if "Select TensorFlow op" in message:
        return "it has operators of TensorFlow's, which need the Flex delegate. Give the model that it was made of."
    if found := re.search(r"builtin opcode '(\w+)' version '(\d+)'", message):
        version = importlib.metadata.version("ai-edge-litert")
        return f"LiteRT {version} lacks version {found[2]} of its operator {found[1]}."
    if _is_cut_short(content):
        return f"it refers to data beyond its end, at {len(content):,} bytes. Convert or download it again."
    return message


def _is_cut_short(content: bytes) -> bool:
    from lpcore_tf import flatbuffer

    try:
        flatbuffer.read(content)
    except Exception as error:  # a damaged file raises every kind
        return isinstance(error, struct.error) or "buffer is smaller" in str(error)
    return False
