"""Opens inference sessions on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort

from lpcore import InputError, Runtime
from lpcore_ort import NAME, driver

PROVIDERS = (driver.CPU,)


class CountingSession(ort.InferenceSession):  # type: ignore[misc]
    """An ordinary session that counts its runs."""

    calls = 0

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("run"):
            self.calls += 1
        return super().__getattribute__(name)


def device_facts(runtime: Runtime) -> Mapping[str, Any]:
    """What `probing.probe` found on the device. Empty without one."""
    return runtime.device.runtimes.get(NAME, {}) if runtime.device else {}


def sums_exactly(runtime: Runtime) -> bool:
    """Whether the target is another machine whose integer kernels do not saturate, as Arm's do not."""
    return runtime.target == "arm64" or (
        runtime.target == "host" and not device_facts(runtime).get("saturates", True)
    )


def session_config(runtime: Runtime) -> dict[str, Any]:
    """The driver's config, for where the model is timed."""
    # An idle session's spinning threads would slow down the one whose turn it is.
    entries = {} if runtime.alone else {"session.force_spinning_stop": "1"}
    return {"threads": runtime.threads, "entries": entries, "providers": PROVIDERS}


def session_options(runtime: Runtime, config: Mapping[str, Any] | None = None) -> Any:
    """A session's options for this machine.

    Where its integer kernels saturate and the target's do not, slower ones take their place.
    """
    options = driver.options_of(config or session_config(runtime))
    if sums_exactly(runtime):
        from lpcore_ort.probing import saturates

        if saturates():
            options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def open_session(
    source: Path | bytes, options: Any, providers: Sequence[Any] = PROVIDERS, **arguments: Any
) -> Any:
    try:
        return driver.open_session(source, options, providers, CountingSession, **arguments)
    except driver.Unavailable as error:
        raise InputError(str(error)) from None
