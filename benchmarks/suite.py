"""A set of cases, each run in a process of its own, whose figures are kept as they come."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.paths import result_folder


@dataclass(frozen=True)
class Suite:
    """`python -m benchmarks.NAME CASE FILE` runs one case, by way of `serve`."""

    name: str
    cases: Mapping[str, str | None]  # each with the workload whose data it needs
    environment: str | None = None  # by default this one
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, only: Collection[str] | None, again: bool) -> None:
        from benchmarks import splits  # whose libraries the cases' environments lack
        from benchmarks.workloads import WORKLOADS

        for case, workload in self.cases.items():
            if (only and case not in only) or (self._file(case).exists() and not again):
                continue
            if workload:
                splits.prepare(WORKLOADS[workload])
            python = environments.python(self.environment) if self.environment else sys.executable
            command = [python, "-m", f"benchmarks.{self.name}", case, self._file(case)]
            cold = {"LPCORE_CACHE_SIZE": "0"}  # or a case's later runs would be quicker than its first
            subprocess.run(command, env={**environments.variables(), **cold, **self.variables}, check=True)

    def figures(self) -> dict[str, Any]:
        """Of the cases that have been run."""
        files = {case: self._file(case) for case in self.cases}
        return {case: json.loads(file.read_text()) for case, file in files.items() if file.exists()}

    def _file(self, case: str) -> Path:
        return result_folder(self.name, f"{case}.json")


def serve(measure: Callable[[str, Path], Any]) -> None:
    """Hands `measure` the case and a scratch folder, and keeps what it returns."""
    case, file = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(case, Path(scratch))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(figures, indent=2))
