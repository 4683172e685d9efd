"""Runs one tool on one workload in a process of its own, and records how that went."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from benchmarks import environments
from benchmarks.tools import Tool
from benchmarks.workloads import Workload

CAP_SECONDS = 20 * 60
DISTURBED = 0.1  # the share of the CPU taken by other processes, above which a time is marked


@dataclass(frozen=True)
class Run:
    outcome: str  # "finished", "capped" or "failed"
    message: str
    seconds: float  # from the start of the process to its end, just after the model is saved
    cap_seconds: float
    other_cpu_share: float  # of its cores' time; a timing is disturbed unless this is near zero
    versions: dict[str, str]
    peak_bytes: int  # resident memory of all its processes together, sampled

    def time_to_result(self) -> str:
        text = {
            "finished": f"{self.seconds:.0f} s",
            "capped": f"no result in {self.cap_seconds:g} s",
            "failed": f"failed after {self.seconds:.0f} s",
        }[self.outcome]
        return text + (f" (CPU {self.other_cpu_share:.0%} busy)" if self.other_cpu_share > DISTURBED else "")


def read(folder: Path) -> Run | None:
    path = folder / "run.json"
    return Run(**json.loads(path.read_text())) if path.exists() else None


def run(
    folder: Path, workload: Workload, tool: Tool, cap: float = CAP_SECONDS, cache: Path | None = None
) -> Run:
    python = str(environments.python(tool.environment)) if tool.environment else sys.executable
    command = [python, *tool.arguments(workload, folder)]
    return record(command, folder, cap, workload.cores, _versions(python, tool.packages), cache)


def record(
    command: Sequence[object],
    folder: Path,
    cap: float = CAP_SECONDS,
    core_count: int = 2,
    versions: dict[str, str] | None = None,
    cache: Path | None = None,
) -> Run:
    """Replaces the folder with the model, `log.txt` and `run.json` of a new run. By default lpcore's cache is empty."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    cores = sorted(os.sched_getaffinity(0))[-core_count:]
    start, others = time.perf_counter(), _others_cpu_seconds(cores)
    code, peak_bytes = _execute(list(map(str, command)), folder / "log.txt", cap, cores, cache)
    seconds = time.perf_counter() - start
    share = max(_others_cpu_seconds(cores) - others, 0) / (seconds * len(cores))

    if code is None:
        outcome, message = "capped", f"no result after {cap:g} s"
    elif code == 0 and any(folder.glob("*model.*")):
        outcome, message = "finished", ""
    else:
        last_line = (folder / "log.txt").read_text(errors="replace").strip().rpartition("\n")[2]
        outcome, message = "failed", f"exit code {code}: {last_line}"
    result = Run(outcome, message, round(seconds, 1), cap, round(share, 3), versions or {}, peak_bytes)
    print(f"{folder.name}: {result.time_to_result()}. {message}", flush=True)
    (folder / "run.json").write_text(json.dumps(asdict(result), indent=2))
    return result


def _execute(
    command: list[str], log: Path, cap: float, cores: list[int], cache: Path | None
) -> tuple[int | None, int]:
    """The command's exit code, or None if it was stopped at the cap, and its peak memory."""
    # Peers litter their working folder and the temporary one. Caches go there too, so that each run is cold.
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as file:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(len(cores)))
        places = dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME"), scratch) | {
            "LPCORE_CACHE": str(cache or Path(scratch, "lpcore"))
        }
        variables = environments.variables() | threads | places | {"PYTHONUNBUFFERED": "1"}
        process = psutil.Popen(command, cwd=scratch, env=variables, stdout=file, stderr=file, process_group=0)
        deadline, peak = time.monotonic() + cap, 0
        try:
            process.cpu_affinity(cores)
            while process.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(True))))
                time.sleep(0.1)
            return process.poll(), peak
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _others_cpu_seconds(cores: list[int]) -> float:
    """The cores' busy time so far, less that of this process and of its ended children."""
    times = [psutil.cpu_times(percpu=True)[core] for core in cores]
    return float(
        sum(sum(core) - core.idle - getattr(core, "iowait", 0) for core in times) - sum(os.times()[:4])
    )


def _versions(python: str, packages: tuple[str, ...]) -> dict[str, str]:
    script = "import importlib.metadata, sys; print(*map(importlib.metadata.version, sys.argv[1:]))"
    found = subprocess.check_output([python, "-c", script, *packages], text=True).split()
    return dict(zip(packages, found, strict=True))
