"""Reads ONNX and IR files, and writes IR files."""

import mmap
import re
from pathlib import Path
from typing import Any

import openvino as ov

from lpcore import InputError
from lpcore_openvino import driver
from lpcore_openvino.graphs import is_unnamed, name_nodes

MODEL = "model.xml"
OUTPUT_SUFFIX = re.compile(r"/sink_port_\d+$")  # which the ONNX reader adds to an output's name


def read(source: Any) -> Any:
    """An `openvino.Model` of a path, of an `onnx.ModelProto` or of such a model, which stays as it is."""
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"The model {source} {'is not a file' if source.exists() else 'does not exist'}.")
    try:
        if isinstance(source, ov.Model):
            return _named(source.clone())
        graph = driver.core().read_model(source if isinstance(source, Path) else source.SerializeToString())
    except RuntimeError as error:
        name = source if isinstance(source, Path) else "The model"
        raise InputError(f"{name} cannot be loaded by OpenVINO: {cause(error)}") from error
    if not (isinstance(source, Path) and source.suffix.lower() == ".xml"):
        name_nodes(graph, {node.friendly_name for node in graph.get_ops() if not is_unnamed(node)})
        for result in graph.get_results():  # an output also has the names of the tensors that it equals
            name = OUTPUT_SUFFIX.sub("", result.friendly_name)
            if name in result.output(0).get_names():
                result.output(0).get_tensor().set_names({name})
    return _named(graph)


def _named(graph: Any) -> Any:
    for side, ports in (("input", graph.inputs), ("output", graph.outputs)):
        for number, port in enumerate(ports):
            if not port.get_names():
                port.get_tensor().set_names({f"{side}_{number}"})
    return graph


def name_of(port: Any) -> str:
    """The name of an input or output. Among several, it is the one that its node has too."""
    own = OUTPUT_SUFFIX.sub("", port.get_node().friendly_name)
    return own if own in port.get_names() else str(port.get_any_name())


def cause(error: Exception) -> str:
    """What OpenVINO's message says, without its places in the source."""
    message = str(error)
    if missing := re.search(r"No conversion rule found for operations: (.+)", message):
        return f"it lacks the operators {missing[1]}."
    if re.search(r"[Ee]mpty weights|Incorrect weights|[Ww]eights file", message):
        return "its weights are missing or cut short. The .bin file of the same name must lie beside it."
    if other := re.search(r"Unsupported value_info type: (.+)", message):
        return f"its {other[1]} is not a tensor, and OpenVINO takes and gives only tensors."
    if linked := re.search(r"Path '(.+)' resolves to '(.+)' which is outside", message):
        return f"its external data {linked[1]} leads out of its folder, to {linked[2]}. Copy it beside the model."
    if unread := re.search(r"externally stored data in file \((.+?), offset", message):
        return f"its external data {unread[1]} is missing or cut short."
    if re.search("Unable to read the model|can't be parsed", message):
        return (
            "it is cut short or malformed, or is neither an ONNX nor an IR file. Export or download it again."
        )
    lines = (line.strip() for line in message.splitlines())
    return " ".join(line for line in lines if line and not line.startswith(("Exception from", "Check '")))[
        :600
    ]


def files_of(path: Path) -> list[Path]:
    """An IR file with its weights, or an ONNX file with those beside it that it names as its external data."""
    if path.suffix.lower() == ".xml":
        return [file for file in (path, path.with_suffix(".bin")) if file.is_file()]
    return [path, *_external_data(path)]


def _external_data(path: Path) -> list[Path]:
    # The entry `location` of a tensor, as protobuf writes it: its key, a tag, a length of one byte, and the name.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = re.findall(rb"\n\x08location\x12([\x01-\x7f].{0,127})", content, re.DOTALL)
    named = {path.parent / entry[1 : 1 + entry[0]].decode(errors="replace") for entry in found}
    return sorted(file for file in named if file.is_file())


def write(graph: Any, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    ov.save_model(graph, folder / MODEL, compress_to_fp16=False)
    return folder / MODEL
