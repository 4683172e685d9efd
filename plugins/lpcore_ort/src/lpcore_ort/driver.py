"""Opens, runs and profiles sessions, here or on a device. It imports only NumPy and the runtime.

A `Config` holds a session's options as plain values: `threads`, `entries` and `providers`, and perhaps
`inter_threads`, `execution` and `optimization`.
"""

from __future__ import annotations

import functools
import json
import mmap
import os
import tempfile
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime as ort

if TYPE_CHECKING:
    Config = Mapping[str, Any]
    Feed = Mapping[str, Any]

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
MEMORIES = {CUDA: "cuda", TENSORRT: "cuda"}  # in which the runtime can bind a provider's inputs
OPENMP_LIBRARIES = (b"libgomp", b"libiomp", b"libomp", b"VCOMP1")


class Unavailable(RuntimeError):
    """A provider is missing, or does not start."""


def options_of(config: Config) -> Any:
    options = ort.SessionOptions()
    # An explicit count also keeps the runtime from pinning threads to cores that a container does not own.
    options.intra_op_num_threads = config["threads"]
    options.inter_op_num_threads = config.get("inter_threads", 0)
    options.execution_mode = getattr(ort.ExecutionMode, config.get("execution", "ORT_SEQUENTIAL"))
    level = config.get("optimization", "ORT_ENABLE_ALL")
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.log_severity_level = 4  # errors are raised, and need not be printed as well
    for key, value in config["entries"].items():
        options.add_session_config_entry(key, value)
    return options


def provider_names(providers: Sequence[Any]) -> list[str]:
    return [provider if isinstance(provider, str) else provider[0] for provider in providers]


def _with_engines(provider: Any, source: Any) -> Any:
    """The provider, with TensorRT told to keep its engines beside the model unless it has a place already."""
    if isinstance(provider, str):
        return provider
    name, own = provider
    if name == TENSORRT and own.get("trt_engine_cache_enable"):
        own = {"trt_engine_cache_path": str(Path(source).parent), **own}
    return name, own


def open_session(
    source: Any, options: Any, providers: Sequence[Any], kind: Any = ort.InferenceSession, **arguments: Any
) -> Any:
    """A session that never falls back to the CPU, under which a provider's timings would not be its own.

    A provider that is a plugin must be in `options` already.
    """
    content = source if isinstance(source, bytes) else os.fspath(source)
    first, is_plugin = provider_names(providers)[0], getattr(options, "has_providers", bool)()
    if not is_plugin and first not in ort.get_available_providers():
        raise Unavailable(f"this build of ONNX Runtime has no {first}. Install one that has it")
    # A list would take the plugin's place.
    listed = None if is_plugin else [_with_engines(provider, content) for provider in providers]
    session = kind(content, options, listed, enable_fallback=0, **arguments)
    session.disable_fallback()
    if first not in session.get_providers():
        raise Unavailable(f"{first} did not start. Check its device, driver and libraries")
    return session


def memory_of(session: Any, feed: Feed) -> str | None:
    """Where the inputs are to be bound, if not in this process's memory. Text cannot be."""
    return (
        MEMORIES.get(session.get_providers()[0])
        if all(a.dtype.kind in "biuf" for a in feed.values())
        else None
    )


def ready(session: Any, outputs: Sequence[str], feed: Feed, memory: str | None) -> Callable[[], object]:
    """The call that is timed. With a `memory`, inputs and outputs lie there, and it ends when the work has."""
    if memory is None:
        return functools.partial(session.run, outputs, feed)
    binding = session.io_binding()
    values = {
        n: ort.OrtValue.ortvalue_from_numpy(np.require(a, requirements="C"), memory) for n, a in feed.items()
    }
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for name in outputs:
        binding.bind_output(name, memory)
    binding.synchronize_inputs()

    def call() -> object:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return binding, values  # which must live as long as the call

    return call


def plain(output: Any) -> Any:
    if isinstance(output, list):  # of maps, whose keys are the same in each
        keys = sorted(output[0]) if output else []
        rows = [[row[key] for key in keys] for row in output]
        return np.array(rows, np.float32).reshape(len(output), len(keys))
    return output.astype(np.str_) if output.dtype.hasobject else output


class Runner:
    def __init__(self, source: Any, config: Config, outputs: Sequence[str] | None = None) -> None:
        self._session = open_session(source, options_of(config), config["providers"])
        self._outputs = outputs or [output.name for output in self._session.get_outputs()]

    def run(self, feed: Feed) -> dict[str, Any]:
        return dict(zip(self._outputs, map(plain, self._session.run(self._outputs, feed))))

    def ready(self, feed: Feed) -> Callable[[], object]:
        return ready(self._session, self._outputs, feed, memory_of(self._session, feed))


def least_seconds(source: Any, config: Config, feed: Feed, runs: int) -> float:
    return min(timeit.repeat(Runner(source, config).ready(feed), number=1, repeat=runs))


def kernel_times(
    source: Any, config: Config, feed: Feed, runs: tuple[int, int], seconds: float, options: Any = None
) -> tuple[list[tuple[str, str, str, float]], int]:
    """Each kernel call's name, operator, provider and seconds, and how often the model ran, within `runs`."""
    with tempfile.TemporaryDirectory(prefix="lpcore-") as folder:
        options = options or options_of(config)
        options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "profile"))
        session, count = open_session(source, options, config["providers"]), 0
        enough = time.monotonic() + seconds
        while count < runs[0] or (count < runs[1] and time.monotonic() < enough):
            session.run(None, feed)
            count += 1
        events = json.loads(Path(session.end_profiling()).read_text("utf-8", "replace"), strict=False)
    kernels = (e for e in events if e.get("cat") == "Node" and e["name"].endswith("_kernel_time"))
    return [
        (e["name"], e["args"].get("op_name"), e["args"].get("provider"), e["dur"] / 1e6) for e in kernels
    ], count


def answers(trials: Mapping[str, tuple[bytes, str]]) -> dict[str, float]:
    """Runs small models without inputs, each on its provider. Returns the first number of each that ran."""
    found = {}
    for name, (model, provider) in trials.items():
        try:
            (output,) = Runner(model, {"threads": 1, "entries": {}, "providers": [provider]}).run({}).values()
        except Exception:
            continue
        found[name] = float(output.flat[0])
    return found


def build() -> dict[str, Any]:
    return {
        "name": "ONNX Runtime",
        "version": ort.__version__,
        "providers": ort.get_available_providers(),
        "openmp": uses_openmp(),
    }


def uses_openmp() -> bool:
    """Whether one of the runtime's libraries is linked to OpenMP. Not TBB, which only names it."""
    folder = Path(ort.__file__).parent / "capi"
    for path in (*folder.glob("*onnxruntime*"), *folder.glob("*dnnl*")):
        if {".so", ".dll", ".dylib", ".pyd"}.intersection(path.suffixes) and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                if any(content.find(name) >= 0 for name in OPENMP_LIBRARIES):
                    return True
    return False
