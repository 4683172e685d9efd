"""Measures a model's peak memory, in a fresh process that only loads and runs it."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attrs import evolve

from lpcore import Batch, Estimate, Load, LpcoreError, Runtime, workload
from lpcore.data.spool import Spool, write_spool
from lpcore.process import machine
from lpcore.process.child import Child

NOISE = 0.01  # fresh processes differ by about this much
BATCHES = 4


class Footprint:
    def measure(self, load: Load, path: Path, runtime: Runtime, spool: Path) -> int:
        model = load(path, runtime)
        for batch in Spool(spool):
            workload(model)(batch.inputs)()
        return machine.peak_memory()


def peak_memory(load: Load, path: Path, runtime: Runtime, batches: Sequence[Batch], work: Path) -> Estimate:
    write_spool(spool := work / "memory.spool", batches[:BATCHES])
    try:
        with closing(Child(Footprint)) as child:
            peak = child.call("measure", load, path, evolve(runtime, alone=True), spool)
    except LpcoreError as error:
        raise LpcoreError(f"Peak memory could not be measured in a fresh process: {error}") from error
    return with_noise(peak)


def with_noise(peak: int) -> Estimate:
    return Estimate(peak, peak * (1 - NOISE), peak * (1 + NOISE))
