"""Reads and writes ONNX files of any size."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from lpcore_ort import protos
from lpcore_ort.graphs import name_nodes
from lpcore_ort.session import open_session

MODEL = "model.onnx"
LARGEST_FILE = 2**31 - 2**26  # a protobuf message holds 2 GB, of which the graph needs some
SMALLEST_EXTERNAL = 4096  # shape inference cannot read external tensors, so small ones stay inside


def read(source: Path | onnx.ModelProto) -> ir.Model:
    """Weights stay where they are until they are used. The source is never written to."""
    model = _parse(source)
    if isinstance(source, Path) and source.is_symlink():
        _follow_links(model, source.resolve().parent)
    return model


def _parse(source: Path | onnx.ModelProto) -> ir.Model:
    is_file = isinstance(source, Path)
    proto = (
        onnx.load(source, format="protobuf", load_external_data=False) if isinstance(source, Path) else source
    )
    folder = str(source.parent) if isinstance(source, Path) else ""
    if not protos.is_plain(proto):
        protos.make_plain(proto := proto if is_file else copy.deepcopy(proto), folder)
    model = ir.serde.deserialize_model(proto)
    ir.external_data.set_base_dir(model.graph, folder)
    return model


def _follow_links(model: ir.Model, folder: Path) -> None:
    """Lets links to external data lead into the folder of the model's own file, as the Hugging Face cache's do.

    That is ONNX Runtime's rule too. onnx_ir refuses any link that leads elsewhere.
    """

    def followed(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not isinstance(tensor, ir.ExternalTensor) or not (
            real := Path(tensor.path).resolve()
        ).is_relative_to(folder):
            return tensor
        place = real.relative_to(folder), tensor.offset, tensor.length
        return ir.ExternalTensor(*place, tensor.dtype, shape=tensor.shape, name=tensor.name, base_dir=folder)

    for value in (value for graph in model.graphs() for value in graph.initializers.values()):
        value.const_value = None if value.const_value is None else followed(value.const_value)
    for node in model.graph.all_nodes():
        for name, held in list(node.attributes.items()):
            if not held.is_ref() and held.type == ir.AttributeType.TENSOR:
                node.attributes[name] = ir.AttrTensor(name, followed(held.as_tensor()))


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
    return [path, *sorted(external_files(path))]


def write(model: ir.Model, folder: Path) -> Path:
    """One file where the weights fit, or else two. The folder stands alone and can be moved."""
    tensors, path = _tensors(model), folder / MODEL
    held = [tensor for tensor in tensors if tensor.dtype != ir.DataType.STRING]
    if sum(tensor.nbytes for tensor in held) > LARGEST_FILE:
        write_apart(model, path)
    else:
        ir.external_data.load_to_model(model)
        ir.save(model, path)
    if protos.has_notes(model.metadata_props):
        protos.restore(proto := onnx.load(path, load_external_data=False))
        path.write_bytes(proto.SerializeToString())
    return path


def write_apart(model: ir.Model, path: Path) -> Path:
    """The weights go in a side file, from which they can be mapped and need not be parsed."""
    ir.save(
        model,
        path,
        external_data=f"{path.name}.data",
        size_threshold_bytes=SMALLEST_EXTERNAL,
        convert_attributes=True,
    )
    return path


def open_beside(model: ir.Model, work: Path, options: Any) -> Any:
    """A session on a variant of a model whose weights lie in `work`, without copying those."""
    held = (
        tensor for tensor in _tensors(model) if not isinstance(tensor, ir.ExternalTensor | ir.StringTensor)
    )
    path = work / "variant.onnx"
    if sum(tensor.nbytes for tensor in held) > LARGEST_FILE:
        return open_session(write_apart(model, path), options)
    ir.save(model, path)
    return open_session(path, options)


def open_in_memory(source: Path | ir.Model | onnx.ModelProto, options: Any) -> Any:
    """A session on a model that has no file, or whose file the runtime refuses for its nodes' names."""
    model = source if isinstance(source, ir.Model) else read(source)
    name_nodes(model)
    with tempfile.TemporaryDirectory(prefix="lpcore-", ignore_cleanup_errors=True) as folder:
        return open_session(write(model, Path(folder)), options)
