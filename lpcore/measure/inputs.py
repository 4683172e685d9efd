"""The batches that each part of a run uses."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property

from lpcore.config.settings import ROLES
from lpcore.contracts import Batch, TensorSpec
from lpcore.data.binding import fixed_batch_size, made_up, pieces, run_size
from lpcore.data.spool import OnDemand, Rows, Spool, write_spool
from lpcore.errors import InputError
from lpcore.measure.job import Job
from lpcore.measure.split import CALIBRATION_SAMPLES, Split, calibration_order

PROBE_SAMPLES, PROBE_BATCHES = 32, 3
THROUGHPUT_BATCH = 32
MADE_UP_BATCHES = 16


def batch_size(job: Job, specs: Sequence[TensorSpec]) -> int:
    settings = job.settings
    fixed = fixed_batch_size(specs)
    if fixed and settings.batch_size not in (None, fixed):
        raise InputError(
            f"--batch-size is {settings.batch_size}, but the model only takes batches of {fixed}. "
            "Leave it out, or export the model with a dynamic batch axis."
        )
    is_offline = settings.objective == "throughput" and not job.joins_requests
    return fixed or settings.batch_size or (THROUGHPUT_BATCH if is_offline else 1)


def _selection(spool: Spool, numbers: Iterable[int], specs: Sequence[TensorSpec]) -> Sequence[Batch]:
    """Some batches of a spool, in the pieces that the model gets."""
    size = fixed_batch_size(specs) or (run_size(spool[0]) if spool else None)
    places = [(n, piece) for n in numbers for piece in range(-(-spool.sizes[n] // size) if size else 1)]
    return OnDemand(places, lambda place: pieces(spool[place[0]], specs)[place[1]])


class Inputs:
    def __init__(self, job: Job, specs: Sequence[TensorSpec]) -> None:
        self._job, self._settings, self._specs, self._split = job, job.settings, specs, Split.read(job)
        self._opened = ExitStack()
        self.spools = {role: self._open(role) for role in ROLES if job.spool(role).exists()}
        """Each source, whole."""
        left_out = self._split.left_out if self._split else {}
        self._to_score = self.spools | {
            role: self._open(role, without=rows) for role, rows in left_out.items()
        }
        self.scored = self._to_score.get("data") or self._to_score.get("calib")

    def _open(self, role: str, **rows: Rows) -> Spool:
        return self._opened.enter_context(closing(Spool(self._job.spool(role), **rows)))

    def to_score(self, role: str) -> Spool:
        """The samples of a source that score. With no data at all, made-up inputs stand in."""
        return self._to_score.get(role) or self.scored or self._made_up

    def in_random_order(self) -> Sequence[Batch]:
        """The batches that score, without any that are made up."""
        return (
            OnDemand(self.scored.shuffled(self._settings.seed), self.scored.__getitem__)
            if self.scored
            else ()
        )

    @cached_property
    def _made_up(self) -> Spool:
        size, seed = batch_size(self._job, self._specs), self._settings.seed
        batches = (made_up(self._specs, size, seed + number) for number in range(MADE_UP_BATCHES))
        write_spool(self._job.spool("made-up"), batches)
        return self._open("made-up")

    @cached_property
    def calibration(self) -> Sequence[Batch]:
        role = "calib" if "calib" in self.spools else "data"
        if role not in self.spools:
            return []
        if self._split:
            fitted = self._open(role, only=self._split.fitted)
            return _selection(fitted, range(len(fitted)), self._specs)
        spool, most = self.spools[role], None if role == "calib" else CALIBRATION_SAMPLES
        return _selection(spool, calibration_order(spool, self._job, most), self._specs)

    @cached_property
    def samples(self) -> Sequence[Batch]:
        """The fixed few batches that are probed and timed."""
        seed, spool = self._settings.seed, self.scored
        if spool is None:
            size = batch_size(self._job, self._specs)
            return [made_up(self._specs, size, seed + number) for number in range(3)]
        whole = self.spools.get("data") or self.spools["calib"]
        # A short batch would make the latency look better than it is.
        spool = spool if whole.sizes[0] <= spool.sizes.max() else whole
        # A probe is only worth asking while it is much cheaper than an evaluation.
        count = min(PROBE_SAMPLES, max(PROBE_SAMPLES // 2, spool.samples // 20))
        full = (order := spool.shuffled(seed))[spool.sizes[order] >= whole.sizes[0]]
        numbers = full[: max(PROBE_BATCHES, math.ceil(count / whole.sizes[0]))]
        return _selection(spool, numbers, self._specs)[:PROBE_SAMPLES]

    def close(self) -> None:
        self._opened.close()
