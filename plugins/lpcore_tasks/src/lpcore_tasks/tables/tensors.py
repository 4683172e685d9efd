"""Feeds a table whose cells are already a model's tensors, such as the token ids of a tokenized data set."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lpcore import Array, Batch, Dataset, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import chunks, padded
from lpcore_tasks.labels import IGNORED, config_names
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.arrow import record_batches
from lpcore_tasks.tables.features import single_score_metric
from lpcore_tasks.tables.labels import label_column, read_labels
from lpcore_tasks.tables.table import SURE_LABEL_NAMES, Table, key
from lpcore_tasks.tables.typed import LONGEST_LIST, is_list, typed_table

IDS, MASK, TYPES, POSITIONS = "input_ids", "attention_mask", "token_type_ids", "position_ids"
LABELS = ""  # no input has this name
ROWS = 64

Sample = dict[str, Array]


def input_columns(source: Any, request: ReadRequest, options: TableOptions) -> dict[str, str]:
    """The column of each input, and of labels that are lists. None of them unless the table holds tensors."""
    is_chosen = options.text_columns or options.inputs
    if is_chosen or (first := next(record_batches(source, 1), None)) is None:
        return {}
    by_key = {key(name): name for name in first.schema.names}
    lists = {name: first[name] for name in by_key.values() if _holds_lists(first, name)}
    own = {spec.name: by_key[key(spec.name)] for spec in request.inputs if key(spec.name) in by_key}
    lacking = {spec.name for spec in request.inputs} - set(own)
    if own.get(IDS) in lists:
        if lacking - {MASK, TYPES, POSITIONS}:
            return {}
    else:
        large = [name for name, cells in lists.items() if _is_tensor(cells)]
        if lacking and len(request.inputs) == len(large) == 1:
            own = {request.inputs[0].name: large[0]}
        elif lacking or not set(large) & set(own.values()):
            return {}
    names = [options.label_column] if options.label_column else SURE_LABEL_NAMES
    label = next((by_key[key(name)] for name in names if key(name) in by_key), None)
    return own | ({LABELS: label} if label in lists and request.needs_labels and label is not None else {})


def _holds_lists(batch: pa.RecordBatch, name: str) -> bool:
    return batch.schema.names.count(name) == 1 and is_list(batch[name].type)


def _is_tensor(cells: pa.Array) -> bool:
    """Whether lists are too deep or too long to be columns of features."""
    cell = cells[0].as_py() or []
    return (
        hasattr(cells.type, "shape")
        or len(cell) > LONGEST_LIST
        or any(isinstance(item, list) for item in cell)
    )


def read_tensors(
    source: Any, columns: Mapping[str, str], request: ReadRequest, options: TableOptions
) -> Dataset:
    """Reads cells that are tensors. `columns` is what `input_columns` found."""
    table, config = typed_table(source, options, spread=False), hub.model_config(request.model_path)
    bound = {role: [table.column(name)] for role, name in columns.items()}
    samples, labels = _samples(source, table, columns), None
    label: int | None
    if LABELS in bound:
        [label] = bound.pop(LABELS)
    elif request.needs_labels:
        label = label_column(table, options, list(chain(*bound.values())), lambda: None)
    else:
        label = None
    table.tell(bound, label)
    embeds = IDS in columns and specs.embeds(request)
    if label is not None and LABELS not in columns:
        classes = None if embeds else specs.class_count(request)
        labels = read_labels(table, label, options, config_names(config), classes, options.decimal)
        samples = (sample | {LABELS: np.asarray(each)} for sample, each in zip(samples, labels, strict=True))

    # Padding needs a mask, and the model's own pad token, by which some classifiers find the last real one.
    has_mask = any(spec.name == MASK for spec in request.inputs)
    pad = config.get("pad_token_id") if IDS in columns and has_mask else None
    groups = chunks(
        samples,
        request.batch_size,
        lambda sample: tuple(array.shape[0 if pad is None else 1 :] for array in sample.values()),
    )
    batches = (_batch(group, request, pad) for group in groups)
    if embeds and label is not None:  # the labels are not for this model
        return Dataset(batches, "embedding-similarity")
    return Dataset(batches, single_score_metric(labels, request, "spearman" if IDS in columns else "rmse"))


def _samples(source: Any, table: Table, columns: Mapping[str, str]) -> Iterator[Sample]:
    rows = ((batch, row) for batch in record_batches(source, ROWS) for row in range(batch.num_rows))
    for number, (batch, row) in enumerate(rows):
        sample: Sample = {}
        for role, name in columns.items():
            array = _array(batch[name], row) if name in batch.schema.names else None
            if array is None or (role in (MASK, TYPES) and array.shape != sample.get(IDS, array).shape):
                fault = "is empty, or is no array of numbers" if array is None else f"is not as long as {IDS}"
                raise InputError(f"{table.place(number, table.column(name))}: the cell {fault}. Correct it.")
            sample[role] = array
        if IDS in sample:
            ids = sample[IDS]
            usual = {MASK: np.ones_like(ids), TYPES: np.zeros_like(ids), POSITIONS: np.indices(ids.shape)[-1]}
            sample = usual | sample
        yield sample


def _array(column: pa.Array, row: int) -> Array | None:
    try:
        array = np.asarray(getattr(column, "storage", column)[row].as_py())
    except ValueError:  # its rows differ in length
        return None
    if array.dtype.kind not in "biuf" or not array.size:
        return None
    return array.reshape(column.type.shape) if isinstance(column.type, pa.FixedShapeTensorType) else array


def _batch(samples: Sequence[Sample], request: ReadRequest, pad: int | None) -> Batch:
    length = max(specs.fixed(spec, 1) or 1 for spec in request.inputs)

    def stacked(role: str) -> Array:
        arrays = [sample[role] for sample in samples]
        if pad is None or any(sample[role].shape != sample[IDS].shape for sample in samples):
            if len({array.shape for array in arrays}) > 1:
                raise InputError(f"The samples' {role or 'labels'} differ in shape. Pad them.")
            return np.stack(arrays)
        return padded(arrays, {IDS: pad, LABELS: IGNORED}.get(role, 0), length)

    inputs = {spec.name: stacked(spec.name) for spec in request.inputs}
    return Batch(inputs, stacked(LABELS) if LABELS in samples[0] else None)
