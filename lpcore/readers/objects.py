"""Batches from arrays that hold a whole data set, and from the items of an iterable."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from lpcore import Batch, InputError, TensorSpec
from lpcore.data.binding import as_array, is_open
from lpcore.readers.roles import GIVEN_LABELS, Roles

UNNAMED = ""


class Sliceable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, part: Any) -> Any: ...


def _to_batch(arrays: Mapping[str, Any], roles: Roles) -> Batch:
    inputs, label = roles.of(arrays)
    labels = None if label is None else as_array(arrays[label])
    return Batch({name: as_array(arrays[name]) for name in inputs}, labels)


def _named(inputs: Any, specs: Sequence[TensorSpec]) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return {str(name): array for name, array in inputs.items()}
    if len(specs) > 1 and isinstance(inputs, list | tuple) and len(inputs) == len(specs):
        return {spec.name: array for spec, array in zip(specs, inputs, strict=True)}
    if is_open(specs) and isinstance(inputs, list | tuple) and _is_inputs(inputs):
        return {str(position): array for position, array in enumerate(inputs)}
    return {UNNAMED: inputs}


def _unpacked(item: Any, specs: Sequence[TensorSpec]) -> dict[str, Any]:
    """`inputs` or `(inputs, labels)` as one dict. A DataLoader makes lists of the tuples."""
    is_tuple = isinstance(item, tuple) or (isinstance(item, list) and item and _is_inputs(item[0]))
    if is_tuple and len(item) in (1, 2):
        arrays = _named(item[0], specs)
        if len(item) == 2 and item[1] is not None:
            arrays[GIVEN_LABELS] = item[1]
        return arrays
    if is_tuple:
        raise InputError(
            f"A batch must be `inputs` or `(inputs, labels)`, but one has {len(item)} parts. "
            "Give several inputs as a dict by name."
        )
    return _named(item, specs)


def _is_inputs(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and hasattr(value[0], "shape")
    return isinstance(value, Mapping) or bool(getattr(value, "shape", ()))


def _flat(arrays: Mapping[str, Any], specs: Sequence[TensorSpec]) -> Iterator[tuple[str, Any]]:
    """The arrays by name, where an input that is a dict or a list of arrays gives `name.key` for each."""
    for name, value in arrays.items():
        is_wanted = is_open(specs) or any(spec.name.startswith(f"{name}.") for spec in specs)
        is_nested = isinstance(value, Mapping | list | tuple) and _is_inputs(value)
        if is_wanted and is_nested and name.lower() not in (GIVEN_LABELS, "labels", "label"):
            parts = value.items() if isinstance(value, Mapping) else enumerate(value)
            yield from ((f"{name}.{key}", part) for key, part in parts)
        else:
            yield name, value


def _item_to_batch(item: Any, roles: Roles) -> Batch:
    specs = roles.request.inputs
    return item if isinstance(item, Batch) else _to_batch(dict(_flat(_unpacked(item, specs), specs)), roles)


def _is_whole(source: Any) -> bool:
    """Whether a Python object is a whole data set in arrays, and not an iterable of batches."""
    if isinstance(source, tuple) and len(source) == 2 and not isinstance(source[0], tuple):
        return not isinstance(source[0], Batch) and not isinstance(source[1], Mapping)
    return isinstance(source, Mapping) or hasattr(source, "shape")


def batches_of(source: Any, roles: Roles) -> Iterator[Batch]:
    """The batches of a whole data set in arrays, or of an iterable."""
    if _is_whole(source):
        arrays = _unpacked(source, roles.request.inputs)
        return slices({n: a if isinstance(a, np.ndarray) else as_array(a) for n, a in arrays.items()}, roles)
    if isinstance(source, Iterable) or hasattr(source, "__getitem__"):
        return (_item_to_batch(item, roles) for item in source)
    raise InputError(f"Expected arrays or an iterable of batches, but found {type(source).__name__}.")


def slices(arrays: Mapping[str, Sliceable], roles: Roles) -> Iterator[Batch]:
    """Cuts arrays along their first axis. One with no axes goes with every batch."""
    inputs, label = roles.of(arrays)
    used = {name: array for name, array in arrays.items() if name in (*inputs, label)}
    lengths = {name: array.shape[0] for name, array in used.items() if array.shape}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name or 'inputs'} has {length}" for name, length in lengths.items())
        raise InputError(f"The arrays must have the same number of samples, but {found}.")
    size = roles.request.batch_size
    for start in range(0, max(lengths.values(), default=0), size):
        cut = {n: as_array(a[slice(start, start + size) if a.shape else ()]) for n, a in used.items()}
        yield Batch({name: cut[name] for name in inputs}, None if label is None else cut[label])
