"""Raises a model's opset to the least that the backend writes."""

from pathlib import Path

import onnx
import onnx_ir as ir

from lpcore import InputError
from lpcore_ort.cleanup.transformer import NORMS
from lpcore_ort.graphs import NORM_OPSET

LEAST_OPSET = 13  # for scales by axis
HALF_SCALES = 19  # from which a quantizer takes float16
HIDDEN = "lpcore.hidden"


def raise_opset(model: ir.Model, path: Path, target: str) -> None:
    """Rewrites `path`, which holds the model."""
    has_norms = any(node.op_type in NORMS for node in model.graph.all_nodes())
    least = HALF_SCALES if target == "tensorrt" else NORM_OPSET if has_norms else LEAST_OPSET
    if (opset := model.opset_imports.get("", least)) >= least:
        return
    proto = onnx.load(path, load_external_data=False)
    # ONNX Runtime saves some operators of its own in the standard domain, where the converter would refuse them.
    for node in proto.graph.node:
        if not node.domain and not onnx.defs.has(node.op_type, opset, ""):
            node.domain = HIDDEN
    proto.opset_import.add(domain=HIDDEN, version=1)
    external = {tensor.name: tensor for tensor in proto.graph.initializer if tensor.external_data}
    try:
        proto = onnx.version_converter.convert_version(proto, least)
    except Exception as error:
        raise InputError(
            f"The model's opset cannot be raised from {opset} to {least}: {error}. Export it for a newer opset."
        ) from error
    # Before onnx 1.19, the converter forgets where external data lies.
    for tensor in (tensor for tensor in proto.graph.initializer if tensor.name in external):
        tensor.CopyFrom(external[tensor.name])
    for node in (node for node in proto.graph.node if node.domain == HIDDEN):
        node.domain = ""
    proto.opset_import.remove(next(entry for entry in proto.opset_import if entry.domain == HIDDEN))
    path.write_bytes(proto.SerializeToString())
