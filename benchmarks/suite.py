"""A set of cases, each run in a process of its own, and the tables of their figures."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import environments, processor
from benchmarks.paths import result_folder

Figures = dict[str, Any]
DEFAULT_CACHE = {"LPCORE_CACHE_SIZE": ""}  # the `variables` of a suite that measures lpcore with its cache


class Incomplete(Exception):
    """Says why a suite's figures do not make whole tables."""


@dataclass(frozen=True)
class Suite:
    """`python -m benchmarks.NAME CASE FILE` runs one case, by way of `serve`."""

    name: str
    cases: Mapping[str, str | None]  # each with the workload whose data it needs
    tables: Mapping[
        str, Callable[[Figures], str]
    ]  # by their marker in the page; each gets the figures by case
    environment: str | None = None  # by default this one
    variables: Mapping[str, str] = field(default_factory=dict)
    untimed: Collection[str] = ()  # the tables that hold no time, and so name no processor
    without_vnni: bool = False  # whether it runs only on such a processor

    def run(self, only: Collection[str], again: bool) -> None:
        from benchmarks import splits  # whose libraries the cases' environments lack
        from benchmarks.workloads import WORKLOADS

        if self.without_vnni and processor.has_vnni():
            print(f"{self.name}: skipped, since it needs a processor without VNNI.", file=sys.stderr)
            return
        for case, workload in self.cases.items():
            if (only and case not in only) or (self._is_measured(case) and not again):
                continue
            if workload:
                splits.prepare(WORKLOADS[workload])
            python = environments.python(self.environment) if self.environment else sys.executable
            command = [python, "-m", f"benchmarks.{self.name}", case, self._file(case)]
            cold = {"LPCORE_CACHE_SIZE": "0"}  # or a case's later runs would be quicker than its first
            subprocess.run(command, env={**environments.variables(), **cold, **self.variables}, check=True)

    def rendered(self) -> dict[str, str]:
        """Each table in Markdown, over a line that says how it was measured."""
        if missing := [case for case in self.cases if not self._is_measured(case)]:
            raise Incomplete(f"there are no figures for {', '.join(missing)}")
        machine, *others = sorted({_processor_file(self._file(case)).read_text() for case in self.cases})
        if others:
            raise Incomplete(f"its cases ran on {' and on '.join([machine, *others])}; run it with --again")
        figures = {case: json.loads(self._file(case).read_text()) for case in self.cases}

        def caption(marker: str) -> str:
            where = "" if marker in self.untimed else f" on {machine}"
            return f"*Measured{where} by `python -m benchmarks {self.name}`.*"

        return {marker: f"{table(figures)}\n\n{caption(marker)}" for marker, table in self.tables.items()}

    def _file(self, case: str) -> Path:
        return result_folder(self.name, f"{case}.json")

    def _is_measured(self, case: str) -> bool:
        return self._file(case).exists() and _processor_file(self._file(case)).exists()


def _processor_file(figures: Path) -> Path:
    return figures.with_suffix(".processor")


def serve(measure: Callable[[str, Path], Any]) -> None:
    """Hands `measure` the case and a scratch folder, and keeps what it returns, with the processor."""
    case, file = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(case, Path(scratch))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(figures, indent=2))
    _processor_file(file).write_text(processor.description())
