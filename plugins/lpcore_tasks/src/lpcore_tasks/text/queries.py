"""Finds a table's queries, each with its passages and how relevant they are."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from unicodedata import normalize

from attrs import field, frozen

from lpcore import InputError
from lpcore_tasks.labels import fold, preview
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.labels import label_column, read_labels, sole_candidate, undecided
from lpcore_tasks.tables.numbers import is_numeric
from lpcore_tasks.tables.table import LABEL_NAMES, Table, key

QUERY_NAMES = ("query", "querytext", "question", "anchor")
PASSAGE_NAMES = (
    *("passage", "passagetext", "document", "doc", "context", "paragraph", "answer", "response", "positive"),
    *("text", "sentence"),
)
RELEVANCE_NAMES = (
    "relevance",
    "relevant",
    "isrelevant",
    "isselected",
    "rel",
    "grade",
    "judgement",
    "judgment",
)
JUDGEMENTS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "relevant"), 1.0),
    **dict.fromkeys(("0", "0.0", "false", "no", "irrelevant", "not relevant"), 0.0),
}
MOST_GRADES = 5
QUERY_ID_NAMES = ("qid", "queryid", "questionid")
CANDIDATE_NAMES = ("documents", "passages", "candidates")
_POSITIVE = re.compile(r"(pos|positive)(s|passages?|documents?)?\d*")
_NEGATIVE = re.compile(r"(neg|negative|hardnegative)(s|passages?|documents?)?\d*")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


@frozen
class Query:
    text: str
    passages: list[str] = field(factory=list)
    relevance: list[float] = field(factory=list)


@frozen
class Columns:
    """The columns of a table that may be a ranking."""

    query: int
    passages: Sequence[int]
    negatives: Sequence[int] = ()
    candidates: Sequence[int] = ()
    """Negative, except those that are also among the passages."""
    listed: bool = False
    """Whether the passages are positive ones, of which a cell may hold a list."""

    @property
    def texts(self) -> list[int]:
        return [self.query, *self.passages, *self.negatives, *self.candidates]


def named_columns(table: Table, options: TableOptions) -> Columns | None:
    """The columns of queries and passages, if their names are the usual ones."""
    chosen = [table.column(choice) for choice in options.text_columns]

    def worded(columns: Iterable[int]) -> list[int]:
        return [c for c in columns if (c in chosen or not chosen) and not is_numeric(table.columns[c])]

    def matching(pattern: re.Pattern[str]) -> list[int]:
        return worded(c for c, name in enumerate(table.names or ()) if pattern.fullmatch(key(name)))

    if not (queries := worded(table.named(QUERY_NAMES))):
        return None
    positives, negatives = matching(_POSITIVE), matching(_NEGATIVE)
    passages, candidates = worded(table.named(PASSAGE_NAMES))[:1], worded(table.named(CANDIDATE_NAMES))
    is_chosen = options.label_column and not options.unlabelled
    has_labels = is_chosen or table.named([*RELEVANCE_NAMES, *LABEL_NAMES])
    if len(positives) == 1 and has_labels and not (negatives or candidates):
        return Columns(queries[0], positives)
    if positives or (passages and negatives):
        if is_chosen:
            raise InputError(
                f"{table.path} has columns of positive or negative passages, and so no use for --label-column. "
                "Leave it out, or choose a query and one passage with --text-columns."
            )
        return Columns(queries[0], positives or passages, negatives, candidates, True)
    return Columns(queries[0], passages) if passages else None


def relevance_column(table: Table, options: TableOptions, columns: Columns) -> int | None:
    """The column that may say how relevant each passage is."""
    if columns.listed:
        return None
    if options.label_column is None and (named := table.named(RELEVANCE_NAMES)):
        return named[0]
    ids = [c for c, name in enumerate(table.names or ()) if re.search(r"(^[pq]|doc|[\W_])id$|Id$|ID$", name)]
    taken = [*columns.texts, *ids, *table.named(QUERY_ID_NAMES)]

    def may_grade(cells: Sequence[str]) -> bool:
        if is_numeric(cells):
            return True
        judged = set(zip(map(hash, _keys(table, columns)), map(hash, cells), strict=True))
        differs_within_queries = len(judged) > len(dict(judged))
        return differs_within_queries and len({word for _, word in judged}) <= MOST_GRADES

    taken += [column for column in table.unclaimed(taken) if not may_grade(table.columns[column])]
    return label_column(table, options, columns.texts, lambda: sole_candidate(table, taken))


def _keys(table: Table, columns: Columns) -> Iterable[tuple[str, str]]:
    """What tells each row's query from the others."""
    ids = table.named(QUERY_ID_NAMES)
    texts = (normalize("NFC", text) for text in table.columns[columns.query])
    return zip(table.columns[ids[0]] if ids else repeat(""), texts, strict=False)


