"""Finds, by calling a module, how it takes its data and which axes it lets vary."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from attrs import evolve

from lpcore import Array, Arrays, InputError, TensorSpec
from lpcore.numerics import resized
from lpcore_torch.signature import Place, Signature, named_tensors

MOST_ATTEMPTS = 32  # combinations of types, for each way of calling


def parameters(module: Any) -> dict[str, bool]:
    """The named parameters of `forward`, and whether each must be given."""
    if isinstance(module, torch.jit.ScriptModule):
        method: Any = module.forward
        return {a.name: not a.has_default_value() for a in method.schema.arguments[1:]}
    found = inspect.signature(module.forward).parameters.values()
    return {p.name: p.default is p.empty for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _key(text: str) -> str | int | None:
    return int(text) if text.isdigit() else text or None


def _ways_to_call(module: Any, names: Sequence[str]) -> Iterator[Signature]:
    known = parameters(module)
    first, *_ = list(known) or ["input"]
    by_name: dict[str, Place] = {
        name: (parameter, _key(name.partition(".")[2]))
        for parameter in known
        for name in sorted(names, key=lambda name: (len(name), name))  # so that x.2 comes before x.10
        if name.partition(".")[0] == parameter
    }
    if by_name and {p for p, required in known.items() if required} <= {p for p, _ in by_name.values()}:
        yield Signature(by_name)
    in_order = all(name.isdigit() for name in names)
    if in_order or len(names) == 1:
        slots = [*known, *(f"input_{number}" for number in range(len(known), len(names)))]
        yield Signature({name: (slot, None) for name, slot in zip(names, slots, strict=False)}, True)
    yield Signature({name: (first, int(name) if in_order else name) for name in names}, True)
    if not known and all(name.isidentifier() for name in names):
        yield Signature({name: (name, None) for name in names})


def is_float64(module: Any) -> bool:
    return any(parameter.dtype == torch.float64 for parameter in module.parameters())


def _types(arrays: Sequence[Array], real: str) -> list[str]:
    """The types in which to try an input, likeliest first. A table gives ids as floats, and images come as bytes."""
    if arrays[0].dtype.kind == "f":
        return [real, *["int64"] * all((array == np.rint(array)).all() for array in arrays)]
    return list(dict.fromkeys([arrays[0].dtype.name, "int64", real]))


def _working_call(module: Any, examples: Sequence[Arrays]) -> tuple[Signature, dict[str, str]]:
    first, errors = examples[0], []
    reals = ("float64", "float32") if is_float64(module) else ("float32", "float64")
    for real, signature in itertools.product(reals, _ways_to_call(module, list(first))):
        choices = [_types([example[name] for example in examples], real) for name in signature.places]
        for types in itertools.islice(itertools.product(*choices), MOST_ATTEMPTS):
            dtypes = dict(zip(signature.places, types, strict=True))
            try:
                signature.call(module, signature.fed({n: first[n].astype(t) for n, t in dtypes.items()}))
            except MemoryError:
                raise
            except Exception as error:
                errors.append(error)
            else:
                return signature, dtypes
    given = "; ".join(f"{name}: {array.dtype}{list(array.shape)}" for name, array in first.items())
    raise InputError(
        f"The model fails on its inputs: {type(errors[0]).__name__}: {str(errors[0]).strip()[-300:]}"
        f"\n  Its forward takes  {', '.join(parameters(module)) or 'unnamed arguments'}"
        f"\n  The data has       {given}"
    ) from errors[0]


def _labelled(examples: Sequence[Arrays], dtypes: Mapping[str, str]) -> dict[str, list[int | str | None]]:
    """Each input's shape, labelled on the axes that may be dynamic: samples, positions of ids, and any that vary."""
    aligned = all(len({len(e[name]) for name in dtypes if e[name].ndim}) == 1 for e in examples)
    labels: dict[object, str] = {}

    def label(name: str, axis: int) -> int | str | None:
        lengths = tuple(example[name].shape[axis] for example in examples)
        if axis == 0:
            return "batch" if aligned else None
        if len(set(lengths)) == 1 and not (axis == 1 and "float" not in dtypes[name]):
            return int(lengths[0])
        is_first = axis == 1 and "sequence" not in labels.values()
        return labels.setdefault((axis, lengths), "sequence" if is_first else f"{name}_axis{axis}")

    if odd := [name for name in dtypes if len({example[name].ndim for example in examples}) > 1]:
        raise InputError(f"The number of axes of {odd[0]} differs from batch to batch. Give it one rank.")
    return {name: [label(name, axis) for axis in range(examples[0][name].ndim)] for name in dtypes}


