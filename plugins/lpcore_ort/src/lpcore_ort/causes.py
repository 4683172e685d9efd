"""Says why ONNX Runtime refused a model: from what the file shows, or else in the runtime's own words."""

import re
from pathlib import Path

import onnx
import onnxruntime as ort

from lpcore_ort import storage

OLDEST_OPSET = 7  # that the runtime has kernels for
NOT_A_MODEL = ("INVALID_PROTOBUF", "does not have a graph", "No graph was found")
# The runtime's place in its own source: a file, a line and a C++ signature.
PLACE = re.compile(r"\S+\.(?:cc|h):\d+ [^(]*\(.*?\)(?: const)? (?=[A-Z])")


def why_unloadable(source: Path | onnx.ModelProto, message: str) -> str:
    if any(sign in message for sign in NOT_A_MODEL):
        return "it is cut short, or is not an ONNX file. Export or download it again."
    detail = PLACE.sub("", message.split(" : ", 3)[-1]).strip()
    try:
        model = storage.skeleton(source)[0] if isinstance(source, Path) else source
        cause = _version(model, message) or (_external_data(source) if isinstance(source, Path) else None)
    except Exception:  # a file that only the runtime can say anything about
        return detail
    return cause or detail


def _version(model: onnx.ModelProto, message: str) -> str | None:
    runtime = f"ONNX Runtime {ort.__version__}"
    opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
    if newest := re.search(r"max supported IR version: (\d+)", message):
        return (
            f"it is too new: it has IR version {model.ir_version}, and {runtime} reads up to {newest[1]}. "
            "Upgrade ONNX Runtime, or save it with an older IR version."
        )
    if newest := re.search(r"support for domain (\S*) is till opset (\d+)", message):
        domain = newest[1] or "ai.onnx"
        return (
            f"it is too new: it has opset {opsets[domain]} of {domain}, and {runtime} runs up to {newest[2]}. "
            "Upgrade ONNX Runtime, or export it for an older opset."
        )
    opset = opsets.get("ai.onnx", OLDEST_OPSET)
    lacks = re.search(r"(?:an implementation|No Op registered) for (\w+)", message)
    if lacks and opset < OLDEST_OPSET:
        return (
            f"it is too old: it has opset {opset}, and {runtime} runs {lacks[1]} in no opset below {OLDEST_OPSET}. "
            "Export it for a newer opset, or raise that with onnx.version_converter."
        )
    return None


def _external_data(path: Path) -> str | None:
    for file, size in storage.external_files(path).items():
        if not any(
            file.resolve().is_relative_to(folder) for folder in (path.parent.resolve(), path.resolve().parent)
        ):
            return (
                f"its external data {file} leads out of the model's folder, to {file.resolve()}. "
                "Copy it beside the model."
            )
        if not file.is_file():
            return f"its external data {file} is missing."
        if file.stat().st_size < size:
            return f"its external data {file} is cut short: it has {file.stat().st_size:,} bytes, and needs {size:,}."
    return None
