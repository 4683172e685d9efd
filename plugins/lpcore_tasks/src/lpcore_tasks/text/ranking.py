"""Batches of whole queries with their passages, for a cross-encoder or an embedding model."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
from attrs import evolve

from lpcore import Dataset, InputError, ReadRequest
from lpcore_tasks import specs
from lpcore_tasks.files import logger
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.table import Table
from lpcore_tasks.text.columns import text_columns
from lpcore_tasks.text.feeding import Feeder, Sample
from lpcore_tasks.text.queries import (
    Columns,
    Query,
    is_ranking,
    is_retrieval,
    named_columns,
    read_queries,
    relevance_column,
)
from lpcore_tasks.text.sequences import sequences

METRICS = ("ndcg", "mrr")
MOST_EMBEDDINGS = 250_000  # that scoring a retrieval holds at once


def read_ranking(
    table: Table, request: ReadRequest, options: TableOptions, feeder: Feeder, *, apart: bool
) -> Dataset | None:
    """The table as a ranking, if it is one or the user's metric needs one. `apart` embeds each text alone."""
    metric = request.metric
    asked = metric in METRICS and request.needs_labels
    columns = named_columns(table, options) or (_unnamed_columns(table, options) if asked else None)
    if columns is None:
        return None
    if not request.needs_labels or (metric and not asked):
        is_ours = columns.listed or (apart and not request.needs_labels)
        return _unscored(table, options, columns, feeder, apart=apart) if is_ours else None

    label = relevance_column(table, options, columns)
    has_negatives = bool(columns.negatives or columns.candidates)
    is_whole = columns.listed or (asked and label is None) or is_retrieval(table, columns, label)
    retrieves = apart and is_whole and not has_negatives
    if not (retrieves or has_negatives):
        if label is None and asked:
            raise InputError(
                f"{table.path}: {metric} of a cross-encoder needs each passage's relevance. Add a column of "
                "labels, or of negative passages."
            )
        if label is None:
            return _unscored(table, options, columns, feeder, apart=apart) if columns.listed else None
        width = specs.output_width(request) or len(feeder.config.get("id2label") or ())
        gives_one_score = width == 1 or feeder.sentence_model.is_cross_encoder
        if not (asked or ((apart or gives_one_score) and is_ranking(table, columns, label))):
            return None
    if options.unlabelled and columns.listed:
        return _unscored(table, options, columns, feeder, apart=apart)

    queries = read_queries(table, options, columns, label)
    table.tell({"queries": [columns.query], "passages": columns.texts[1:]}, label)
    _check(table, queries, feeder, apart=apart, retrieves=retrieves)
    groups = _retrieved(table, queries, feeder) if retrieves else _labelled(table, queries, feeder, apart)
    return Dataset(feeder.whole(groups), "ndcg")


def _unnamed_columns(table: Table, options: TableOptions) -> Columns:
    found = text_columns(table, options)
    if len(found) != 2:
        raise InputError(
            f"{table.path}: a ranking needs a column of queries and one of passages. Choose them, in that "
            "order, with --text-columns."
        )
    return Columns(found[0], found[1:])


def _check(table: Table, queries: Sequence[Query], feeder: Feeder, *, apart: bool, retrieves: bool) -> None:
    if apart:
        feeder.check_pooling()
    if not feeder.pads:
        raise InputError(
            "A query's passages share a batch, and this model cannot be given padding. It needs an attention "
            "mask among its inputs, and pad_token_id in its config.json."
        )
    if retrieves:
        return
    if not (mixed := sum(min(query.relevance) < max(query.relevance) for query in queries)):
        raise InputError(
            f"{table.path}: no query has passages of different relevance, so there is nothing to rank. Repeat "
            "each query on a row for each of its passages, or choose another --metric."
        )
    hopeless = sum(not any(query.relevance) for query in queries)
    if apart and mixed < len(queries):
        text = "%s: %d of %d queries are not scored, since their passages are all equally relevant."
        logger.warning(text, table.path, len(queries) - mixed, len(queries))
    elif hopeless:
        logger.warning(
            "%s: %d of %d queries have no relevant passage, and score 0.", table.path, hopeless, len(queries)
        )