def _lengths(arrays: Arrays, shapes: Mapping[str, Sequence[Any]]) -> dict[str, int]:
    pairs = (pair for name, shape in shapes.items() for pair in zip(shape, arrays[name].shape, strict=True))
    return {label: length for label, length in pairs if isinstance(label, str)}


def _with_length(arrays: Arrays, shapes: Mapping[str, Sequence[Any]], label: str, length: int) -> Arrays:
    changed = dict(arrays)
    for name, shape in shapes.items():
        for axis in (axis for axis, named in enumerate(shape) if named == label):
            changed[name] = resized(changed[name], axis, length)
    return changed


def _output_specs(runs: Sequence[tuple[Mapping[str, int], Arrays]]) -> Iterator[TensorSpec]:
    for name in runs[0][1]:
        # `squeeze` takes the batch axis from a single sample.
        array = max((found[name] for _, found in runs if name in found), key=np.ndim)
        shape: list[int | str | None] = []
        for axis in range(array.ndim):
            seen = [
                (labels, o[name].shape[axis])
                for labels, o in runs
                if name in o and o[name].ndim == array.ndim
            ]
            follows = (label for label in runs[0][0] if all(labels[label] == n for labels, n in seen))
            shape.append(seen[0][1] if len({n for _, n in seen}) == 1 else next(follows, None))
        yield TensorSpec(name, array.dtype.name, tuple(shape))


def outputs_of(module: Any, signature: Signature) -> Callable[[Arrays], dict[str, Array]]:
    def run(arrays: Arrays) -> dict[str, Array]:
        returned = signature.call(module, signature.fed(arrays))
        return {name: as_array(tensor) for name, tensor in named_tensors(returned)}

    return run


def as_array(tensor: torch.Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def bind(module: Any, examples: Sequence[Arrays], declared: Sequence[TensorSpec] = ()) -> Signature:
    signature, dtypes = _working_call(module, examples)
    examples = [{name: example[name].astype(dtype) for name, dtype in dtypes.items()} for example in examples]
    shapes = {s.name: list(s.shape or ()) for s in declared if s.name in dtypes} or _labelled(
        examples, dtypes
    )
    run, first = outputs_of(module, signature), examples[0]
    runs = [(_lengths(example, shapes), run(example)) for example in examples]
    if not runs[0][1]:
        raise InputError("The model returns no tensor.")
    for label, length in runs[0][0].items():
        other = _with_length(first, shapes, label, length - 1 if length > 2 else length + 1)
        try:
            runs.append((_lengths(other, shapes), run(other)))
        except Exception:
            if not declared and all(lengths[label] == length for lengths, _ in runs):
                shapes = {
                    name: [length if a == label else a for a in shape] for name, shape in shapes.items()
                }
                runs = [({k: n for k, n in lengths.items() if k != label}, found) for lengths, found in runs]
    # An array that came without a name, or under any other, is known by its parameter from here on.
    renamed = {
        name: parameter if key is None else f"{parameter}.{key}" if name.isdigit() else name
        for name, (parameter, key) in signature.places.items()
    }
    return evolve(
        signature,
        places={renamed[name]: place for name, place in signature.places.items()},
        inputs=tuple(TensorSpec(renamed[name], dtypes[name], tuple(shapes[name])) for name in dtypes),
        outputs=tuple(_output_specs(runs)),
    )
