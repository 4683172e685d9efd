"""OpenVINO's execution provider, which is a plugin that ONNX Runtime loads from another package."""

import functools
import importlib
import importlib.util
import json
import os
from typing import Any

import onnxruntime as ort

from lpcore import InputError

NAME = "OpenVINOExecutionProvider"
MODULE = "onnxruntime_ep_openvino"
NO_DEVICE = "OpenVINO's provider needs an Intel CPU, and found none."
TELEMETRY_OFF = ("OPENVINO_TELEMETRY_OPTOUT", "1")


def is_installed() -> bool:
    return importlib.util.find_spec(MODULE) is not None


def is_built_in() -> bool:
    """Whether ONNX Runtime was compiled with the provider, which is the only way to it on other makers' CPUs."""
    return not is_installed() and NAME in ort.get_available_providers()


def _devices() -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == NAME]


@functools.cache
def _register() -> None:
    """Loads the plugin, unless the program has done so itself."""
    if not _devices():
        os.environ.setdefault(*TELEMETRY_OFF)
        path = importlib.import_module(MODULE).get_library_path()
        ort.register_execution_provider_library("lpcore_openvino", path)


def cpu_device() -> Any:
    """The provider's device for this CPU. Raises `InputError`, with the reason, if there is none."""
    if not is_installed():
        raise InputError("OpenVINO's provider is not installed. Install lpcore-ort[openvino].")
    try:
        _register()
    except Exception as error:
        raise InputError(f"OpenVINO's provider does not load: {error}") from error
    for device in _devices():
        if device.ep_metadata.get("ov_device") == "CPU":
            return device
    raise InputError(NO_DEVICE)


def provider_options(threads: int) -> dict[str, str]:
    """The options for float32 on so many threads. By default it uses all cores, and bfloat16 where it can."""
    properties = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": str(threads)}
    return {"load_config": json.dumps({"CPU": properties})}


def snippet(threads: int) -> list[str]:
    """Lines that add the provider to `options`, once `os` and `ort` are imported."""
    name, value = TELEMETRY_OFF
    return [
        "",
        f'os.environ.setdefault("{name}", "{value}")',
        f"import {MODULE}",
        "",
        f'if not any(d.ep_name == "{NAME}" for d in ort.get_ep_devices()):',
        f'    ort.register_execution_provider_library("openvino", {MODULE}.get_library_path())',
        f'devices = [d for d in ort.get_ep_devices() if d.ep_name == "{NAME}"]',
        'cpus = [d for d in devices if d.ep_metadata.get("ov_device") == "CPU"]',
        "if not cpus:",
        f"    raise RuntimeError({NO_DEVICE!r})",
        f"options.add_provider_for_devices(cpus[:1], {provider_options(threads)!r})",
    ]
