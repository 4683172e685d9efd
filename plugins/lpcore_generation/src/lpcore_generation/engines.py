"""Runs one graph, on either runtime."""

import threading
from pathlib import Path
from typing import Any, Protocol

import onnxruntime as ort

from lpcore import Array, Arrays, InputError, Runtime


class Engine(Protocol):
    native: Any
    has_onnxruntime_kernels: bool
    """Whether fused attention and run-time ranges are of use in it."""

    def __init__(self, path: Path, runtime: Runtime) -> None: ...

    def run(self, feed: Arrays) -> dict[str, Array]: ...


def open_session(source: Path | bytes, runtime: Runtime, *, keeps_memory: bool = True) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = runtime.threads, 4
    options.enable_cpu_mem_arena = keeps_memory
    options.enable_mem_pattern = False  # it would be planned anew for each length of the cache
    if not runtime.alone:  # an idle session's spinning threads would slow down the one whose turn it is
        options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"])


class OnnxRuntime:
    has_onnxruntime_kernels = True

    def __init__(self, path: Path, runtime: Runtime) -> None:
        try:
            self.native = open_session(path, runtime)
        except MemoryError:
            raise
        except Exception as error:  # its errors share no base
            raise InputError(f"{path} cannot be loaded: {error}") from error
        self._outputs = [output.name for output in self.native.get_outputs()]

    def run(self, feed: Arrays) -> dict[str, Array]:
        return dict(zip(self._outputs, self.native.run(self._outputs, feed), strict=True))


class OpenVino:
    has_onnxruntime_kernels = False

    def __init__(self, path: Path, runtime: Runtime) -> None:
        import openvino

        # Left to itself, it would pick the float type by the CPU, and give other answers elsewhere.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        try:
            self.native = openvino.compile_model(
                path, "CPU", settings | {"INFERENCE_NUM_THREADS": runtime.threads}
            )
        except RuntimeError as error:
            cause = [line for line in str(error).splitlines() if line.strip()][-1]
            raise InputError(f"OpenVINO cannot compile {path.name}: {cause.strip()}") from error
        self._outputs = [max(port.get_names(), key=_is_interface) for port in self.native.outputs]
        self._inputs = {name for port in self.native.inputs for name in port.get_names()}
        self._thread = threading.local()

    def run(self, feed: Arrays) -> dict[str, Array]:
        if not hasattr(self._thread, "request"):
            self._thread.request = self.native.create_infer_request()
        taken = {name: array for name, array in feed.items() if name in self._inputs}
        outputs = self._thread.request.infer(taken, share_inputs=True).to_tuple()
        return dict(zip(self._outputs, outputs, strict=True))


def _is_interface(name: str) -> bool:
    return name in ("logits", "last_hidden_state") or name.startswith("present")
