"""What every kind of source becomes: a function of named tensors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from attrs import field, frozen

from lpcore import Array, Arrays, InputError
from lpcore_tf.sources import precision
from lpcore_tf.specs import DEFAULT_SIGNATURE

Tensors = dict[str, Any]


def named(outputs: Any) -> Tensors:
    """The tensors of any nest, by their keys. Those that have none are `output_0` and so on."""
    found: Tensors = {}

    def visit(item: Any, path: tuple[str, ...]) -> None:
        item = item._asdict() if hasattr(item, "_asdict") else item
        if isinstance(item, Mapping | list | tuple):
            for key, value in item.items() if isinstance(item, Mapping) else enumerate(item):
                visit(value, (*path, str(key)))
        elif tf.is_tensor(item):
            found["_".join(path)] = item

    visit(outputs, ())
    return {f"output_{name or 0}" if not name or name[0].isdigit() else name: t for name, t in found.items()}


@frozen(eq=False)
class Source:
    call: Callable[[Tensors], Any]
    inputs: Mapping[str, Any]
    """A `tf.TensorSpec` for each name."""
    native: Any
    files: Sequence[Path] = ()
    keras: Any = None
    signature: str = DEFAULT_SIGNATURE
    is_graph: bool = False
    """It imports a TensorFlow 1 graph, whose control flow `tf.function` would break."""
    _output_names: list[str] = field(init=False, factory=list)
    function: Any = field(init=False)

    @function.default
    def _traced_once(self) -> Any:
        try:
            return self.traced(self.inputs)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the model's own code raises every kind
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            stated = ", ".join(f"{name} {spec.shape}" for name, spec in self.inputs.items())
            raise InputError(f"The model cannot be traced on {stated}: {' '.join(lines)[:600]}") from error

    @property
    def fed(self) -> Tensors:
        """The inputs of `function`, by name."""
        return dict(zip(self.inputs, self.function.inputs, strict=False))

    @property
    def outputs(self) -> Tensors:
        return dict(zip(self._output_names, self.function.outputs, strict=True))

    def traced(self, inputs: Mapping[str, Any]) -> Any:
        """A concrete function that takes the inputs by position, and returns a list.

        What the model computes in 16 bits, it computes in float32: such rounding is a cost of training fast, and
        no copy could be checked against it.
        """

        def flat(*tensors: Any) -> list[Any]:
            outputs = named(self.call(dict(zip(inputs, tensors, strict=True))))
            if not outputs:
                raise InputError("The model has no output that is a tensor.")
            self._output_names[:] = outputs
            return list(outputs.values())

        specs = [tf.TensorSpec(s.shape, s.dtype, f"input_{i}") for i, s in enumerate(inputs.values())]
        if self.is_graph:
            function = tf.compat.v1.wrap_function(flat, specs)
        else:
            function = tf.function(flat).get_concrete_function(*specs)
        is_half = precision.computes_in(function, precision.HALVES)
        return precision.in_float32(function, precision.HALVES) if is_half else function


def _shown_by(arrays: Sequence[Array]) -> Any:
    """The spec that fits these arrays. The first axis is dynamic, and so is any other that varies."""
    lengths = zip(*(array.shape for array in arrays), strict=True)
    shape = [seen[0] if axis and len(set(seen)) == 1 else None for axis, seen in enumerate(lengths)]
    dtype = arrays[0].dtype
    return tf.TensorSpec(shape, {"f": np.float32, "U": tf.string, "S": tf.string}.get(dtype.kind, dtype))


@frozen(eq=False)
class Unbound:
    """A callable that states no inputs."""

    call: Callable[..., Any]
    parameters: Sequence[str]
    native: Any
    keras: Any = None

    @staticmethod
    def parameters_of(function: Callable[..., Any]) -> list[str]:
        found = inspect.signature(function).parameters.values()
        required = [p for p in found if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
        return [parameter.name for parameter in required] or ["input"]

    def bound(self, examples: Sequence[Arrays]) -> Source:
        """The callable as a source with the examples' inputs.

        Arrays go to the parameters of their names. Others go by position, or as one list or dict.
        """
        by_name = set(self.parameters) <= set(examples[0])
        names = list(self.parameters if by_name else examples[0])

        def call(tensors: Tensors) -> Any:
            if len(names) == len(self.parameters):
                return self.call(*tensors.values())
            return self.call(list(tensors.values()) if names[0].isdigit() else tensors)

        inputs = {name: _shown_by([example[name] for example in examples]) for name in names}
        return Source(call, inputs, self.native, keras=self.keras)
