"""Checks an uploaded model, and copies it to where nothing lies beside it but what it may have."""

import importlib.util
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_server import installed
from lpcore_server.guards import keras, names

SUFFIXES = (".onnx", ".tflite", ".keras")
EXTERNAL_KEYS = ("location", "offset", "length", "checksum")


def refuse_other_kind(name: str) -> InputError:
    return InputError(
        f"{name!r:.200} cannot be a model here: only .onnx, .tflite and .keras files may be uploaded, since "
        "loading other kinds can run code. Put it in the server's --library."
    )


def stage(model: Path, folder: Path, mark: str, limit: int) -> Path:
    """Backends heed files that share a model's name, such as NAME.runtime.json and NAME.onnx.meta.

    So the copy's name holds `mark`, which was drawn after the upload: only its companions can share it.
    """
    suffix = model.suffix.lower()
    if suffix not in SUFFIXES or not model.is_file():
        raise refuse_other_kind(model.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    copy = folder / f"{model.name.split('.')[0][:40]}-{mark}{suffix}"
    if suffix == ".keras":
        keras.repack(model, copy, limit)
    else:
        shutil.copyfile(model, copy)
    for location in _external_files(model) if suffix == ".onnx" else ():
        if not (source := names.below(model.parent, location)).is_file():
            raise InputError(
                f"{model.name} keeps weights in {location!r:.200}, which is not beside it. "
                "Upload the model and its data files together, in one zip file."
            )
        target = folder.joinpath(*names.parts(location))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    copy_companions(model, copy)
    return copy


def copy_companions(model: Path, other: Path) -> None:
    """Puts a model's tokenizer, labels and the like beside another. Those named after the one are renamed."""
    for name, source in installed.companions(model).items():
        target = other.parent.joinpath(
            *names.parts(re.sub(r"^model(?=[._-][^/]*$)", lambda _: other.stem, name))
        )
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


def _messages(message: Any) -> Iterator[Any]:
    """By the schema, so that subgraphs, attributes, functions, sparse tensors and what comes next are all seen."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None:
            value = getattr(message, field.name)
            is_single = hasattr(value, "DESCRIPTOR")
            for child in [value][: message.HasField(field.name)] if is_single else value:
                yield from _messages(child)


def _external_files(path: Path) -> set[str]:
    if importlib.util.find_spec("onnx") is None:
        raise InputError("No backend for ONNX models is installed. Install lpcore_ort.")
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path.name} is cut short, or is not an ONNX file. Export it again.") from error
    locations = set()
    for message in _messages(model):
        if isinstance(message, onnx.NodeProto) and message.op_type == "EPContext":
            raise InputError(
                f"{path.name} holds compiled code (EPContext). Upload the model that it came from."
            )
        for entry in message.external_data if isinstance(message, onnx.TensorProto) else ():
            # The runtime takes a location with a star for an address in memory.
            if entry.key not in EXTERNAL_KEYS or not isinstance(entry.value, str) or "*" in entry.value:
                raise InputError(
                    f"{path.name} has external data of an unusual {entry.key!r:.40}. Save it again."
                )
            if entry.key == "location":
                locations.add(entry.value)
    try:
        for location in locations:
            names.parts(location)
    except InputError as error:
        raise InputError(f"The external data of {path.name} is refused: {error}") from error
    return locations
