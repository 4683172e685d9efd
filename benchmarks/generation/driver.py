"""The cases, and tables of their figures."""

from __future__ import annotations

from typing import Any

from benchmarks.generation.rows import ALL_INT4, MODELS, ROWS
from benchmarks.markdown import table
from benchmarks.suite import Suite

SUITE = Suite(
    "generation",
    dict.fromkeys([*ROWS, *(f"{key}-speed" for key in MODELS)]),
    "generation-peers",
    {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"},
)
METRICS = {"perplexity": "perplexity {:.3f}", "wer": "WER {:.2%}", "chrf": "chrF {:.4f}"}
LOSSES = {"perplexity": "{:+.3f}", "wer": "{:+.2%}", "chrf": "{:+.4f}"}

Figures = dict[str, Any]


def sections() -> dict[str, str]:
    found = SUITE.figures()
    rows = {
        name: found[name] | found.get(f"{row.key}-speed", {}).get(name, {})
        for name, row in ROWS.items()
        if name in found and (name == ALL_INT4 or not row.ablation)
    }
    scored = {name: figures for name, figures in rows.items() if "size_bytes" in figures}
    decoders = {name: figures for name, figures in scored.items() if ROWS[name].model.kind == "decoder"}
    return {
        "generation-language": _language(decoders),
        "generation-texts": _texts(
            {name: figures for name, figures in scored.items() if name not in decoders}
        ),
        "generation-runs": _runs(rows),
        "generation-ablation": table(
            ["Rounding", "MB", "KL", "Same top token"],
            (
                [row.ablation, f"{own['size_bytes'] / 1e6:.1f}", f"{own['kl']:.4f}", f"{own['same_top']:.1%}"]
                for name, row in ROWS.items()
                if row.ablation and (own := found.get(name))
            ),
        ),
    }


def _language(rows: dict[str, Figures]) -> str:
    head = ["Model", "Tool", "MB", "KL", "Same top token", "Perplexity"]
    head += ["First token", "ms a token", "Over genai's float"]
    lines = (
        [
            *_names(name),
            f"{figures['size_bytes'] / 1e6:.1f}",
            _cell(figures, "kl", "{:.4f}").lstrip("-"),  # rounding takes a float model's just below zero
            _cell(figures, "same_top", "{:.1%}"),
            _cell(figures, "perplexity", "{:.2f}"),
            _cell(figures, "first_token_ms", "{:.0f} ms"),
            _cell(figures, "token_ms", "{:.1f}"),
            _cell(figures, "speed_up", "{:.2f}×") if f"{ROWS[name].key}-genai-fp32" in rows else "",
        ]
        for name, figures in rows.items()
    )
    return table(head, lines)


def _texts(rows: dict[str, Figures]) -> str:
    lines = []
    for name, figures in rows.items():
        rival = rows.get(f"{ROWS[name].key}-ct2-int8", {}).get("speed_up")
        lines.append(
            [
                *_names(name),
                f"{figures['size_bytes'] / 1e6:.1f}",
                METRICS[ROWS[name].model.metric].format(figures["metric"]),
                _cell(figures, "latency_ms", "{:.0f}"),
                _cell(figures, "speed_up", "{:.2f}×"),
                f"{figures['speed_up'] / rival:.2f}×" if rival and "speed_up" in figures else "",
            ]
        )
    return table(
        ["Model", "Tool", "MB", "Quality", "ms a sample", "Over float", "Over CTranslate2's int8"], lines
    )


def _runs(rows: dict[str, Figures]) -> str:
    head = ["Model", "Command", "Status", "Time", "Peak memory", "Float model", "Smaller", "Speed-up"]
    head += ["Reported interval of the loss", "Loss, unseen"]
    lines = []
    for name, figures in rows.items():
        if (run := figures.get("run")) and not ROWS[name].ablation:
            status = f"`{figures['status']}`" if figures["status"] else run["outcome"]
            line = [
                *_names(name),
                status,
                f"{run['seconds'] / 60:.1f} min",
                f"{run['peak_bytes'] / 1e6:.0f} MB",
            ]
            if figures["saved"]:
                line += _gains(figures) + _loss(name, figures, rows.get(f"{ROWS[name].key}-float"))
            lines.append(line + [""] * (len(head) - len(line)))
    return table(head, lines)


def _gains(figures: Figures) -> list[str]:
    """As lpcore reports them: over its own float export, on the run's threads."""
    size, best = figures["baseline"]["size_bytes"], figures["best"]
    speed_up = f"{best['speedup']['value']:.2f}×" if best["speedup"] else ""
    return [f"{size / 1e6:.0f} MB", f"{size / best['size_bytes']:.2f}×", speed_up]


def _loss(name: str, figures: Figures, original: Figures | None) -> list[str]:
    if not (original and figures["certainty"]):
        return []
    metric, (low, high) = ROWS[name].model.metric, figures["certainty"]["interval"]
    loss = (figures["metric"] - original["metric"]) * (-1 if metric == "chrf" else 1)
    show = LOSSES[metric].format
    cells = [
        f"{show(low)} to {show(high)}",
        show(loss) + (", within" if low <= loss <= high else ", **outside**"),
    ]
    return [cell.replace("-", "−") for cell in cells]


def _names(name: str) -> list[str]:
    return [ROWS[name].model.hub_name.partition("/")[2], ROWS[name].title]


def _cell(figures: Figures, key: str, form: str) -> str:
    return form.format(figures[key]) if key in figures else ""
