"""The time from the start of each tool to its saved model, and that of a second run of lpcore."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from benchmarks import runs
from benchmarks.markdown import table
from benchmarks.suite import DEFAULT_CACHE, Figures, Suite, serve
from benchmarks.tools import TITLES, TOOLS, Tool, tuning
from benchmarks.workloads import WORKLOADS

CASES = ("resnet18", "resnet50", "vit", "distilbert-sst2", "bert-ner", "minilm")
# The second run finds the first one's cache, and has another limit.
IN_TURN = {"lpcore": TOOLS["lpcore"], "again": Tool(None, (), tuning(leeway=1.5))} | TOOLS


def measure(case: str, scratch: Path) -> Figures:
    return {
        name: asdict(runs.run(scratch / name, WORKLOADS[case], tool, cache=scratch / "cache"))
        for name, tool in IN_TURN.items()
    }


def _table(found: Figures) -> str:
    titles = TITLES | {"again": "lpcore, second run"}
    rows = (
        [
            WORKLOADS[case].title,
            str(WORKLOADS[case].cores),
            *(runs.Run(**done[name]).time_to_result() for name in IN_TURN),
        ]
        for case, done in found.items()
    )
    return table(["Model", "Cores", *(titles[name] for name in IN_TURN)], rows)


SUITE = Suite("times", {case: case for case in CASES}, {"times": _table}, variables=DEFAULT_CACHE)

if __name__ == "__main__":
    serve(measure)
