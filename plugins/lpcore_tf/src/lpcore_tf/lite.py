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

from lpcore import Arrays, Call, InputError, Opening, Runtime, Shipment, TensorSpec, require_inputs
from lpcore_tf import driver, specs
from lpcore_tf.session import import_tensorflow, quiet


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
        return driver.interpreter(content, threads, kind)


def probe(call: Call) -> dict[str, str]:
    return dict(call(driver.facts))


def _spec(name: str, details: Mapping[str, Any]) -> TensorSpec:
    kind = np.float32 if driver.is_quantized(details) else details["dtype"]
    return specs.spec(name, kind, details["shape_signature"])


class LiteModel:
    """A .tflite file under LiteRT.

    Quantized inputs and outputs appear as float32, so that any file can be scored on the same data.
    """

    keras = None

    def __init__(self, path: Path, runtime: Runtime, signature: str | None = None) -> None:
        if not path.is_file():
            raise InputError(f"The model {path} {'is not a file' if path.exists() else 'does not exist'}.")
        self.files, self.content, self._threads = [path], path.read_bytes(), runtime.threads
        try:
            opened = interpreter(self.content, runtime.threads)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} cannot be loaded: {_cause(error, self.content)}") from error
        keys = opened.get_signature_list()
        self.signature = specs.chosen_signature(keys, signature) if keys else None
        self._runner = driver.Runner(opened, self.signature)
        self.inputs = [_spec(*item) for item in self._runner.inputs.items()]
        self.outputs = [_spec(*item) for item in self._runner.outputs.items()]

    @functools.cached_property
    def native(self) -> Any:
        """An interpreter of its own, so that whoever gets it may resize it."""
        return interpreter(self.content, self._threads, CountingInterpreter)

    @property
    def calls(self) -> int:
        return int(self.native.calls)

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        return self._runner.run(inputs)

    def opening(self, runtime: Runtime, work: Path) -> Opening:
        return Opening("lpcore_tf.driver:opened", (Shipment(self.files), runtime.threads, self.signature))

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
