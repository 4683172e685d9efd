"""Models that TensorFlow itself runs, until they are written as a .tflite or ONNX file."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

import lpcore
from lpcore import Arrays, Batch, InputError, Model, TensorSpec, require_inputs
from lpcore_tf import Options, driver, sources, specs
from lpcore_tf.export import tflite
from lpcore_tf.session import quiet
from lpcore_tf.sources.source import Source, Unbound

Routes = Mapping[str, Callable[[Path, Arrays], Path]]


def load(source: Any, options: Options) -> Model:
    with quiet():
        found = sources.load(source, options)
    return OpenModel(found) if isinstance(found, Unbound) else TensorFlowModel(found)


def _spec(name: str, tensor: Any) -> TensorSpec:
    shape = None if tensor.shape.rank is None else tensor.shape.as_list()
    return specs.spec(name, tensor.dtype.as_numpy_dtype, shape)


class TensorFlowModel:
    def __init__(self, source: Source) -> None:
        self.source, self.native, self.files = source, source.native, source.files
        self.keras = source.keras
        """The Keras 3 model, if it is one."""
        self.inputs = [_spec(*item) for item in source.fed.items()]
        self.outputs = [_spec(*item) for item in source.outputs.items()]

    def run(self, inputs: Arrays) -> Arrays:
        require_inputs(self, inputs)
        with tf.device("CPU"):  # a GPU's reduced precision would fail the check of an export
            feeds = [tf.constant(inputs[name], spec.dtype) for name, spec in self.source.fed.items()]
            outputs = self.source.function(*feeds)
        return {spec.name: driver.plain(o.numpy()) for spec, o in zip(self.outputs, outputs, strict=True)}

    def save(self, folder: Path) -> Path:
        return tflite.save(self.source, folder / "model.tflite")

    def routes(self, to: str | None) -> Routes:
        if to is None:
            return {
                name: functools.partial(self._write, way) for name, way in tflite.ways(self.source).items()
            }
        from lpcore_tf.export import onnx

        return {name: functools.partial(route, self.source) for name, route in onnx.routes().items()}

    def _write(self, convert: Callable[[], bytes], stem: Path, example: Arrays) -> Path:
        (path := stem.with_name(f"{stem.name}.tflite")).write_bytes(convert())
        return path


class OpenModel(lpcore.OpenModel):
    """A subclassed Keras model or a function, which states no inputs until it has seen its data."""

    outputs: Sequence[TensorSpec] = ()
    files: Sequence[Path] = ()

    def __init__(self, unbound: Unbound) -> None:
        self._unbound, self.native, self.keras = unbound, unbound.native, unbound.keras
        self.inputs = [TensorSpec(name, "any", None) for name in unbound.parameters]

    def bound(self, examples: Sequence[Batch]) -> TensorFlowModel:
        if not examples:
            raise InputError("The model does not state its inputs. Give --data or --calib to show them.")
        with quiet():
            return TensorFlowModel(self._unbound.bound([batch.inputs for batch in examples]))
