"""HTML in which every plain string stays text: only what `tag` made counts as markup."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import TypeAlias

SHOWN_ROWS, LISTED_NAMES = 12, 3
PHONE_LETTERS = 40  # a table whose columns need more is set as blocks on a narrow screen
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
PROSE = ("h1", "h3", "p", "dd", "td", "th", "code", "span", "div", "figcaption", "bdi")
# A flag, which a browser would break after its dashes; and a long name, which it would break anywhere.
UNBROKEN = re.compile(r"((?<!\w)--[a-z][a-z-]+|[^\s]{20,})")
JOINTS = re.compile(r"(?<=[/\\_.:=,])(?=[^\W_])")


class Markup(str):
    """Trusted. Any operation on it gives a plain string again, which is escaped."""


Content: TypeAlias = "str | Iterable[Content] | None"


def printable(text: str) -> str:
    return UNPRINTABLE.sub("\ufffd", text)


def render(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(printable(content)))
    return Markup("".join(map(render, content or ())))


def tag(name: str, *content: Content, kind: str | None = None, **attributes: str) -> Markup:
    """An element. `kind` is its class, and an underscore in an attribute's name stands for a dash."""
    pairs = attributes | ({"class": kind} if kind else {})
    opening = "".join(f' {key.replace("_", "-")}="{render(value)}"' for key, value in pairs.items())
    inner = _flowing(content) if name in PROSE else content
    return Markup(f"<{name}{opening}>{render(inner)}</{name}>")


def _flowing(content: Content) -> Content:
    """The content with its flags kept whole, and its long names free to break at their separators."""
    if isinstance(content, Markup) or not content:
        return content
    if not isinstance(content, str):
        return map(_flowing, content)

    def piece(text: str, is_unbroken: int) -> str:
        if is_unbroken and text.startswith("--"):
            return Markup(f'<span class="whole">{render(text)}</span>')
        return Markup("<wbr>".join(map(render, JOINTS.split(text)))) if is_unbroken else text

    return [piece(text, number % 2) for number, text in enumerate(UNBROKEN.split(content))]


def section(title: str, *content: Content) -> Markup | None:
    """A part of the page under a heading, or None where there is nothing to show."""
    body = render(content)
    return tag("section", tag("h2", title), body) if body else None


def note(*content: Content) -> Markup:
    """A paragraph in small print."""
    return tag("p", *content, kind="note")


def warning(*content: Content) -> Markup:
    return tag("p", *content, kind="warning")


def code(text: str) -> Markup:
    """A name, in a fixed-width font."""
    return tag("code", text)


def verbatim(*content: Content) -> Markup:
    """The user's own text, set apart from lpcore's: it keeps its direction, and is never reworded."""
    return tag("bdi", *content)


def badge(text: str, tone: str) -> Markup:
    """A label whose `tone` is `good`, `warn`, `bad` or empty."""
    return tag("span", text, kind=f"badge {tone}")


def meter(share: float) -> Markup:
    """A small bar, filled to a share between 0 and 1."""
    filled = tag("span", style=f"width:{100 * min(max(share, 0), 1):.1f}%")
    return tag("span", filled, kind="meter")


def folded(summary: str, *content: Content) -> Markup:
    """Content that shows once its summary is clicked."""
    return tag("details", tag("summary", summary), *content)


def table(head: Sequence[str], rows: Iterable[Sequence[Content]], shown: int = SHOWN_ROWS) -> Markup | None:
    """A table without its empty columns, whose rows beyond `shown` are folded away.

    A heading that starts with `>` is of numbers.
    """
    cells = [[render(_flowing(cell)) for cell in row] for row in rows]
    columns = [n for n in range(len(head)) if any(row[n] for row in cells)]
    kinds = ["number" if heading.startswith(">") else None for heading in head]
    titles = [heading.removeprefix(">") for heading in head]
    letters = sum(3 + max(len(titles[n]), *(_length(row[n]) for row in cells)) for n in columns)

    def part(rows: Sequence[Sequence[Markup]]) -> Markup:
        top = tag("tr", (tag("th", titles[n], kind=kinds[n]) for n in columns))
        body = (
            tag("tr", (tag("td", row[n], kind=kinds[n], data_heading=titles[n]) for n in columns))
            for row in rows
        )
        whole = tag("table", tag("thead", top), tag("tbody", body), kind="wide" * (letters > PHONE_LETTERS))
        return tag("div", whole, kind="scroll")

    if len(cells) <= shown + 3:
        return part(cells) if cells else None
    return render([part(cells[:shown]), folded(f"{len(cells) - shown} more", part(cells[shown:]))])


def _length(cell: Markup) -> int:
    return len(re.sub("<[^>]*>", "", cell))


def facts(pairs: Iterable[tuple[str, Content]]) -> Markup:
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in pairs if value))


def by_reason(title: str, reasons: Mapping[str, str]) -> Content:
    """A table of names, grouped by their reason."""
    alike = defaultdict(list)
    for name, reason in reasons.items():
        alike[reason].append(name)

    def listed(names: list[str]) -> Content:
        lines = [tag("div", code(name)) for name in names]
        return lines if len(names) <= LISTED_NAMES else folded(f"{len(names):,} names", lines)

    rows = ([str(len(names)), reason, listed(names)] for reason, names in alike.items())
    return [tag("h3", title), table([">Count", "Why", "Which"], rows)] if alike else None


def document(title: str, *content: Content) -> str:
    style = Markup((resources.files(__package__) / "style.css").read_text(encoding="utf-8"))
    metas = Markup(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    head = tag("head", metas, tag("title", title), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', tag('main', *content)), lang='en')}\n"
