"""Keeps the answers whose text changed most, short enough for the journal."""

from collections.abc import Sequence

from attrs import evolve, frozen

from lpcore.contracts.metric import Quote

MOST_QUOTES = 10
LONGEST_TEXT = 600
LEAD_IN = 100  # characters that are kept before the first difference


@frozen
class Reworded:
    """The samples whose text differs from the original's, whether or not their score does."""

    count: int = 0
    most: tuple[tuple[int, Quote], ...] = ()
    """Each one's place in the data, and its quote. Those that changed most come first."""

    def including(self, places: Sequence[int], quotes: Sequence[Quote]) -> "Reworded":
        new = [(place, _short(q)) for place, q in zip(places, quotes, strict=False) if q.answer != q.original]
        most = sorted([*self.most, *new], key=lambda pair: (-pair[1].change, pair[0]))
        return Reworded(self.count + len(new), tuple(most[:MOST_QUOTES]))


def _short(quote: Quote) -> Quote:
    """The quote cut to length. Long answers lose their common start first, so the difference stays in view."""
    answers = [quote.answer, quote.original]
    excess = max(map(len, answers)) - LONGEST_TEXT
    differing = (n for n, (one, other) in enumerate(zip(*answers, strict=False)) if one != other)
    start = max(0, min(excess, next(differing, min(map(len, answers))) - LEAD_IN))
    answer, original = (_cut(text, start) for text in answers)
    given, expected = (text and _cut(text) for text in (quote.given, quote.expected))
    return evolve(quote, answer=answer, original=original, given=given, expected=expected)


def _cut(text: str, start: int = 0) -> str:
    end = start + LONGEST_TEXT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
