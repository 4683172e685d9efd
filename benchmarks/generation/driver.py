"""The suite and its tables."""

from __future__ import annotations

from benchmarks.generation.rows import MODELS, ROWS
from benchmarks.markdown import table
from benchmarks.suite import Figures, Suite

QUALITY = {"wer": "WER {:.2%}", "chrf": "chrF {:.4f}"}


def _compared(found: Figures, decoders: bool) -> Figures:
    """The figures of the language models' rows, or of the others', each with its speed."""
    return {
        name: found[name] | found[f"{row.key}-speed"].get(name, {})
        for name, row in ROWS.items()
        if row.model.compared and (row.model.kind == "decoder") == decoders
    }


def _cell(figures: Figures, key: str, form: str) -> str:
    return form.format(figures[key]) if key in figures else ""


def _language(found: Figures) -> str:
    lines = (
        [
            ROWS[name].title,
            f"{figures['size_bytes'] / 1e6:.1f}",
            _cell(figures, "kl", "{:.4f}").lstrip("-"),  # rounding takes a float model's just below zero
            f"{figures['perplexity']:.2f}",
            _cell(figures, "speed_up", "{:.2f}×"),
        ]
        for name, figures in _compared(found, decoders=True).items()
    )
    return table(["Tool", "MB", "KL", "Perplexity", "Speed-up"], lines)


def _texts(found: Figures) -> str:
    lines = (
        [
            ROWS[name].model.title,
            ROWS[name].title,
            f"{figures['size_bytes'] / 1e6:.1f}",
            QUALITY[ROWS[name].model.metric].format(figures["metric"]),
            f"{figures['speed_up']:.2f}×",
        ]
        for name, figures in _compared(found, decoders=False).items()
    )
    return table(["Model", "Tool", "MB", "Quality", "Speed-up"], lines)


def _runs(found: Figures) -> str:
    runs = {model.title: found[f"{key}-lpcore"]["run"] for key, model in MODELS.items()}
    lines = (
        [title, f"{run['seconds'] / 60:.1f} min", f"{run['peak_bytes'] / 1e6:.0f} MB"]
        for title, run in runs.items()
    )
    return table(["Model", "Time", "Peak memory"], lines)


SUITE = Suite(
    "generation",
    dict.fromkeys([*ROWS, *(f"{key}-speed" for key, model in MODELS.items() if model.compared)]),
    {"generation-language": _language, "generation-texts": _texts, "generation-runs": _runs},
    "generation-peers",
)
