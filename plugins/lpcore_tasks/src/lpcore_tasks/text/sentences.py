"""Sentences and pairs of sentences, from the columns of a table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lpcore import Array, Batch, Dataset, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import chunks
from lpcore_tasks.files import logger
from lpcore_tasks.labels import config_names, preview
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.features import single_score_metric
from lpcore_tasks.tables.labels import label_column, read_labels, sole_candidate
from lpcore_tasks.tables.numbers import is_numeric
from lpcore_tasks.tables.table import LABEL_NAMES, TEXT_NAMES, Table
from lpcore_tasks.text.feeding import Feeder, Sample
from lpcore_tasks.text.tokenizer import Framed


def read_sentences(table: Table, request: ReadRequest, options: TableOptions) -> Dataset:
    columns = [table.column(choice) for choice in options.text_columns] or _text_columns(table, options)
    texts = [table.columns[column] for column in columns]
    if empty := [column for column in columns if not any(table.columns[column])]:
        raise InputError(f"{table.path}: column {table.titles(empty)} is empty. Choose with --text-columns.")
    feeder = None if request.inputs[0].dtype == "str" else Feeder(request, options)
    if feeder and feeder.predicts_next_token:
        table.tell({"text": columns}, None)
        return Dataset(feeder.batches(map(Sample, sequences(table.path, texts, feeder))), "perplexity")

    labels = None
    label = (
        label_column(table, options, columns, lambda: sole_candidate(table, columns))
        if request.needs_labels
        else None
    )
    table.tell({"text": columns}, label)
    if label is not None:
        names = config_names(feeder.config if feeder else hub.model_config(request.model_path))
        classes = None if specs.embeds(request) else specs.class_count(request)
        labels = read_labels(table, label, options, names, classes, options.decimal)
    if feeder is None:
        return Dataset(_strings(texts, labels, request), single_score_metric(labels, request, "spearman"))

    def labelled(row: int, tokens: Framed) -> Sample:
        return Sample(tokens, None if labels is None else np.asarray(labels[row]))

    embeds = specs.embeds(request) if options.pairs == "auto" else options.pairs == "apart"
    if embeds and len(texts) == 2:
        interleaved = [text for pair in zip(*texts, strict=True) for text in pair]
        halves = [
            labelled(n // 2, tokens) for n, tokens in enumerate(sequences(table.path, [interleaved], feeder))
        ]
        whole_pairs = map(feeder.batch, chunks(halves, max(2, request.batch_size // 2 * 2)))
        return Dataset(whole_pairs, None if labels is None else "embedding-spearman")
    samples = (labelled(row, tokens) for row, tokens in enumerate(sequences(table.path, texts, feeder)))
    if embeds and labels is not None:  # the labels are not for this model
        return Dataset(feeder.batches(samples), "embedding-similarity")
    return Dataset(feeder.batches(samples), single_score_metric(labels, request, "spearman"))


def sequences(path: Path, columns: Sequence[Sequence[str]], feeder: Feeder) -> list[Framed]:
    """One sequence for each row of one or two columns, cut to the model's length."""
    room = feeder.tokenizer.room(feeder.max_length, len(columns))
    rows = list(zip(*map(feeder.tokenizer.encode, columns), strict=True))
    if cut := sum(sum(map(len, row)) > room for row in rows):
        logger.warning(
            "%s: %d of %d texts are cut to %d tokens (--max-length).", path, cut, len(rows), feeder.max_length
        )
    if blank := [number for number, row in enumerate(rows, 1) if not all(row)]:
        if room == feeder.max_length:  # with no special tokens either, the model would get nothing
            raise InputError(f"{path}: the text of sample {blank[0]} is empty. Fill it in or remove it.")
        logger.warning("%s: the text of samples %s is empty.", path, preview(blank))
    return [feeder.tokenizer.frame(*_truncated(row, room)) for row in rows]


def _truncated(texts: Sequence[list[int]], room: int) -> list[list[int]]:
    """The longer text of a pair gives way first."""
    if len(texts) == 1:
        return [texts[0][:room]]
    first, second = texts
    if len(first) > len(second):
        return _truncated([second, first], room)[::-1]
    first = first[: max(room // 2, room - len(second))]
    return [first, second[: room - len(first)]]


def _strings(texts: Sequence[Sequence[str]], labels: Array | None, request: ReadRequest) -> Iterator[Batch]:
    """For a model that tokenizes by itself."""
    if len(texts) != len(request.inputs):
        raise InputError(f"The model takes {len(request.inputs)} texts. Choose as many with --text-columns.")
    for rows in chunks(range(len(texts[0])), request.batch_size):
        inputs = {
            spec.name: np.array([column[row] for row in rows]).reshape(
                -1, *[1] * (len(spec.shape or "n") - 1)
            )
            for spec, column in zip(request.inputs, texts, strict=True)
        }
        yield Batch(inputs, None if labels is None else labels[rows])


def _text_columns(table: Table, options: TableOptions) -> list[int]:
    chosen = options.label_column
    labels = [table.column(chosen)] if chosen and not options.unlabelled else table.named(LABEL_NAMES)
    worded = [column for column in table.unclaimed(labels) if not is_numeric(table.columns[column])]
    named = [column for column in table.named(TEXT_NAMES) if column not in labels]
    prose = [column for column in worded if _is_prose(table.columns[column])]
    found = named or prose or worded
    if not 1 <= len(found) <= 2 or (found is worded and len(found) > 1):
        doubt = (
            f"any of the columns {table.titles(found)} could be the text" if found else "no column holds text"
        )
        raise InputError(f"{table.path}: {doubt}. Choose one, or the two of a pair, with --text-columns.")
    if unused := [column for column in prose if column not in found]:
        logger.warning(
            "%s: the text in %s is not used. --text-columns chooses.", table.path, table.titles(unused)
        )
    return found


def _is_prose(cells: Sequence[str]) -> bool:
    """Several words, or a script without spaces, and more varied than labels are."""
    sample = cells[:200]
    wordy = sum(" " in cell or not cell.isascii() for cell in sample)
    return 4 * wordy > len(sample) and (4 * len(set(sample)) > len(sample) or max(map(len, sample)) > 40)
