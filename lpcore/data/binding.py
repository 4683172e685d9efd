"""Fits a batch to a model's inputs, or says how it does not fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve

from lpcore.contracts import IGNORED_LABEL, Array, Arrays, Batch, Model, TensorSpec
from lpcore.errors import InputError

TOKEN_WORK = 1024
SMALL_WORK = 2**19  # 512 tokens, or three images of 224 pixels a side


def fixed_batch_size(specs: Sequence[TensorSpec]) -> int | None:
    """The one length that a model demands of every input's first axis, if it does."""
    lengths = {spec.shape[0] if spec.shape else None for spec in specs if spec.shape != ()}
    length = lengths.pop() if len(lengths) == 1 else None
    return length if isinstance(length, int) else None


def work_of(batch: Batch) -> int:
    """A rough measure of the activations that a batch makes. A token stands for a row of them."""
    return max(
        (a.size * (TOKEN_WORK if a.dtype.kind == "i" else 1) for a in batch.inputs.values()), default=0
    )


def is_open(specs: Sequence[TensorSpec]) -> bool:
    """Whether the data decides what the inputs are, so that every array is passed on."""
    return any(spec.dtype == "any" for spec in specs)


def _bound(arrays: Arrays, specs: Sequence[TensorSpec]) -> dict[str, Array]:
    if is_open(specs):
        return {name or specs[0].name: array for name, array in arrays.items()}
    if len(specs) == len(arrays) == 1:
        arrays = {specs[0].name: next(iter(arrays.values()))}
    elif list(arrays) == [str(position) for position in range(len(specs))]:
        arrays = {spec.name: array for spec, array in zip(specs, arrays.values(), strict=True)}
    if missing := [spec.name for spec in specs if spec.name not in arrays]:
        raise _mismatch(f"There is no array for the input {missing[0]!r}.", specs, arrays)
    return {spec.name: _fitted(arrays[spec.name], spec, specs, arrays) for spec in specs}


def bind(batch: Batch, specs: Sequence[TensorSpec], label_shift: int = 0) -> Batch:
    inputs = _bound(batch.inputs, specs)
    # An encoder's mask says nothing of a decoder's positions, though their tensors may have one shape.
    has_decoder = any(name.startswith("decoder_") for name in inputs)
    mask = inputs.get("attention_mask") if batch.mask is None and not has_decoder else batch.mask
    labels = batch.labels if batch.labels is None else np.atleast_1d(batch.labels)
    if labels is not None and labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError("The labels hold NaN or infinity. Remove or mend those samples.")
    if labels is not None and label_shift:
        if labels.dtype.kind not in "iuf":
            raise InputError("--label-shift needs labels that are numbers.")
        labels = np.where(labels == IGNORED_LABEL, labels, labels + np.int64(label_shift))
    # An additive mask, 0 where real and hugely negative where not, marks padding the other way round.
    usable = mask is not None and mask.ndim == 2 and mask.size and mask.min() >= 0 and mask.any()
    return evolve(batch, inputs=inputs, labels=labels, mask=np.asarray(mask, bool) if usable else None)


def _fitted(array: Array, spec: TensorSpec, specs: Sequence[TensorSpec], arrays: Arrays) -> Array:
    if spec.shape is not None:
        # A model with a fixed batch size is fed in pieces of that size, so the first axis is free.
        first = 1 if fixed_batch_size(specs) else 0
        pairs = list(zip(spec.shape, array.shape, strict=False))[first:]
        if array.ndim != len(spec.shape) or any(isinstance(want, int) and want != got for want, got in pairs):
            hint = " Is the axis of samples missing?" if array.ndim == len(spec.shape) - 1 else ""
            raise _mismatch(f"The input {spec.name!r} has the wrong shape.{hint}", specs, arrays)
    if (spec.dtype == "str") != (array.dtype.kind in "US") or array.dtype.kind not in "biufUS":
        raise _mismatch(f"The input {spec.name!r} has the wrong type.", specs, arrays)
    if spec.dtype == "str":
        try:
            return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
        except UnicodeDecodeError as error:
            raise InputError(f"The input {spec.name!r} holds bytes that are not UTF-8 text.") from error
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError(f"The input {spec.name!r} holds NaN. Remove or mend those samples.")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = np.asarray(array, spec.dtype, order="C")
    if cast.dtype != array.dtype:
        lost = np.isinf(cast) != np.isinf(array) if cast.dtype.kind == "f" else cast != array
        if lost.any():
            raise _mismatch(f"The input {spec.name!r} has values that its type cannot hold.", specs, arrays)
    return cast


def _mismatch(problem: str, specs: Sequence[TensorSpec], arrays: Arrays) -> InputError:
    found = [f"{name or '(unnamed)'}: {array.dtype}{list(array.shape)}" for name, array in arrays.items()]
    return InputError(
        f"{problem}\n  The model expects  {'; '.join(map(str, specs))}"
        f"\n  The data has       {'; '.join(found)}"
    )


