"""Divides a run's samples between calibration and scoring, so that none which fits the model also scores it."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from statistics import median_high

import numpy as np
from attrs import frozen

from lpcore import files
from lpcore.config.settings import ROLES
from lpcore.config.values import plain, typed
from lpcore.contracts import Array, Batch
from lpcore.data.spool import FEWEST_BATCHES, Rows, Spool
from lpcore.errors import InputError
from lpcore.measure.digests import SampleIndex
from lpcore.measure.intervals import FEWEST_SAMPLES
from lpcore.measure.job import Job

CALIBRATION_SAMPLES = 128
CALIBRATION_SHARE = 4  # unless the user says how many, one scored sample in this many is the most given up
FEWEST_FITTED = 2


@frozen
class Split:
    fitted: Rows
    """Of `calib` where that is given, or else of `data`."""
    left_out: Mapping[str, Rows]
    """Those that do not score, by role."""
    digests: tuple[str, ...] = ()
    """Of the fitted samples."""

    def save(self, job: Job) -> None:
        files.write_json(job.split, plain(self))

    @classmethod
    def read(cls, job: Job) -> "Split | None":
        return typed(json.loads(job.split.read_bytes()), cls, "split") if job.split.exists() else None


def count(rows: Rows) -> int:
    return sum(map(len, rows.values()))


def calibration_order(spool: Spool, job: Job, most: int | None) -> Array:
    """The batches to calibrate on, enough for `--calib-samples`, or else for `most` samples."""
    asked = job.settings.calib_samples
    return spool.shuffled(job.settings.seed + 1, asked or most, 1 if asked else FEWEST_BATCHES)


def divide(job: Job, *, must_fit: bool, most_given_up: int | None = None) -> Split:
    """Divides the samples. With too few for both, all of them score, unless the search `must_fit`."""
    with ExitStack() as stack:
        paths = {role: job.spool(role) for role in ROLES}
        spools = {role: stack.enter_context(closing(Spool(p))) for role, p in paths.items() if p.exists()}
        indices = {role: SampleIndex(spool) for role, spool in spools.items()}
        fits, scores = ("calib" if "calib" in spools else "data"), ("data" if "data" in spools else "calib")
        asked, total = job.settings.calib_samples, spools[scores].samples
        room = (
            asked or most_given_up or min(CALIBRATION_SAMPLES, max(FEWEST_FITTED, total // CALIBRATION_SHARE))
        )
        if "question" in spools[scores][0].extras:  # of which one may be more than that
            room = max(room, median_high(np.unique(indices[scores].units, return_counts=True)[1].tolist()))
        order = calibration_order(spools[fits], job, CALIBRATION_SAMPLES if fits == scores else None)
        if fits == scores and not most_given_up and _is_running_text(spools[fits][0]):
            order = np.arange(len(spools[fits]))
    fitted = _fitted(order, indices[fits], indices[scores], room)
    seen = set(indices[fits].digests[fitted].tolist())
    left_out = {role: indices[role].sharing(seen) for role in {scores, "holdout"} & indices.keys()}
    if fitted and total - len(left_out[scores]) >= FEWEST_SAMPLES:
        if "holdout" in left_out and len(left_out["holdout"]) == spools["holdout"].samples:
            raise InputError("Every sample of --holdout is also calibrated on. Give it other samples.")
        rows = {role: indices[role].rows(sorted(samples)) for role, samples in left_out.items()}
        return Split(indices[fits].rows(fitted), rows, tuple(f"{digest:016x}" for digest in sorted(seen)))
    if not must_fit:
        return Split({}, {})
    distinct = len(np.unique(indices[scores].digests))
    needed = FEWEST_SAMPLES + (asked or FEWEST_FITTED)
    if not fitted and distinct >= needed:
        raise InputError(
            f"Whatever part of --{fits} calibrated the model, too much of --{scores} has the same samples, as when "
            "all queries have the same passages. Give other samples as --calib."
        )
    cure = "Or lower --calib-samples." if asked else "Confirming a loss of 1% takes several hundred."
    raise InputError(
        f"--{scores} has {distinct} different sample{'s' * (distinct != 1)}, which is too few. A sample that "
        f"calibrates the model cannot also score it: at least {needed} are needed, or {FEWEST_SAMPLES} beside "
        f"a --calib of other samples. {cure}"
    )


def _is_running_text(batch: Batch) -> bool:
    """Whether these are tokens without a class. Such data calibrates on its start, and not on scattered samples.

    Neighbouring passages share their subject, and rounding that is fitted to one flatters the others.
    """
    are_tokens = all(a.ndim == 2 and a.dtype.kind in "ib" for a in batch.inputs.values() if a.size)
    return are_tokens and (batch.labels is None or batch.labels.ndim > 1)


def _fitted(order: Array, fits: SampleIndex, scores: SampleIndex, room: int) -> list[int]:
    """The samples of the batches in `order`, as far as they take at most `room` of the scored samples."""

    def fitting(offered: Iterable[list[int]]) -> tuple[list[int], set[int]]:
        fitted: list[int] = []
        given_up: set[int] = set()
        for samples in offered:
            taken = scores.sharing(fits.digests[samples]) - given_up
            if len(given_up) + len(taken) <= room:
                fitted += samples
                given_up |= taken
        return fitted, given_up

    # Whole batches go first, so that the others keep their size. Only large ones are cut.
    fitted, given_up = fitting([sample for part in fits.parts(number) for sample in part] for number in order)
    if len(fits.rows(fitted)) == len(order) or 2 * len(given_up) > room:
        return fitted
    parts = (part for number in order for part in fits.parts(number))
    return fitting(sorted(parts, key=lambda part: fits.row(part[0])[1]))[0]


def leave_out(job: Job, digests: Iterable[str]) -> int:
    """Keeps samples that fitted a model elsewhere from scoring in this job. Returns how many those are."""
    role = "data" if job.spool("data").exists() else "calib"
    with closing(Spool(job.spool(role))) as spool:
        samples = (index := SampleIndex(spool)).sharing([int(digest, 16) for digest in digests])
    if len(samples) == spool.samples:
        raise InputError(f"Every sample of --{role} calibrated one of the models. Give other samples.")
    Split({}, {role: index.rows(samples)}).save(job)
    return len(samples)