def _groups(table: Table, queries: Sequence[Query], feeder: Feeder, apart: bool) -> Iterator[list[Sample]]:
    """Each query's samples: the query and then its passages, or each passage joined to it."""
    if not apart:
        pairs = sequences(table.path, ((q.text, text) for q in queries for text in q.passages), feeder)
        yield from (list(islice(pairs, len(query.passages))) for query in queries)
        return
    asked = sequences(table.path, ([query.text] for query in queries), feeder, "query")
    passages = sequences(table.path, ([text] for q in queries for text in q.passages), feeder, "document")
    for query, sample in zip(queries, asked, strict=True):
        yield [sample, *islice(passages, len(query.passages))]


def _with(sample: Sample, **extras: int) -> Sample:
    return evolve(sample, extras={**sample.extras, **{name: np.asarray(n) for name, n in extras.items()}})


def _labelled(table: Table, queries: Sequence[Query], feeder: Feeder, apart: bool) -> Iterator[list[Sample]]:
    """Where the texts are apart, `is_passage` tells them from their query."""
    are_whole = all(grade % 1 == 0 for query in queries for grade in query.relevance)
    for number, (query, group) in enumerate(
        zip(queries, _groups(table, queries, feeder, apart), strict=True)
    ):
        labels = np.array([0] * apart + query.relevance, np.int64 if are_whole else np.float64)
        marked = (
            [_with(sample, is_passage=place > 0) for place, sample in enumerate(group)] if apart else group
        )
        yield [
            evolve(_with(sample, question=number), label=np.asarray(label))
            for sample, label in zip(marked, labels, strict=True)
        ]


def _retrieved(table: Table, queries: Sequence[Query], feeder: Feeder) -> Iterator[list[Sample]]:
    """Each query with its relevant passages, which are numbered. Those of all queries are what is searched."""
    distinct = [(query.text, list(dict.fromkeys(query.passages))) for query in queries]
    queries = [Query(text, passages, [1.0] * len(passages)) for text, passages in distinct]
    numbers = {text: n for n, text in enumerate(dict.fromkeys(t for q in queries for t in q.passages))}
    most = max(len(query.passages) for query in queries)
    if len(queries) * (1 + most) > MOST_EMBEDDINGS:
        raise InputError(
            f"{table.path}: {len(queries):,} queries with up to {most:,} passages each are too many to score as "
            "a retrieval. Give a sample of them, or choose --metric embedding-similarity."
        )
    logger.info("%s is a retrieval, with %d queries and %d passages.", table.path, len(queries), len(numbers))
    return (
        [
            _with(sample, passage=number, most_passages=most)
            for sample, number in zip(group, [-1, *map(numbers.__getitem__, query.passages)], strict=True)
        ]
        for query, group in zip(queries, _labelled(table, queries, feeder, True), strict=True)
    )


def _unscored(
    table: Table, options: TableOptions, columns: Columns, feeder: Feeder, *, apart: bool
) -> Dataset:
    """The same samples for calibration or another metric, in ordinary batches."""
    queries = read_queries(table, options, columns, None)
    table.tell({"queries": [columns.query], "passages": columns.texts[1:]}, None)
    samples = chain.from_iterable(_groups(table, queries, feeder, apart))
    if not apart and (columns.negatives or columns.candidates) and not options.unlabelled:
        grades = (np.asarray(int(grade)) for query in queries for grade in query.relevance)
        labelled = (evolve(sample, label=grade) for sample, grade in zip(samples, grades, strict=True))
        return Dataset(feeder.batches(labelled))
    return Dataset(feeder.batches(samples), feeder.unlabelled_metric)
