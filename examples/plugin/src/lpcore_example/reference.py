"""A second backend for .onnx files, on the evaluator that comes with the package onnx."""

from pathlib import Path

import onnx
from onnx.reference import ReferenceEvaluator

from lpcore import Arrays, InputError, Model, Runtime, Space, SpaceRequest, TensorSpec, require_inputs


def _spec(value: onnx.ValueInfoProto) -> TensorSpec:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value or axis.dim_param or None for axis in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return TensorSpec(value.name, dtype, shape if tensor.HasField("shape") else None)


class ReferenceModel:
    def __init__(self, path: Path) -> None:
        try:
            self._proto = onnx.load(path)
            onnx.checker.check_model(self._proto)
            self.native = ReferenceEvaluator(self._proto)
        except Exception as error:  # protobuf, the checker and the evaluator each have their own
            raise InputError(f"{path} cannot be run by the reference evaluator: {error}") from error
        weights = {tensor.name for tensor in self._proto.graph.initializer}
        self.inputs = [_spec(value) for value in self._proto.graph.input if value.name not in weights]
        self.outputs = [_spec(value) for value in self._proto.graph.output]
        self.files = [path]

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        found = self.native.run(None, dict(inputs))
        return {spec.name: array for spec, array in zip(self.outputs, found, strict=True)}

    def save(self, folder: Path) -> Path:
        onnx.save(self._proto, path := folder / "model.onnx")
        return path


class Adaptor:
    def load(self, source: Path, runtime: Runtime) -> Model:
        return ReferenceModel(source)

    def open_space(self, model: Model, request: SpaceRequest) -> Space:
        raise InputError("This backend opens no space itself.")
