"""Opens inference sessions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort

from lpcore import InputError, Runtime

PROVIDERS = ("CPUExecutionProvider",)


class CountingSession(ort.InferenceSession):  # type: ignore[misc]
    """An ordinary session that counts its runs."""

    calls = 0

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("run"):
            self.calls += 1
        return super().__getattribute__(name)


def session_options(runtime: Runtime) -> Any:
    options = ort.SessionOptions()
    # An explicit count also keeps the runtime from pinning threads to cores that a container does not own.
    options.intra_op_num_threads = runtime.threads
    options.log_severity_level = 4  # errors are raised, and need not be printed as well
    if not runtime.alone:  # an idle session's spinning threads would slow down the one whose turn it is
        options.add_session_config_entry("session.force_spinning_stop", "1")
    if runtime.target == "arm64":
        # Arm's kernels do not saturate. This makes an x86 host compute what they would.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def open_session(
    source: Path | bytes, options: Any, providers: Sequence[Any] = PROVIDERS, **arguments: Any
) -> Any:
    """A session that never falls back to the CPU, under which a provider's timings would not be its own.

    A provider that is a plugin must be in `options` already.
    """
    content = str(source) if isinstance(source, Path) else source
    first = providers[0] if isinstance(providers[0], str) else providers[0][0]
    is_plugin = options.has_providers()
    if not is_plugin and first not in ort.get_available_providers():
        raise InputError(f"this build of ONNX Runtime has no {first}. Install one that has it")
    listed = None if is_plugin else list(providers)  # a list would take the plugin's place
    session = CountingSession(content, options, listed, enable_fallback=0, **arguments)
    if first not in session.get_providers():
        raise InputError(f"{first} did not start. Check its device, driver and libraries")
    return session
