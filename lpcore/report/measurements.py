"""What every kind of run measures: changed samples, latency, and the machine."""

from typing import Any

import numpy as np

from lpcore import Timing
from lpcore.measure.evaluation import Score
from lpcore.report import plots, words
from lpcore.report.markup import Markup, facts, note, section, table, tag
from lpcore.report.quotes import quotes
from lpcore.report.stored import StoredRun
from lpcore.search import questions


def _chosen_score(run: StoredRun) -> Score | None:
    if not run.chosen:
        return None
    recipe = run.chosen.recipe
    rescored = (
        found for asked, found in run.journal.each(questions.rescore) if found and asked["recipe"] == recipe
    )
    scored = [run.journal.recall(questions.score(recipe)), *rescored][-1]
    return scored.score if scored else None


def changed_text(run: StoredRun) -> Markup | None:
    score = _chosen_score(run)
    return quotes(score.reworded, score.samples) if score and score.reworded else None


def changed_samples(run: StoredRun) -> Markup | None:
    score, baseline = _chosen_score(run), run.journal.recall(questions.baseline())
    if not (baseline and score and (changes := score.changes)):
        return None
    total, listed = score.samples or baseline.samples, changes.largest
    if not changes.count:
        return section("Samples that changed", tag("p", "No sample's score differs from the original's."))
    which = f" These are the {len(listed)} worst." if len(listed) < changes.count else ""
    text = (
        f"{changes.count:,} of {words.count(total, 'sample')} score differently than in the original.{which}"
    )
    if all(after is None for _, _, after in listed):
        shown: Markup | None = tag("p", f"Worst first: {', '.join(str(place) for place, _, _ in listed)}.")
    elif all({before, after} == {0, 1} for _, before, after in listed):  # hits and misses
        turns = {"1 → 0": [n for n, old, _ in listed if old], "0 → 1": [n for n, old, _ in listed if not old]}
        rows = ([turn, str(len(ns)), ", ".join(map(str, sorted(ns)))] for turn, ns in turns.items() if ns)
        shown = table([f"Score on {run.metric}", ">Count", "Samples"], rows)
    else:
        cells = (
            [str(place), *(None if s is None else f"{s:.6g}" for s in scores)] for place, *scores in listed
        )
        shown = table(["Sample", ">Original", ">Chosen"], cells, shown=5)
    return section(
        "Samples that changed", tag("p", text), shown, note("Samples count from 0, in the data's order.")
    )


def timings(run: StoredRun) -> list[tuple[str, Timing, str]]:
    """The name, timing and colour of the original and of the chosen model, where they were timed."""
    found = (run.reading.original_timing, run.reading.timing) if run.reading else ()
    sides = zip(("Original", "Chosen"), found, (plots.GREY, plots.BLUE), strict=False)
    return [(name, timing, colour) for name, timing, colour in sides if timing and timing.sample_ms]


def time_title(run: StoredRun) -> str:
    conditions = words.conditions(None, run.batch_size, run.settings.get("threads"))
    return f"Milliseconds ({conditions})" if conditions else "Milliseconds"


def latency(run: StoredRun) -> Markup | None:
    if not (timed := timings(run)):
        return None
    if served := timed[0][1].percentiles:
        about = "The times of single requests, thinned to evenly spaced ranks."
        head, figures = list(served), [list((timing.percentiles or {}).values()) for _, timing, _ in timed]
    else:
        about = "The two models took turns on the same batches. Each dot is a turn's time for one batch."
        head = ["Fastest", "Lower quartile", "Median", "Upper quartile", "Slowest"]
        figures = [np.quantile(timing.sample_ms, np.linspace(0, 1, 5)).tolist() for _, timing, _ in timed]
    rows = ([name, *map(words.milliseconds, own)] for (name, _, _), own in zip(timed, figures, strict=True))
    return section(
        "Latency",
        note(about, " A box holds the middle half, and its line is the median."),
        plots.distributions(
            [(name, timing.sample_ms, colour) for name, timing, colour in timed], time_title(run)
        ),
        table(["Model", *(f">{heading}" for heading in head)], rows),
    )


def machine_words(run: StoredRun) -> str | None:
    machine: Any = run.result and run.result.machine
    return machine and f"{machine['processor']}, {words.count(machine['cpus'], 'CPU')}, {machine['system']}"


def device_words(run: StoredRun) -> str | None:
    device = run.result.device if run.result else None
    return f"{device.name} ({device.software})" if device else None


def environment(run: StoredRun) -> Markup | None:
    result = run.result
    stated = {**run.settings, **({"backend": result.backend, "timer": result.timer} if result else {})}
    versions = {"Python": result.machine["python"], **result.versions} if result else {}
    pairs = [
        ("Machine", machine_words(run)),
        ("Device", device_words(run)),
        ("Versions", ", ".join(f"{name} {version}" for name, version in versions.items())),
        *(
            (name.capitalize(), str(stated[name]))
            for name in ("backend", "timer", "target", "threads", "seed")
            if stated.get(name) is not None
        ),
        ("Options", ", ".join(f"{name}={value}" for name, value in run.settings.get("set", {}).items())),
    ]
    return section("Machine and versions" if run.result else "Settings", facts(pairs))
