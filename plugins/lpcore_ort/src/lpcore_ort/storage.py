"""Reads and writes ONNX files of any size."""

import copy
import functools
import mmap
import struct
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from attrs import frozen

from lpcore_ort import protos, wire
from lpcore_ort.graphs import name_nodes
from lpcore_ort.session import open_session
from lpcore_ort.tensors import ExternalTensor, array_in, is_plain, lazy

MODEL = "model.onnx"
LARGEST_FILE = 2**31 - 2**26  # a protobuf message holds 2 GB, of which the graph needs some
SMALLEST_EXTERNAL = 4096  # shape inference cannot read external tensors, so small ones stay inside
SMALLEST_STREAMED = 2**16
# What stands in for raw data while protobuf has the model.
MARK, PLACE = uuid.uuid4().bytes, struct.Struct("qq")


def read(source: Path | onnx.ModelProto) -> ir.Model:
    """Reads a model, whose weights stay where they are until they are used. The source is never written to."""
    model = _parse(source)
    if isinstance(source, Path):
        # Links may lead into the folder of the model's own file, as the Hugging Face cache's do. That is ONNX
        # Runtime's rule too. onnx_ir refuses any link that leads elsewhere.
        folder = source.resolve().parent if source.is_symlink() else None
        _replace_external(model, functools.partial(_on_demand, folder))
    return model


def skeleton(path: Path) -> tuple[onnx.ModelProto, dict[str, int]]:
    """The model without its large weights, and where in the file each of those starts."""

    def marked(start: int, end: int) -> bytes | None:
        return MARK + PLACE.pack(start, end) if end - start >= SMALLEST_STREAMED else None

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        proto, offsets = onnx.load_model_from_string(b"".join(wire.spliced(content, marked))), {}
        for tensor in (tensor for tensor in proto.graph.initializer if tensor.raw_data.startswith(MARK)):
            start, end = PLACE.unpack(tensor.raw_data.removeprefix(MARK))
            if is_plain(ir.DataType(tensor.data_type)):
                offsets[tensor.name] = start
            else:
                tensor.raw_data = content[start:end]
    return proto, offsets


def _parse(source: Path | onnx.ModelProto) -> ir.Model:
    is_file = isinstance(source, Path)
    proto, offsets = skeleton(source) if isinstance(source, Path) else (source, {})
    folder = str(source.parent) if isinstance(source, Path) else ""
    if not protos.is_plain(proto):
        protos.make_plain(proto := proto if is_file else copy.deepcopy(proto), folder)
    model = ir.serde.deserialize_model(proto)
    ir.external_data.set_base_dir(model.graph, folder)
    for name, offset in offsets.items():
        tensor: Any = (value := model.graph.initializers[name]).const_value
        stored = functools.partial(array_in, str(source), offset, tensor.dtype, tensor.shape)
        value.const_value = lazy(stored, tensor.dtype, tensor)
    return model


def _on_demand(linked: Path | None, tensor: ir.ExternalTensor) -> ExternalTensor:
    if linked and (real := Path(tensor.path).resolve()).is_relative_to(linked):
        return ExternalTensor.like(tensor, real.relative_to(linked), linked)
    return ExternalTensor.like(tensor, tensor.location, tensor.base_dir)


def _replace_external(model: ir.Model, replace: Callable[[ir.ExternalTensor], ir.TensorProtocol]) -> None:
    for value in (value for graph in model.graphs() for value in graph.initializers.values()):
        if isinstance(value.const_value, ir.ExternalTensor):
            value.const_value = replace(value.const_value)
    for node in model.graph.all_nodes():
        for name, held in list(node.attributes.items()):
            if not held.is_ref() and isinstance(held.value, ir.ExternalTensor):
                node.attributes[name] = ir.AttrTensor(name, replace(held.value))


def _tensors(model: ir.Model) -> list[ir.TensorProtocol]:
    stored = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    attributes = [a for node in model.graph.all_nodes() for a in node.attributes.values() if not a.is_ref()]
    constants = [a.as_tensor() for a in attributes if a.type == ir.AttributeType.TENSOR]
    return [tensor for tensor in (*stored, *constants) if tensor is not None]


def external_files(path: Path) -> dict[Path, int]:
    """The files of a model's external data, as it names them, with the least size that each must have."""
    sizes: dict[Path, int] = {}
    for tensor in _tensors(_parse(path)):
        if isinstance(tensor, ir.ExternalTensor):
            file = Path(tensor.path)
            sizes[file] = max(sizes.get(file, 0), (tensor.offset or 0) + tensor.nbytes)
    return sizes


def files_of(path: Path) -> list[Path]:
    return [path, *sorted(external_files(path) if _may_have_external(path) else ())]


