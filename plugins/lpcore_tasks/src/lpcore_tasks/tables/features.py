"""Feeds a table of numbers to a tabular or recommendation model."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from lpcore import Array, Batch, Dataset, InputError, ReadRequest, TensorSpec
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import chunks
from lpcore_tasks.labels import config_names
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.cells import BLOCK_CELLS
from lpcore_tasks.tables.labels import chosen_labels, read_labels, undecided, unless_withheld
from lpcore_tasks.tables.numbers import is_numeric, number_blocks
from lpcore_tasks.tables.table import ID_NAMES, LABEL_NAMES, SURE_LABEL_NAMES, Table, key

CLASS_WORDS = ("prob", "logit", "class", "click", "sigmoid")  # in the name of an output that says yes or no


def read_features(table: Table, request: ReadRequest, options: TableOptions) -> Dataset:
    if unknown := set(options.inputs) - {spec.name for spec in request.inputs}:
        raise InputError(f"The model has no input {min(unknown)!r}. It has {specs.describe_inputs(request)}.")
    bound = {
        spec.name: columns
        for spec in request.inputs
        if (
            columns := table.select(options.inputs[spec.name])
            if spec.name in options.inputs
            else _own(table, spec)
        )
    }
    unbound = [spec for spec in request.inputs if spec.name not in bound]
    taken = list(chain(*bound.values()))
    needed = [_width(spec) for spec in unbound]
    wanted = sum(filter(None, needed)) if None not in needed else None
    free = _free_columns(table, taken, wanted, options)
    if options.label_column is None:
        label = _label(table, free, None if wanted is None else len(free) - wanted, request)
    else:
        label = None if options.unlabelled else table.column(options.label_column)
    if options.unlabelled and wanted != len(free):  # a column named as labels is no feature either
        free = [column for column in free if column not in table.named(SURE_LABEL_NAMES)]
    bound |= _in_order(table, [column for column in free if column != label], unbound, request)
    label = unless_withheld(table, label)
    table.tell(bound, label)

    # Whole batches, but many rows at a time, which convert faster.
    size = request.batch_size * max(1, BLOCK_CELLS // len(table.columns) // request.batch_size)
    blocks = {spec.name: _arrays(table, bound[spec.name], spec, options, size) for spec in request.inputs}
    labels = None
    if label is not None and request.needs_labels:
        names = config_names(hub.model_config(request.model_path))
        labels = read_labels(table, label, options, names, specs.class_count(request), options.decimal)

    def batches() -> Iterator[Batch]:
        for start in range(0, len(table.lines), size):
            arrays = {name: next(block) for name, block in blocks.items()}
            for row in range(0, min(size, len(table.lines) - start), request.batch_size):
                cut = slice(row, row + request.batch_size)
                inputs = {name: array[cut] for name, array in arrays.items()}
                yield Batch(inputs, None if labels is None else labels[start:][cut])

    return Dataset(batches(), single_score_metric(labels, request, "rmse"))


def single_score_metric(labels: Array | None, request: ReadRequest, for_real_values: str) -> str | None:
    """The default metric of a model that answers with one number."""
    if labels is None or specs.output_width(request) != 1:
        return None
    return "auc" if np.isin(labels, (0, 1)).all() else for_real_values


def _width(spec: TensorSpec) -> int | None:
    if spec.shape is None:
        return None
    return math.prod(specs.fixed(spec, axis) or 0 for axis in range(1, len(spec.shape))) or None


def _own(table: Table, spec: TensorSpec) -> list[int]:
    """The column that is named after an input, or the columns of a JSON list that is."""
    listed = [
        column for column, name in enumerate(table.names or ()) if key(name).startswith(key(f"{spec.name}["))
    ]
    return listed or (table.named([spec.name]) if _width(spec) in (1, None) else [])


def _free_columns(table: Table, taken: Sequence[int], wanted: int | None, options: TableOptions) -> list[int]:
    """The columns that are left for features and labels.

    Columns that are empty, or named like row numbers, count only where the model needs just so many more.
    """
    labels = chosen_labels(table, options) or table.named(SURE_LABEL_NAMES)[:1]
    usual, numbering = table.unclaimed(taken), table.named(ID_NAMES)
    everything = [column for column in range(len(table.columns)) if column not in taken]
    with_empty = [column for column in everything if column not in numbering]
    named = [column for column in everything if column not in table.named(["", "unnamed:0"])]
    choices = (columns for columns in (usual, with_empty, named) if len(set(columns) - set(labels)) == wanted)
    return next(choices, usual)


def _label(table: Table, free: Sequence[int], spare: int | None, request: ReadRequest) -> int | None:
    """The column of the labels, given how many more there are than the model takes. Asks where it is in doubt."""
    if sure := [column for column in table.named(SURE_LABEL_NAMES) if column in free]:
        assert table.names is not None
        return table.column(table.names[sure[0]])  # which refuses two of one name
    # A feature may well be called `score` or `class`.
    named = [column for column in table.named(LABEL_NAMES) if column in free]
    ends = sorted({*free[:1], *free[-1:]})
    if spare is not None and spare <= 0:
        doubtful = [column for column in named if column in ends] if spare == 0 else []
    elif spare is None:
        doubtful = named
    else:
        likely = [column for column in ends if spare == 1 and _holds_classes(table.columns[column], request)]
        if not named and likely == ends[:1] and _may_regress(request):  # then the last may be a quantity
            likely = ends
        doubtful = sorted({*named, *(likely if not set(named) & set(ends) else ())}) or ends * (spare == 1)
        if len(doubtful) == 1:
            return doubtful[0]
    if doubtful:
        raise undecided(table, doubtful)
    return None


def _may_regress(request: ReadRequest) -> bool:
    name = request.outputs[0].name.lower() if request.outputs else ""
    return specs.output_width(request) == 1 and not any(word in name for word in CLASS_WORDS)


def _holds_classes(cells: Sequence[str], request: ReadRequest) -> bool:
    classes = {str(number) for number in range(specs.class_count(request) or 2)}
    return not is_numeric(cells) or all(
        cell.removesuffix(".0").removesuffix(",0") in classes for cell in cells
    )


def _in_order(
    table: Table, free: list[int], inputs: Sequence[TensorSpec], request: ReadRequest
) -> dict[str, list[int]]:
    """Deals the columns out from left to right. One input of open width takes what the others leave."""
    if not inputs:
        return {}
    widths = [_width(spec) for spec in inputs]
    left = len(free) - sum(filter(None, widths))
    if widths.count(None) > 1 or left < 0 or (left > 0) != (None in widths):
        raise InputError(
            f"{table.path} has {len(free)} columns of features, which do not fit the model's inputs "
            f"({specs.describe_inputs(request)}). Choose them with --label-column and "
            f"--set table.inputs.{inputs[0].name}=FIRST-LAST."
        )
    remaining = iter(free)
    return {
        spec.name: list(islice(remaining, width or left)) for spec, width in zip(inputs, widths, strict=True)
    }


def _arrays(
    table: Table, columns: Sequence[int], spec: TensorSpec, options: TableOptions, size: int
) -> Iterator[Array]:
    """One input, `size` rows at a time."""
    if len(columns) != (_width(spec) or len(columns)) or not columns:
        raise InputError(f"The input {spec} cannot take the {len(columns)} columns {table.titles(columns)}.")
    if spec.dtype == "str":
        rows = zip(*(table.columns[column] for column in columns), strict=True)
        arrays: Iterator[Array] = map(np.array, chunks(rows, size))
    else:
        blocks = number_blocks(table, columns, options.decimal, options.missing, size)
        arrays = (_cast(values, table, n * size, columns, spec) for n, values in enumerate(blocks))
    axes = [specs.fixed(spec, axis) or -1 for axis in range(1, len(spec.shape or "nc"))]
    return (array.reshape(len(array), *axes) if axes.count(-1) < 2 else array for array in arrays)


def _cast(values: Array, table: Table, start: int, columns: Sequence[int], spec: TensorSpec) -> Array:
    spec = specs.assumed(spec, "float64")  # which holds ids too, until the model shows what it takes
    with np.errstate(invalid="ignore", over="ignore"):
        array = values.astype(spec.dtype)
    # Beyond 2**53, the float that a cell was read into may already be another whole number.
    changed = ~np.isfinite(array) if array.dtype.kind == "f" else (array != values) | (abs(values) >= 2**53)
    if changed.any():
        row, index = np.argwhere(changed)[0]
        row, column = start + row, columns[index]
        raise InputError(
            f"{table.place(row, column)}: {table.columns[column][row]!r} does not fit "
            f"the input {spec}. Correct it, or choose other columns with table.inputs."
        )
    return array
