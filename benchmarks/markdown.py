"""Markdown tables, their cells, and their places in a page."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def change(before: float, after: float) -> str:
    return f"{after / before - 1:+.2%}".replace("-", "−")


def keeps_loss(original: dict[str, Any], model: dict[str, Any], max_loss: float) -> bool:
    # Rounded, so that a loss exactly at the limit passes.
    return bool(round(1 - model["metric"] / original["metric"], 9) <= max_loss)


def speed_up(original: dict[str, Any], model: dict[str, Any], max_loss: float, note: str = "") -> str:
    """A model's speed-up with the note in brackets, struck out if the model loses too much."""
    text = f"{model['speed_up']:.2f}×" + (f" ({note})" if note else "")
    return text if keeps_loss(original, model, max_loss) else f"<del>{text}</del>"


def rewrite(page: Path, parts: dict[str, str]) -> None:
    """Puts each part between its `<!-- benchmarks:NAME -->` and `<!-- /benchmarks:NAME -->`."""
    text = page.read_text("utf-8")
    for name, part in parts.items():
        between = rf"(?<=<!-- benchmarks:{name} -->).*?(?=<!-- /benchmarks:{name} -->)"
        if not (match := re.search(between, text, re.DOTALL)):
            raise SystemExit(f"{page} has no place marked <!-- benchmarks:{name} -->.")
        text = f"{text[: match.start()]}\n\n{part}\n\n{text[match.end() :]}"
    page.write_text(text, "utf-8")
