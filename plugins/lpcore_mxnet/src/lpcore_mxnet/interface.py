"""A symbol states no shapes or types. They are found by running it, and kept in the files that lpcore saves."""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from lpcore import Array, Arrays, InputError, TensorSpec
from lpcore.numerics import resized
from lpcore_mxnet.engine import Executor, RunError, symbol_of
from lpcore_mxnet.graph import TYPE_CODES, Graph, fresh

BATCH = "batch"
DECLARED = re.compile(r"\s*([^:]+?)\s*:\s*(\w+(?:\s*,\s*\w+)*)\s*(?::\s*(\w+)\s*)?")
Run = Callable[[Arrays], list[Array]]


@frozen
class Interface:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def declared_inputs(text: str | None, graph: Graph, names: Sequence[str]) -> list[TensorSpec]:
    """The inputs as `--data-shapes` or the symbol's variables state them. Empty unless all inputs have a shape."""
    if text is None:
        shapes = {name: graph.nodes[name].get("__shape__") for name in names}
        if not all(shape and min(shape[1:], default=1) > 0 for shape in shapes.values()):
            return []
        types = {code: name for name, code in TYPE_CODES.items()}
        return [
            TensorSpec(
                name,
                types.get(graph.nodes[name].get("__dtype__"), "float32"),
                (shape[0] if shape[0] > 0 else BATCH, *shape[1:]),
            )
            for name, shape in shapes.items()
        ]
    specs = {}
    for part in filter(str.strip, text.split(";")):
        if not (match := DECLARED.fullmatch(part)) or (match[3] or "float32") not in TYPE_CODES:
            raise InputError(
                f"--data-shapes cannot read {part.strip()!r}. Write NAME:AXES or NAME:AXES:TYPE, "
                "as in 'data:batch,3,224,224; ids:batch,length:int32'."
            )
        axes = (int(axis) if axis.isdigit() else axis for axis in re.findall(r"\w+", match[2]))
        specs[match[1]] = TensorSpec(match[1], match[3] or "float32", tuple(axes))
    if specs.keys() != set(names):
        raise InputError(f"--data-shapes names {', '.join(specs)}, but the inputs are: {', '.join(names)}.")
    return [specs[name] for name in names]


def example(specs: Sequence[TensorSpec], extra: int = 0) -> Arrays:
    """Inputs of ones. `extra` lengthens every dynamic axis."""

    def shape(axes: Sequence[int | str | None]) -> list[int]:
        free = [2] + [224 if len(axes) == 4 else 32] * len(axes)
        return [axis if isinstance(axis, int) else free[i] + extra for i, axis in enumerate(axes)]

    return {spec.name: np.ones(shape(spec.shape or ()), spec.dtype) for spec in specs}


def find(
    graph: Graph, names: Sequence[str], declared: Sequence[TensorSpec], data: Sequence[Arrays], threads: int
) -> Interface:
    run = Executor(graph, threads).run
    if declared:
        feeds = _runnable([[example(declared)]], run) + _accepted([example(declared, 1)], run)
    elif data:
        named = [_named(arrays, names) for arrays in data]
        # Most symbols take even token numbers and pixels as floats, but some demand integers.
        feeds = _runnable([[_typed(feed, kinds) for feed in named] for kinds in ("fb", "fbiu")], run)
        size = len(next(iter(feeds[0].values())))
        feeds += _accepted([{name: resized(array, 0, size + 1) for name, array in feeds[0].items()}], run)
    else:
        raise InputError(
            "An MXNet model does not state the shapes of its inputs. Give data, or --data-shapes, "
            f"as in '{names[0]}:batch,3,224,224'."
        )
    distinct = _one_of_each_shape(feeds)
    labels = {tuple(len(feed[names[0]]) for feed in distinct): BATCH}
    inputs = declared or [_spec(name, [feed[name] for feed in distinct], labels) for name in names]
    results = zip(_output_names(graph), zip(*map(run, distinct), strict=True), strict=True)
    return Interface(tuple(inputs), tuple(_spec(name, arrays, labels) for name, arrays in results))


def _output_names(graph: Graph) -> list[str]:
    names: list[str] = []
    for name in symbol_of(graph).list_outputs():
        names.append(fresh(name, names))
    return names


def _named(arrays: Arrays, names: Sequence[str]) -> Arrays:
    is_positional = list(arrays) == [str(position) for position in range(len(names))]
    if is_positional or len(arrays) == len(names) == 1:
        return dict(zip(names, arrays.values(), strict=True))
    if missing := [name for name in names if name not in arrays]:
        raise InputError(
            f"There is no array for the input {missing[0]!r}. The model takes {', '.join(names)}, "
            f"and the data has {', '.join(arrays)}. Rename the arrays, or give them as a tuple."
        )
    return {name: arrays[name] for name in names}


def _typed(feed: Arrays, as_float: str) -> Arrays:
    def typed(name: str, array: Array) -> Array:
        if array.dtype.kind not in "fbiu":
            raise InputError(f"The input {name!r} holds text, and an MXNet model takes only numbers.")
        if array.dtype.kind in as_float:
            return array.astype(np.float32)
        return array if array.dtype.name in TYPE_CODES else array.astype(np.int64)

    return {name: typed(name, array) for name, array in feed.items()}


def _runnable(candidates: Sequence[list[Arrays]], run: Run) -> list[Arrays]:
    for feeds in candidates:
        try:
            run(feeds[0])
        except RunError as error:
            problem = error
        else:
            return feeds[:1] + _accepted(feeds[1:], run)
    shapes = "; ".join(f"{name}: {list(array.shape)}" for name, array in candidates[0][0].items())
    raise InputError(f"The model fails on inputs of {shapes}. Check their shapes. MXNet says: {problem}")


def _one_of_each_shape(feeds: Sequence[Arrays]) -> list[Arrays]:
    return list({tuple(array.shape for array in feed.values()): feed for feed in feeds}.values())


def _accepted(feeds: Sequence[Arrays], run: Run) -> list[Arrays]:
    accepted = []
    for feed in _one_of_each_shape(feeds):
        with contextlib.suppress(RunError):
            run(feed)
            accepted.append(feed)
    return accepted


def _spec(name: str, arrays: Sequence[Array], labels: dict[tuple[int, ...], str]) -> TensorSpec:
    """The spec that fits these arrays. Axes whose lengths vary together get one label."""
    shape = tuple(
        lengths[0] if len(set(lengths)) == 1 else labels.setdefault(lengths, f"{name}_{axis}")
        for axis, lengths in enumerate(zip(*(array.shape for array in arrays), strict=False))
    )
    return TensorSpec(name, arrays[0].dtype.name, shape)