def _may_have_external(path: Path) -> bool:
    """Whether the file may have external data, by a quick look that spares most models being deserialized."""
    return b"location" in skeleton(path)[0].SerializeToString()


@frozen
class _RawData:
    tensor: ir.TensorProtocol

    def __len__(self) -> int:
        return self.tensor.nbytes


def save(model: ir.Model, path: Path, *, embeds: bool = False) -> Path:
    """Writes what `ir.save` would, with one weight in memory at a time. If it `embeds`, external ones come inside."""
    kept = {
        value: value.const_value
        for value in model.graph.initializers.values()
        if value.const_value is not None
    }
    left = (ir.serde.TensorProtoTensor, ir.StringTensor, *([] if embeds else [ir.ExternalTensor]))
    large = [(v, t) for v, t in kept.items() if not isinstance(t, left) and t.nbytes >= SMALLEST_STREAMED]
    for number, (value, tensor) in enumerate(large):
        mark = np.frombuffer(MARK + PLACE.pack(number, 0), np.uint8)
        notes: Any = {
            "name": tensor.name,
            "doc_string": tensor.doc_string,
            "metadata_props": tensor.metadata_props,
        }
        value.const_value = ir.LazyTensor(
            functools.partial(ir.Tensor, mark), tensor.dtype, ir.Shape(tensor.shape.numpy()), **notes
        )
    if embeds:
        ir.external_data.load_to_model(model)
    content = ir.serde.serialize_model(model).SerializeToString()
    for value, tensor in large:
        value.const_value = tensor

    def unmarked(start: int, _: int) -> _RawData | None:
        if not content.startswith(MARK, start):
            return None
        return _RawData(large[PLACE.unpack_from(content, start + len(MARK))[0]][1])

    partial = path.with_name(f"partial-{path.name}")  # since the weights may come from `path` itself
    with partial.open("wb") as file:
        for piece in wire.spliced(content, unmarked):
            if isinstance(piece, _RawData):
                piece.tensor.tofile(file)  # type: ignore[attr-defined]
            else:
                file.write(piece)
    return partial.replace(path)


def write(model: ir.Model, folder: Path) -> Path:
    """Writes one file where the weights fit, or else two. The folder stands alone and can be moved."""
    tensors, path = _tensors(model), folder / MODEL
    held = [tensor for tensor in tensors if tensor.dtype != ir.DataType.STRING]
    if sum(tensor.nbytes for tensor in held) > LARGEST_FILE:
        write_apart(model, path)
    else:
        save(model, path, embeds=True)
    if protos.has_notes(model.metadata_props):
        protos.restore(proto := onnx.load(path, load_external_data=False))
        path.write_bytes(proto.SerializeToString())
    return path


def write_apart(model: ir.Model, path: Path) -> Path:
    """Writes a model with its weights in a side file, from which they can be mapped and need not be parsed."""
    ir.save(
        model,
        path,
        external_data=f"{path.name}.data",
        size_threshold_bytes=SMALLEST_EXTERNAL,
        convert_attributes=True,
    )
    return path


def write_beside(model: ir.Model, path: Path) -> Path:
    """Writes a variant of a model whose weights lie in the same folder, without copying those."""
    held = (
        tensor for tensor in _tensors(model) if not isinstance(tensor, ir.ExternalTensor | ir.StringTensor)
    )
    return (
        write_apart(model, path)
        if sum(tensor.nbytes for tensor in held) > LARGEST_FILE
        else save(model, path)
    )


def open_beside(model: ir.Model, work: Path, options: Any) -> Any:
    return open_session(write_beside(model, work / "variant.onnx"), options)


def open_in_memory(source: Path | ir.Model | onnx.ModelProto, options: Any) -> Any:
    """A session on a model that has no file, or whose file the runtime refuses for its nodes' names."""
    model = source if isinstance(source, ir.Model) else read(source)
    name_nodes(model)
    with tempfile.TemporaryDirectory(prefix="lpcore-", ignore_cleanup_errors=True) as folder:
        return open_session(write(model, Path(folder)), options)


def open_mapped(path: Path, options: Any) -> Any:
    """A session on a model of one file, whose weights the runtime maps one by one as if they were external.

    Parsing the file itself would take twice its size in memory, and twice the time.
    """
    (proto, offsets), real = skeleton(path), path.resolve()
    for tensor in (tensor for tensor in proto.graph.initializer if tensor.name in offsets):
        start, end = PLACE.unpack(tensor.raw_data.removeprefix(MARK))
        onnx.external_data_helper.set_external_data(tensor, real.name, start, end - start)
        tensor.ClearField("raw_data")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(real.parent))
    return open_session(proto.SerializeToString(), options)
