"""Measures a model's peak memory, in a fresh process that only loads and runs it."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attrs import evolve

from lpcore import Batch, Estimate, LpcoreError, Runtime, workload
from lpcore.contracts import Load
from lpcore.data.spool import Spool, write_spool
from lpcore.process.child import Child

NOISE = 0.01  # fresh processes differ by about this much
BATCHES = 4


def _own_peak() -> int:
    """The most resident memory that this process has held, in bytes."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # where getrusage would count what the parent held before the exec
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Footprint:
    def measure(self, load: Load, path: Path, runtime: Runtime, spool: Path) -> int:
        model = load(path, runtime)
        for batch in Spool(spool):
            workload(model)(batch.inputs)
        return _own_peak()


def peak_memory(load: Load, path: Path, runtime: Runtime, batches: Sequence[Batch], work: Path) -> Estimate:
    write_spool(spool := work / "memory.spool", batches[:BATCHES])
    try:
        with closing(Child(Footprint)) as child:
            peak = child.call("measure", load, path, evolve(runtime, alone=True), spool)
    except LpcoreError as error:
        raise LpcoreError(f"Peak memory could not be measured in a fresh process: {error}") from error
    return Estimate(peak, peak * (1 - NOISE), peak * (1 + NOISE))
