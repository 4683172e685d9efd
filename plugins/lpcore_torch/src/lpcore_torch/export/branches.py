"""Refuses a trace that holds only the path which its example took."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lpcore import Arrays
from lpcore.numerics import SAME_OUTPUT, relative_error, resized
from lpcore_torch import graphs
from lpcore_torch.export.tracing import traced
from lpcore_torch.signature import Signature, named_tensors

BY_VALUES = "forward decides by the values of its data, which a trace cannot follow"
# These give Python facts about a tensor's form. Any other number or array that Python gets is one of its values.
FORM = (
    "dim",
    "ndimension",
    "stride",
    "element_size",
    "storage_offset",
    "data_ptr",
    "get_device",
    "has_names",
)
COUNTS = ("__len__", "__iter__", "unbind", "size", "numel", "nelement")
COPIES = ("tensor", "as_tensor", "asarray", "new_tensor", "__deepcopy__")
COMPARISONS = ("gt", "ge", "lt", "le", "eq", "ne")
SIZES = ("aten::size", "aten::numel", "aten::dim")
SIZED_BY_VALUES = ("nonzero", "argwhere", "masked_select", "unique", "bincount", "repeat_interleave", "nms")
MOST_VALUES = 2**24  # of the inputs on which the other side of a branch is tried


def _is_sized_by_values(node: Any) -> bool:
    if node.kind() == "aten::index":
        return any(_is_mask(index) for index in list(node.inputs())[1].node().inputs())
    is_search = node.kind() == "aten::where" and node.inputsSize() == 1
    return is_search or any(word in node.kind() for word in SIZED_BY_VALUES)


def _is_mask(value: graphs.Value) -> bool:
    return isinstance(value.type(), torch.TensorType) and value.type().scalarType() in ("Bool", "Byte")


def _follows_from_data(tensor: torch.Tensor, *, shape_only: bool = False) -> bool:
    """Whether a tensor's values, or its shape, depend on the values of the model's inputs."""
    waiting, seen = [(graphs.passes._get_value_trace(tensor), shape_only)], set()
    while waiting:
        value, shape_only = waiting.pop()
        node = value.node()
        if node.kind() == "prim::Param" and not (shape_only or isinstance(value.type(), torch.ClassType)):
            return True
        if (value.unique(), shape_only) not in seen:
            seen.add((value.unique(), shape_only))
            only_shapes = node.kind() in SIZES or (shape_only and not _is_sized_by_values(node))
            waiting += [
                (each, only_shapes and "Tensor" in str(each.type().annotation_str)) for each in node.inputs()
            ]
    return False


class _Watch(TorchFunctionMode):
    """Notices where Python reads something of the data, which a trace then holds as a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.reads_values = False
        self.compared: set[tuple[int, int]] = set()
        """Sizes, each with a number that it was compared with."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if not torch.jit.is_tracing():
            return func(*args, **(kwargs or {}))
        if name == "__get__" and getattr(func.__self__, "__name__", "") == "data":
            return args[0].detach()  # which is the same, and stays in the trace
        result = func(*args, **(kwargs or {}))
        tensors = [each for each in (*args, *(kwargs or {}).values()) if isinstance(each, torch.Tensor)]
        if name.strip("_") in COMPARISONS and len(args) == 2 and all(map(_is_count, args)):
            one, other = map(int, args)
            self.compared |= {(one, other), (other, one)}
        elif _reads(name, result, tensors):
            self.reads_values = True
            raise ValueError(BY_VALUES)
        return result


def _is_count(value: Any) -> bool:
    return type(value) is int or (
        isinstance(value, torch.Tensor) and not value.ndim and value.dtype == torch.int64
    )


def _reads(name: str, result: Any, tensors: list[torch.Tensor]) -> bool:
    if name in COUNTS:
        is_baked = not any(named_tensors(result)) or name in ("__iter__", "unbind")
        return is_baked and any(_follows_from_data(tensor, shape_only=True) for tensor in tensors)
    if name in COPIES:
        return any(map(_follows_from_data, tensors[-1:])) and not _follows_from_data(result)
    is_form = name in (*FORM, "__get__", "__hash__") or (
        name.lstrip("_").startswith("is_") and name != "is_nonzero"
    )
    is_value = isinstance(result, int | float | complex | np.ndarray) or name in ("tolist", "__dlpack__")
    return is_value and not is_form and any(map(_follows_from_data, tensors))


@contextmanager
def single_path(module: Any, signature: Signature, example: Arrays) -> Iterator[None]:
    """Raises `ValueError` if the tracing within it drops a branch that other inputs would take."""
    with _Watch() as watch:
        yield
    if watch.reads_values:  # the model's own code caught the error
        raise ValueError(BY_VALUES)
    if not (feeds := list(_other_sides(signature, example, watch.compared))):
        return
    entry, trace = traced(module, signature, example)
    for words, feed in feeds:
        try:
            expected = _arrays(entry(*signature.fed(feed)))
        except Exception:  # the comparison only guards against sizes that the model does not take
            continue
        pairs = zip(expected, _arrays(trace(*signature.fed(feed))), strict=True)
        if any(relative_error(*pair) > SAME_OUTPUT for pair in pairs):
            raise ValueError(f"forward takes another path where {words}, which a trace cannot follow")


def _arrays(returned: Any) -> list[Any]:
    return [tensor.detach().numpy() for _, tensor in named_tensors(returned)]


def _other_sides(
    signature: Signature, example: Arrays, compared: set[tuple[int, int]]
) -> Iterator[tuple[str, Arrays]]:
    """Inputs whose free axes lie at and beyond each number that their length was compared with."""
    places: dict[str, list[tuple[str, int]]] = {}
    for spec in signature.inputs:
        for axis, label in enumerate(spec.shape or ()):
            if not isinstance(label, int):
                places.setdefault(label or f"axis {axis} of {spec.name}", []).append((spec.name, axis))
    total = sum(array.size for array in example.values())
    for label, own in places.items():
        length = example[own[0][0]].shape[own[0][1]]
        limits = {other for one, other in compared if one == length != other}
        for other in sorted({n for limit in limits for n in (limit, limit + (1 if limit > length else -1))}):
            if other > 0 and total * other // length <= MOST_VALUES:
                feed = dict(example)
                for name, axis in own:
                    feed[name] = resized(feed[name], axis, other)
                yield f"{label} is {other}", feed
