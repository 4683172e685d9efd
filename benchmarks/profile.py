"""Where lpcore's time to result goes, by its own journal."""

from __future__ import annotations

import json
from collections import Counter

from benchmarks import runs
from benchmarks.markdown import table
from benchmarks.paths import result_folder
from benchmarks.workloads import WORKLOADS

PARTS = {
    "Calibrating": ("layout",),
    "Scoring float": ("baseline",),
    "Scoring trials": ("score", "rescore"),
    "Checks": ("examine",),
    "Rounding and probes": ("probe", "site_errors"),
    "Timing": ("measure", "original_latency", "site_costs"),
}


def section() -> str:
    rows = []
    for workload in WORKLOADS.values():
        if (run := runs.recorded(workload, "lpcore")) and run.outcome == "finished":
            lines = (result_folder(workload.name, "lpcore") / "journal.jsonl").read_text().splitlines()[1:]
            seconds, counts = Counter[str](), Counter[str]()
            for entry in map(json.loads, lines):
                seconds[entry["question"]] += entry["seconds"]
                counts[entry["question"]] += 1
            parts = [sum(seconds[question] for question in questions) for questions in PARTS.values()]
            cells = (f"{part:.0f} s" for part in (*parts, run.seconds - sum(parts)))
            again = runs.recorded(workload, "lpcore-again")
            second = f"{again.seconds:.0f} s, {again.seconds / run.seconds:.2f}×" if again else ""
            memory = f"{(run.peak_bytes or 0) / 1e9:.1f} GB"
            rows.append([workload.title, str(counts["score"]), *cells, memory, second])
    return table(["Workload", "Trials", *PARTS, "The rest", "Peak memory", "A second run"], rows)
