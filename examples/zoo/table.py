"""The zoo's tables, from the output folders."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from benchmarks.markdown import table
from examples.zoo.entries import ENTRIES, FOLDER, Entry

SCORED = ["Entry", "Model", "Metric", "Before", "After", "Size, MB", "Status"]
UNSCORED = ["Entry", "Model", "Weights", "`fidelity`", "Status"]
# By marker in the page: the kinds of weights that a table has, and its columns.
TABLES = {
    "zoo-pretrained": (("pretrained",), SCORED),
    "zoo-fitted": (("fitted head", "trained here"), SCORED),
    "zoo-unscored": (("seeded", "weak head"), UNSCORED),
}


def finished(folder: Path) -> dict[str, Any] | None:
    """The result of a run that needs no resuming."""
    file = folder / "result.json"
    result = json.loads(file.read_text("utf-8")) if file.exists() else None
    return result if result and result["status"] != "interrupted" else None


def _cells(entry: Entry, result: dict[str, Any] | None) -> dict[str, str]:
    """The entry's cells by column."""
    cells = {"Entry": f"`{entry.name}`", "Model": entry.title, "Weights": entry.weights}
    if not result:
        return cells | {"Status": "not run"}
    before, after = result["baseline"], result["best"] or {}
    samples = (result["certainty"] or {}).get("samples")
    score = f"{after['metric']:.4g}" if after else ""
    return cells | {
        "Metric": result["metric"] + (f", of {samples:,}" if samples else ""),
        "Before": f"{before['metric']:.4g}",
        "After": score,
        "`fidelity`": score,
        "Size, MB": " → ".join(f"{model['size_bytes'] / 1e6:.1f}" for model in (before, after) if model),
        "Status": f"`{result['status']}`",
    }


def tables(page: str) -> dict[str, str]:
    """The tables by marker. An entry that has no finished run here keeps the row that `page` has for it."""
    kept = {cells[0]: cells for line in page.splitlines() if len(cells := line[2:-2].split(" | ")) > 1}

    def row(entry: Entry, header: list[str]) -> list[str]:
        cells = _cells(entry, result := finished(FOLDER / entry.name))
        fresh = [cells.get(column, "") for column in header]
        return fresh if result else kept.get(fresh[0], fresh)

    return {
        marker: table(header, (row(entry, header) for entry in ENTRIES.values() if entry.weights in weights))
        for marker, (weights, header) in TABLES.items()
    }
