"""The answers whose text changed most, with the words that differ marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from lpcore import Quote
from lpcore.measure.quoting import Reworded
from lpcore.report import words
from lpcore.report.markup import Content, Markup, facts, folded, note, section, tag, verbatim

TITLE = "Text that changed"
SHOWN = 5
NO_TEXT = tag("span", "No text", kind="note")
# A word, or else one character, as in the scripts of East Asia that have no spaces.
_PIECE = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|.", re.DOTALL)


def quotes(reworded: Reworded, samples: int) -> Markup | None:
    if not reworded.count:
        return section(TITLE, tag("p", "Every answer is the same as the original's."))
    listed = [_quote(place, quote) for place, quote in reworded.most]
    which = f" These {len(listed)} changed most." if len(listed) < reworded.count else ""
    return section(
        TITLE,
        tag(
            "p",
            f"The text differs from the original's in {reworded.count:,} of {words.count(samples, 'sample')}.{which}",
        ),
        listed[:SHOWN],
        folded(f"{len(listed) - SHOWN} more", listed[SHOWN:]) if listed[SHOWN:] else None,
        note("Samples count from 0, in the data's order."),
    )


def _quote(place: int, quote: Quote) -> Markup:
    rows: dict[str, Content] = {
        f"Sample {place}": quote.given or " ",
        "Expected": quote.expected,
        "Original": list(_marked(quote, "del")) or NO_TEXT,
        "Chosen": list(_marked(quote, "ins")) or NO_TEXT,
    }
    return tag("div", facts((name, text and verbatim(text)) for name, text in rows.items()), kind="quote")


def _marked(quote: Quote, mark: str) -> Iterator[Content]:
    """The original's text for `del`, or the chosen model's for `ins`, with that tag on what the other lacks."""
    before, after = _PIECE.findall(quote.original), _PIECE.findall(quote.answer)
    for change, start, end, first, last in SequenceMatcher(str.isspace, before, after, False).get_opcodes():
        if text := "".join(before[start:end] if mark == "del" else after[first:last]):
            yield text if change == "equal" else tag(mark, text)
