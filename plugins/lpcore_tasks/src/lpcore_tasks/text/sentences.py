"""Sentences and pairs of sentences, from the columns of a table."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from attrs import evolve

from lpcore import Array, Batch, Dataset, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.batching import chunks
from lpcore_tasks.labels import config_names
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.features import single_score_metric
from lpcore_tasks.tables.labels import label_column, read_labels, sole_candidate
from lpcore_tasks.tables.table import Table
from lpcore_tasks.text.columns import text_columns
from lpcore_tasks.text.feeding import Feeder
from lpcore_tasks.text.ranking import read_ranking
from lpcore_tasks.text.sequences import sequences


def read_sentences(table: Table, request: ReadRequest, options: TableOptions) -> Dataset:
    if request.inputs[0].dtype == "str":
        columns = _filled_columns(table, options)
        labels = _labels(table, columns, request, options, None)
        texts = [table.columns[column] for column in columns]
        return Dataset(_strings(texts, labels, request), single_score_metric(labels, request, "spearman"))
    feeder = Feeder(request, options)
    return evolve(_tokenized(table, request, options, feeder), companions=feeder.companions)


def _tokenized(table: Table, request: ReadRequest, options: TableOptions, feeder: Feeder) -> Dataset:
    apart = feeder.embeds if options.pairs == "auto" else options.pairs == "apart"
    if not feeder.predicts_next_token and (
        ranking := read_ranking(table, request, options, feeder, apart=apart)
    ):
        return ranking
    columns = _filled_columns(table, options)
    rows = zip(*(table.columns[column] for column in columns), strict=True)
    if feeder.predicts_next_token:
        table.tell({"text": columns}, None)
        return Dataset(feeder.batches(sequences(table.path, rows, feeder)), "perplexity")

    labels = _labels(table, columns, request, options, feeder)
    each = len(columns) if apart else 1
    samples = sequences(table.path, ([text] for text in chain.from_iterable(rows)) if apart else rows, feeder)
    metric = feeder.unlabelled_metric
    if labels is not None:
        if apart:
            feeder.check_pooling()
        samples = (evolve(sample, label=np.asarray(labels[n // each])) for n, sample in enumerate(samples))
        # The labels of single texts are not for an embedding model.
        of_embeddings = "embedding-spearman" if each == 2 else "embedding-similarity"
        metric = of_embeddings if apart else single_score_metric(labels, request, "spearman")
    return Dataset(feeder.whole(chunks(samples, 2)) if each == 2 else feeder.batches(samples), metric)


def _filled_columns(table: Table, options: TableOptions) -> list[int]:
    columns = text_columns(table, options)
    if empty := [column for column in columns if not any(table.columns[column])]:
        raise InputError(f"{table.path}: column {table.titles(empty)} is empty. Choose with --text-columns.")
    return columns


def _labels(
    table: Table, columns: Sequence[int], request: ReadRequest, options: TableOptions, feeder: Feeder | None
) -> Array | None:
    label = None
    if request.needs_labels:
        label = label_column(table, options, columns, lambda: sole_candidate(table, columns))
    table.tell({"text": columns}, label)
    if label is None:
        return None
    names = config_names(feeder.config if feeder else hub.model_config(request.model_path))
    classes = None if (feeder.embeds if feeder else specs.embeds(request)) else specs.class_count(request)
    return read_labels(table, label, options, names, classes, options.decimal)


def _strings(texts: Sequence[Sequence[str]], labels: Array | None, request: ReadRequest) -> Iterator[Batch]:
    """Batches of plain strings, for a model that tokenizes by itself."""
    if len(texts) != len(request.inputs):
        raise InputError(f"The model takes {len(request.inputs)} texts. Choose as many with --text-columns.")
    for chunk in chunks(enumerate(zip(*texts, strict=True)), request.batch_size):
        numbers, rows = zip(*chunk, strict=True)
        inputs = {
            spec.name: np.array(column).reshape(-1, *[1] * (len(spec.shape or "n") - 1))
            for spec, column in zip(request.inputs, zip(*rows, strict=True), strict=True)
        }
        yield Batch(inputs, None if labels is None else labels[list(numbers)])