def run_size(batch: Batch) -> int | None:
    """How many of its samples a model gets at a time, if the reader says."""
    return int(batch.extras["run_size"][0]) if "run_size" in batch.extras else None


def as_fed(batch: Batch) -> Batch:
    """Only what a model's outputs depend on: the inputs, and what cuts them into pieces."""
    if run_size(batch):
        return Batch(batch.inputs, mask=batch.mask, extras={"run_size": batch.extras["run_size"][:1]})
    return Batch(batch.inputs)


def pieces(batch: Batch, specs: Sequence[TensorSpec]) -> list[Batch]:
    """The batch in pieces of its `run_size`, or of the size that the model demands, which repeats fill up."""
    fixed = fixed_batch_size(specs)
    size = fixed or min(run_size(batch) or batch.size, batch.size)
    if size == batch.size:
        return [batch]
    picks = (np.arange(start, start + size) for start in range(0, batch.size, size))
    parts = [take(batch, pick % batch.size if fixed else pick[pick < batch.size]) for pick in picks]
    return [_trimmed(part, specs) for part in parts] if run_size(batch) else parts


def _trimmed(batch: Batch, specs: Sequence[TensorSpec]) -> Batch:
    """The batch without the positions that are padding in every sample, unless the model fixes the length."""
    mask = batch.mask
    if mask is None or any(spec.shape and spec.shape[1:] == mask.shape[1:] for spec in specs):
        return batch
    used = mask.any(0)
    inputs = {
        name: np.compress(used, array, axis=1) if array.size and array.shape[:2] == mask.shape else array
        for name, array in batch.inputs.items()
    }
    return Batch(inputs, mask=mask[:, used])


def take(batch: Batch, samples: Array | slice) -> Batch:
    """Some samples of a batch, without labels."""
    inputs = {name: array[samples] if array.ndim else array for name, array in batch.inputs.items()}
    return Batch(inputs, mask=None if batch.mask is None else batch.mask[samples])


def forward(model: Model, batch: Batch) -> Arrays:
    """The model's outputs for a batch of any size."""
    parts = pieces(batch, model.inputs)
    return rejoined(batch, parts, [model.run(part.inputs) for part in parts])


def rejoined(batch: Batch, parts: Sequence[Batch], outputs: Sequence[Arrays]) -> Arrays:
    """A batch's outputs, from those of its `pieces`."""
    if parts[0] is batch:
        return outputs[0]
    joined = {name: _joined([np.atleast_1d(part[name]) for part in outputs], batch) for name in outputs[0]}
    fed = sum(part.size for part in parts)
    return {name: array[: batch.size] if len(array) == fed else array for name, array in joined.items()}


def _joined(arrays: list[Array], batch: Batch) -> Array:
    """One output of a batch's pieces, with zeros where a piece was trimmed."""
    if run_size(batch) and batch.mask is not None:
        whole, step = (
            np.max([array.shape[1:] for array in arrays], axis=0),
            1 if batch.mask[:, 0].all() else -1,
        )
        arrays = [np.pad(a, [(0, 0), *((0, lack)[::step] for lack in whole - a.shape[1:])]) for a in arrays]
    return np.concatenate(arrays)


def made_up(specs: Sequence[TensorSpec], batch_size: int, seed: int) -> Batch:
    """Inputs from the model's shapes alone. They can time a model, and say nothing of its accuracy."""
    rng, inputs = np.random.default_rng(seed), {}
    for spec in specs:
        if spec.shape is None or spec.dtype == "str":
            raise InputError(f"Inputs cannot be made up for {spec}. Give some with --calib or --data.")
        free = [batch_size] + [32 if len(spec.shape) < 4 else 224] * len(spec.shape)
        shape = [axis if isinstance(axis, int) else free[i] for i, axis in enumerate(spec.shape)]
        values = rng.standard_normal(shape) if np.dtype(spec.dtype).kind == "f" else np.ones(shape)
        inputs[spec.name] = np.asarray(values, spec.dtype)
    return Batch(inputs)


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):  # a tensor that tracks gradients, or lies on another device
        value = value.detach().cpu()
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"The samples of one batch differ in shape ({error}). Pad them.") from error
    if array.dtype.hasobject:
        if not all(isinstance(item, str) for item in array.flat):
            raise InputError(f"Expected an array of numbers, but found {type(value).__name__} {value!r:.60}.")
        return array.astype(str)
    return array


def normalised_mse(reference: Array, tensor: Array) -> float:
    """Mean squared difference after each tensor is scaled to [0, 1] on its own."""

    def unit(array: Array) -> Array:
        array = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        scaled: Array = (array - array.min()) / (np.ptp(array) or 1)
        return scaled

    if reference.shape != tensor.shape:
        return 1.0
    return float(np.mean((unit(reference) - unit(tensor)) ** 2)) if reference.size else 0.0
