"""CoNLL: a word and its tag on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from lpcore import Dataset, InputError, ReadRequest
from lpcore_tasks.files import empty, logger, read_text
from lpcore_tasks.labels import IGNORED, config_names, given_names
from lpcore_tasks.options import TaggedTextOptions
from lpcore_tasks.tables.labels import label_column, read_labels
from lpcore_tasks.tables.numbers import is_numeric
from lpcore_tasks.tables.table import Table
from lpcore_tasks.text.feeding import Feeder, Sample

_NOT_A_WORD = re.compile(r"-DOCSTART-|# (\S+ ?=|id\s)")
_Word = tuple[list[int], int]  # its tokens and its tag


@frozen
class ConllReader:
    options: TaggedTextOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        table, sentences = _parse(path, self.options.encoding)
        feeder = Feeder(request, self.options)
        words = table.column(next(iter(self.options.text_columns), "1"))
        last = len(table.columns) - 1
        column = label_column(table, self.options, [words], lambda: None if last == words else last)
        if feeder.embeds or feeder.predicts_next_token:
            column = None  # the tags are not for this model
        names = given_names(self.options) or config_names(feeder.config)
        tags = [IGNORED] * len(sentences)
        if column is not None:
            if not names and not is_numeric(table.columns[column]):
                raise InputError(
                    f"Nothing tells which of the model's classes each tag of {path} is. List the tags in the "
                    "model's order with --label-names, or put the model's config.json beside the tokenizer."
                )
            tags = read_labels(table, column, self.options, names, None).tolist()

        # The space marks a word's start for byte-level tokenizers. A word of which nothing is left still
        # needs a token to carry its tag.
        stand_in, *pieces = feeder.tokenizer.encode([f" {word}" for word in ("?", *table.columns[words])])
        tagged = [(tokens or stand_in, tag) for tokens, tag in zip(pieces, tags, strict=True)]
        room = feeder.tokenizer.room(feeder.max_length, 1)
        groups = [
            [tagged[row] for row in rows] for _, rows in groupby(range(len(tags)), sentences.__getitem__)
        ]
        parts = [part for group in groups for part in _fitting(group, room)]
        if len(parts) > len(groups):
            logger.warning(
                "%s: sentences of over %d tokens (--max-length) are split.", path, feeder.max_length
            )
        batches = feeder.batches(_sample(part, feeder, labelled=column is not None) for part in parts)
        if column is None:
            return Dataset(batches, feeder.unlabelled_metric, feeder.companions)
        named = (evolve(batch, extras={"tags": np.tile(names, (batch.size, 1))}) for batch in batches)
        marks_entities = any(re.match("[BI]-", name) for name in names)
        return Dataset(
            named if names else batches, "entity-f1" if marks_entities else "top1", feeder.companions
        )


def _parse(path: Path, encoding: str | None) -> tuple[Table, list[int]]:
    """The words' lines as a table, and a number for each that is the same within a sentence."""
    rows, lines, sentences, sentence = [], [], [], 0
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if not line.strip() or _NOT_A_WORD.match(line.lstrip()):
            sentence += 1
        else:
            rows.append(re.split(r"[ \t]+", line.strip(" \t")))
            lines.append(number)
            sentences.append(sentence)
    if not rows:
        raise empty(path)
    width = Counter(map(len, rows)).most_common(1)[0][0]
    for number, row in zip(lines, rows, strict=True):
        if len(row) != width:
            raise InputError(
                f"{path}, line {number}, has {len(row)} columns where the others have {width}. "
                "Write one word and its tag on each line."
            )
    return Table(path, None, list(zip(*rows, strict=True)), lines), sentences


def _fitting(words: Sequence[_Word], room: int) -> Iterator[list[_Word]]:
    """A sentence in parts that the model can take, split between words."""
    part: list[_Word] = []
    used = 0
    for tokens, tag in words:
        if part and used + len(tokens) > room:
            yield part
            part, used = [], 0
        part.append((tokens[:room], tag))
        used += len(tokens)
    yield part


def _sample(words: Sequence[_Word], feeder: Feeder, *, labelled: bool) -> Sample:
    """A sentence as a sample. A word is scored on its first token."""
    framed = feeder.tokenizer.frame([token for tokens, _ in words for token in tokens])
    labels, position = np.full(len(framed.ids), IGNORED), framed.start
    for tokens, tag in words:
        labels[position] = tag
        position += len(tokens)
    return Sample(framed, labels if labelled else None)
