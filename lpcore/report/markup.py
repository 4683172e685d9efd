"""HTML in which every plain string stays text: only what `tag` made counts as markup."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import TypeAlias

SHOWN_ROWS, LISTED_NAMES = 12, 3
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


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
    pairs = attributes | ({"class": kind} if kind else {})
    opening = "".join(f' {key}="{render(value)}"' for key, value in pairs.items())
    return Markup(f"<{name}{opening}>{render(content)}</{name}>")


def section(title: str, *content: Content) -> Markup | None:
    """None where there is nothing to show."""
    body = render(content)
    return tag("section", tag("h2", title), body) if body else None


def note(*content: Content) -> Markup:
    return tag("p", *content, kind="note")


def code(text: str) -> Markup:
    return tag("code", text)


def badge(text: str, tone: str) -> Markup:
    return tag("span", text, kind=f"badge {tone}")


def meter(share: float) -> Markup:
    filled = tag("span", style=f"width:{100 * min(max(share, 0), 1):.1f}%")
    return tag("span", filled, kind="meter")


def folded(summary: str, *content: Content) -> Markup:
    return tag("details", tag("summary", summary), *content)


def table(head: Sequence[str], rows: Iterable[Sequence[Content]], shown: int = SHOWN_ROWS) -> Markup | None:
    """A heading that starts with `>` is of numbers. Rows beyond `shown` are folded away, empty columns dropped."""
    cells = [[render(cell) for cell in row] for row in rows]
    columns = [n for n in range(len(head)) if any(row[n] for row in cells)]
    kinds = ["number" if heading.startswith(">") else None for heading in head]

    def part(rows: Sequence[Sequence[Markup]]) -> Markup:
        top = tag("tr", (tag("th", head[n].removeprefix(">"), kind=kinds[n]) for n in columns))
        body = (tag("tr", (tag("td", row[n], kind=kinds[n]) for n in columns)) for row in rows)
        return tag("div", tag("table", tag("thead", top), tag("tbody", body)), kind="scroll")

    if len(cells) <= shown + 3:
        return part(cells) if cells else None
    return render([part(cells[:shown]), folded(f"{len(cells) - shown} more", part(cells[shown:]))])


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