def is_ranking(table: Table, columns: Columns, label: int) -> bool:
    """Whether labelled pairs are the candidates of queries, rather than classes or ratings.

    Those too repeat a text now and then: QNLI has a question once or twice.
    """
    is_plain = columns.query in table.named(["query"]) or label in table.named(RELEVANCE_NAMES)
    least = 2 if is_plain or columns.passages[0] in table.named(["passage", "document"]) else 3
    return len(table.lines) >= least * len(set(map(hash, _keys(table, columns))))


def is_retrieval(table: Table, columns: Columns, label: int | None) -> bool:
    """Whether each row is a query with a passage that answers it."""
    if label is not None:
        return all(JUDGEMENTS.get(fold(cell)) for cell in table.columns[label])
    return not table.named([*RELEVANCE_NAMES, *LABEL_NAMES]) and columns.passages != table.named(["sentence"])


def read_queries(table: Table, options: TableOptions, columns: Columns, label: int | None) -> list[Query]:
    """The queries in the order in which they first appear. Without labels, every passage is relevant."""
    grades = repeat(1.0) if label is None else _relevance(table, options, label)
    others = columns.texts[1:]
    rows = zip(_keys(table, columns), grades, *(table.columns[c] for c in columns.texts), strict=False)
    queries: dict[tuple[str, str], Query] = {}
    known: dict[str, str] = {}  # so that a passage is held once, however many queries have it
    for row, (name, grade, asked, *cells) in enumerate(rows):
        if not asked:
            raise InputError(f"{table.place(row, columns.query)}: the query is empty. Give it on every row.")
        query = queries.setdefault(name, Query(asked))
        found: list[tuple[str, float]] = []
        # Rows of triplets repeat a query's positive passage beside each negative one.
        held = set(query.passages) if columns.listed else set()
        for column, cell in zip(others, cells, strict=True):
            is_list = columns.listed or cell.startswith(('["', "['", "[{"))
            texts = _texts(cell, table.place(row, column)) if is_list else [cell]
            if label is not None and texts != [cell]:
                raise InputError(
                    f"{table.place(row, column)} holds a list. Give each passage a row with its relevance, or "
                    "put the lists in columns named positive and negative."
                )
            left_out = held | {text for text, _ in found} if column in columns.candidates else held
            found += [(t, grade * (column in columns.passages)) for t in texts if t not in left_out]
        query.passages.extend(known.setdefault(text, text) for text, _ in found)
        query.relevance.extend(grade for _, grade in found)
        if not query.passages:
            raise InputError(
                f"{table.place(row, others[0])}: the query has no passage. Add one or remove it."
            )
    return list(queries.values())


def _relevance(table: Table, options: TableOptions, column: int) -> list[float]:
    cells = table.columns[column]
    if not options.label_names and all(fold(cell) in JUDGEMENTS for cell in cells):
        return [JUDGEMENTS[fold(cell)] for cell in cells]
    if not (options.label_column or column in table.named([*RELEVANCE_NAMES, *LABEL_NAMES])):
        raise undecided(table, [column])  # such as a rank, in which less is better
    if not (options.label_names or is_numeric(cells) or "" in cells):
        raise InputError(
            f"{table.path}: the relevance is in words ({preview(sorted(set(cells)))}). List them from the least "
            "relevant to the most with --label-names."
        )
    grades = read_labels(table, column, options, (), 2, options.decimal)
    if grades.min() < 0:
        raise InputError(
            f"{table.place(int(grades.argmin()), column)}: a relevance is 0 or more, and this is {grades.min()}. "
            "Give irrelevant passages 0, or score the labels as ratings with another --metric."
        )
    return list(map(float, grades))


def _texts(cell: str, place: str) -> list[str]:
    """The texts of a cell: one, or a list as JSON, Python or NumPy writes it."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return [cell] if cell else []
    items = None
    with suppress(ValueError, RecursionError):
        items = json.loads(cell)
    if items is None and re.fullmatch(rf"\[(?:\s*+{_QUOTED}\s*+,?)+\]", cell):
        with suppress(ValueError, SyntaxError):
            items = list(map(ast.literal_eval, re.findall(_QUOTED, cell)))
    if items is None:
        return [cell]
    texts = [item.get("text") if isinstance(item, dict) else item for item in items]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"{place}: {cell[:60]!r} is not a list of texts. Give the passages themselves.")
    return [str(text).strip() for text in texts]
