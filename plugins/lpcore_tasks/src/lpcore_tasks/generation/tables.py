"""Finds the prompts, conversations and references in a table."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from lpcore import Dataset, InputError, ReadRequest
from lpcore_tasks.generation.chat import Message
from lpcore_tasks.generation.feeding import GenerationFeeder
from lpcore_tasks.generation.prompts import Prompt, read_prompts
from lpcore_tasks.generation.running import read_running_text
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.labels import chosen_labels, sole_text_column, worded_columns
from lpcore_tasks.tables.numbers import is_numeric
from lpcore_tasks.tables.parsing import read_table
from lpcore_tasks.tables.table import ARRAY, BYTES, Table

# Usual names of columns, the better ones first.
CONVERSATIONS = ("messages", "conversation", "conversations")
PROMPTS = (
    *CONVERSATIONS,
    *("prompt", "instruction", "question", "query", "input", "inputs", "input_text", "source"),
    *("src", "article", "document", "dialogue", "text", "sentence"),
)
CONTEXTS = ("input", "context")  # what an instruction or a question is about
REFERENCES = (
    *("reference", "completion", "response", "output", "answer", "target", "targets", "target_text", "tgt"),
    *("translation", "summary", "highlights", "expected", "label", "labels"),
)


def read_prompt_table(source: Any, request: ReadRequest, options: TableOptions) -> Dataset:
    feeder, table = GenerationFeeder(request, options), _table(source, options)
    columns = _prompt_columns(table, options)
    if request.metric == "perplexity":
        table.tell({"text": columns}, None)
        text = "\n\n".join(filter(None, (_joined(table, columns, row) for row in range(len(table.lines)))))
        return read_running_text(table.path, text, feeder, options)
    is_labelled = request.needs_labels and not options.unlabelled
    reference = _reference_column(table, columns, options) if is_labelled else None
    table.tell({"prompts": columns}, reference)
    first = next(_prompts(table, columns, reference))
    is_labelled = is_labelled and (reference is not None or first.reference is not None)
    prompts = _prompts(table, columns, reference)
    return read_prompts(
        table.path,
        map(_referenced, prompts) if is_labelled else prompts,
        feeder,
        options,
        has_references=is_labelled,
    )


def _table(source: Any, options: TableOptions) -> Table:
    expected = [*options.text_columns, *PROMPTS, *CONTEXTS, *REFERENCES]
    table = read_table(source, options, expected, spread=False)
    is_unsure = table.names is None and table.delimiter and options.header is None and len(table.columns) > 1
    if is_unsure and all(_starts_with_name(column[:20]) for column in table.columns):
        return read_table(source, evolve(options, header=True), expected, spread=False)
    return table


def _starts_with_name(cells: Sequence[str]) -> bool:
    """Whether one word stands above sentences, as `en` and `de` do."""
    return cells[0].isidentifier() and cells[0].isascii() and 2 * sum(" " in c for c in cells) > len(cells)


def _prompt_columns(table: Table, options: TableOptions) -> list[int]:
    if options.text_columns:
        return [table.column(choice) for choice in options.text_columns]
    chosen = chosen_labels(table, options)
    if named := [column for column in table.named(PROMPTS) if column not in chosen]:
        asks = named[0] in table.named(("instruction", "question"))
        return [named[0], *(c for c in table.named(CONTEXTS)[:1] if asks and c not in chosen)]
    references = chosen or table.named(REFERENCES)[:1]
    found = worded_columns(table, references)
    if not 1 <= len(found) <= 2 - len(references):
        doubt = f"any of the columns {table.titles(found)} could be" if found else "no column holds"
        raise InputError(f"{table.path}: {doubt} the prompts. Choose with --text-columns.")
    return found[:1]


def _reference_column(table: Table, taken: Sequence[int], options: TableOptions) -> int | None:
    if options.label_column:
        return table.column(options.label_column)
    named = [
        column for column in table.named(REFERENCES) if column not in taken and any(table.columns[column])
    ]
    # Numbers under `label` are classes, and under `answer` they are what the model should say.
    classes = [column for column in table.named(("label", "labels")) if is_numeric(table.columns[column])]
    if named := [column for column in named if column not in classes]:
        return named[0]
    others = [] if taken[0] in table.named(CONVERSATIONS) else worded_columns(table, taken)
    return sole_text_column(table, others, "references")


def _joined(table: Table, columns: Sequence[int], row: int) -> str:
    cells = [table.columns[column][row] for column in columns]
    for column, cell in zip(columns, cells, strict=True):
        if cell in (ARRAY, BYTES):
            raise InputError(f"{table.place(row, column)} is not text. Choose with --text-columns.")
    return "\n\n".join(filter(None, cells))


def _prompts(table: Table, columns: Sequence[int], reference: int | None) -> Iterator[Prompt]:
    is_chat = columns[0] in table.named(CONVERSATIONS)
    for row in range(len(table.lines)):
        place, text = table.place(row, columns[0]), _joined(table, columns, row)
        expected = None if reference is None else _joined(table, [reference], row)
        if expected and (answers := _conversation(expected)):
            expected = answers[-1]["content"]
        messages = _conversation(text)
        if messages and messages[-1]["role"] == "assistant":
            last = messages.pop()["content"]
            expected = last if reference is None else expected
        if not messages and (is_chat or messages is not None):
            raise InputError(
                f"{place} is not a conversation with a prompt. Write it as a list such as "
                '[{"role": "user", "content": "Hello"}].'
            )
        yield Prompt(place, messages, expected) if messages else Prompt.of_text(place, text, expected)


def _conversation(cell: str) -> list[Message] | None:
    """The messages that a cell spells in JSON, if it does."""
    try:
        messages = json.loads(cell) if cell.startswith("[") else []
    except (ValueError, RecursionError):
        return None
    keys = ("role", "content")
    fit = all(isinstance(m, dict) and all(isinstance(m.get(key), str) for key in keys) for m in messages)
    return messages if messages and fit else None


def _referenced(prompt: Prompt) -> Prompt:
    if not prompt.reference:
        raise InputError(
            f"{prompt.place}: this prompt has no reference, and others do. Add it, or read none with "
            "--label-column none."
        )
    return prompt
