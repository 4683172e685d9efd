"""ONNX, by either of PyTorch's exporters."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lpcore import Arrays, InputError, TensorSpec
from lpcore_torch import graphs, support
from lpcore_torch.export.routes import Route, torchscript_routes
from lpcore_torch.export.tracing import Entry
from lpcore_torch.session import exporting
from lpcore_torch.signature import Signature, named_tensors
from lpcore_torch.sources import Source

TRACED_OPSET, EXPORTED_OPSET = 17, 18  # the first with layer norms, and the least that torch.export writes


def _axes(spec: TensorSpec) -> dict[int, str]:
    shape = enumerate(spec.shape or ())
    return {axis: label or f"{spec.name}_axis{axis}" for axis, label in shape if not isinstance(label, int)}


def _write(module: Any, signature: Signature, stem: Path, example: Arrays, **options: Any) -> Path:
    inputs, outputs = ([spec.name for spec in specs] for specs in (signature.inputs, signature.outputs))

    def call(model: Any, *tensors: Any) -> tuple[Any, ...]:
        returned = signature.call(model, signature.arguments(dict(zip(inputs, tensors, strict=True))))
        return tuple(tensor for _, tensor in named_tensors(returned))

    path, entry = stem.with_name(f"{stem.name}.onnx"), Entry(module, call)
    tensors = tuple(torch.tensor(example[name]) for name in inputs)
    if options["dynamo"]:
        options |= {"opset_version": EXPORTED_OPSET, "verbose": False, "external_data": False}
        options["dynamic_shapes"] = (tuple(_axes(spec) or None for spec in signature.inputs),)
    else:
        specs = (*signature.inputs, *signature.outputs)
        options |= {"opset_version": TRACED_OPSET, "dynamic_axes": {spec.name: _axes(spec) for spec in specs}}
        # Under this exporter, a TorchScript module can be called only from another.
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            entry = torch.jit.trace(entry, tensors, check_trace=False)
    graphs.passes._jit_set_onnx_log_enabled(False)  # or a failure prints the whole graph
    torch.onnx.export(entry, tensors, str(path), input_names=inputs, output_names=outputs, **options)
    _declare(path, signature)
    return path


def _declare(path: Path, signature: Signature) -> None:
    """Writes the signature's inputs and outputs into the file.

    Exporters drop unused inputs, and lose the shapes of outputs.
    """
    import onnx

    model = onnx.load(path, load_external_data=False)
    for declared, specs in ((model.graph.input, signature.inputs), (model.graph.output, signature.outputs)):
        del declared[:]
        for spec in specs:
            element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype))
            declared.append(onnx.helper.make_tensor_value_info(spec.name, element, spec.shape))
    path.write_bytes(model.SerializeToString())


def _by_export(source: Source, signature: Signature, stem: Path, example: Arrays) -> Path:
    if importlib.util.find_spec("onnxscript") is None:
        raise InputError("this route needs onnxscript. Install lpcore_torch[onnx].")
    with exporting():
        return _write(source.module, signature, stem, example, dynamo=True)


def routes() -> dict[str, Route]:
    if importlib.util.find_spec("onnx") is None:
        raise InputError("Converting needs the onnx package. Install lpcore_torch[onnx].")
    if support.why_no_torchscript():
        return {"torch.export": _by_export}
    return torchscript_routes(functools.partial(_write, dynamo=False)) | {"torch.export": _by_export}
