"""Figures as the report writes them."""

from lpcore.config.units import format_bytes, format_figure, format_milliseconds
from lpcore.report.markup import Markup, badge
from lpcore.report.stored import StoredRun
from lpcore.report.summary import loss_words

STATUSES = {
    "met": ("Goal met", "good"),
    "no_gain": ("No gain", "warn"),
    "not_met": ("Goal not met", "bad"),
    "interrupted": ("Interrupted", "warn"),
    None: ("Unfinished", "warn"),
}
JOBS = {"quantization": "Quantization", "pruning": "Pruning", "runtime": "Runtime settings"}
GAINS = {"latency": "as fast", "throughput": "the throughput", "size": "smaller", "memory": "less memory"}


def status(run: StoredRun) -> Markup:
    return badge(*STATUSES[run.result.get("status")])


def job(run: StoredRun) -> str:
    own = JOBS.get(run.space, run.space)
    return f"{job(run.stages[-1])}, then {own.lower()}" if run.stages else own


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def milliseconds(value: float | None) -> str | None:
    return None if value is None else format_milliseconds(value)


def size(value: float | None) -> str | None:
    return None if value is None else format_bytes(value)


def score(value: float | None) -> str | None:
    return None if value is None else format_figure(value)


def loss(run: StoredRun, value: float) -> str:
    return loss_words(value, run.baseline or 0).replace("-", "−")


def gained_in(run: StoredRun) -> str:
    """What a trial's gain is a gain in."""
    objective = run.objective
    if objective == "accuracy":
        objective = "latency" if run.settings.get("max_latency") else "size"
    counted = any(reading["objective"] is None for _, reading in run.answers("measure"))
    return "counted cost" if counted else objective


def gain(run: StoredRun, value: float) -> str:
    measure = gained_in(run)
    if measure == "size" and value < 1:
        return f"{1 / value:.2f}× larger"
    return f"{value:.2f}× {GAINS.get(measure, f'better on {measure}')}"
