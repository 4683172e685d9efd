"""Finds the characters that each token of a text stands for, which `tokenizers` 1.0 does not report."""

import re
import unicodedata
from collections.abc import Sequence

from lpcore_tasks.text.tokenizer import Tokenizer

Span = tuple[int, int]


def located(text: str, tokenizer: Tokenizer) -> tuple[list[int], list[Span]]:
    """Tokens and their spans. Word by word, so that a token that cannot be placed upsets no other word."""
    words = list(re.finditer(r"(\s*)(\S+)", text.rstrip()))
    ids: list[int] = []
    spans: list[Span] = []
    for word, tokens in zip(words, tokenizer.encode([word[0] for word in words]), strict=True):
        inner = (
            [(0, len(word[2]))] if len(tokens) == 1 else _align(word[2], [*map(tokenizer.spelling, tokens)])
        )
        ids += tokens
        spans += [(word.start(2) + start, word.start(2) + end) for start, end in inner]
    return ids, spans


def _plain(text: str) -> str:
    """The text without the case and the accents that a tokenizer may have removed."""
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(c))


def _align(word: str, spellings: Sequence[str]) -> list[Span]:
    plain = "".join(map(_plain, word))
    origin = [*(index for index, character in enumerate(word) for _ in _plain(character)), len(word)]
    spans: list[Span] = []
    cursor, unplaced = 0, 0  # an unknown token, or part of a character's bytes, gets the gap that it leaves
    for spelling in map(_plain, spellings):
        start = plain.find(spelling, cursor) if spelling else -1
        if start < 0:
            unplaced += 1
            continue
        spans += [(origin[cursor], origin[start])] * unplaced
        cursor, unplaced = start + len(spelling), 0
        spans.append((origin[start], max(origin[cursor], origin[cursor - 1] + 1)))
    return spans + [(origin[cursor], len(word))] * unplaced
