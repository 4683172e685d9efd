"""Divides a run's samples between calibration and scoring, so that none which fits the model also scores it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from statistics import median_high
from typing import TypeAlias

import numpy as np
from attrs import frozen

from lpcore import files
from lpcore.config.values import plain, typed
from lpcore.contracts import Batch
from lpcore.data.binding import take
from lpcore.data.spool import FEWEST_BATCHES, Spool
from lpcore.errors import InputError
from lpcore.measure.intervals import FEWEST_SAMPLES
from lpcore.measure.job import Job

ROLES = ("data", "calib", "holdout")
CALIBRATION_SAMPLES = 128
CALIBRATION_SHARE = 4  # unless the user says how many, one scored sample in this many is the most given up
FEWEST_FOR_BOTH = FEWEST_SAMPLES + 2

Rows: TypeAlias = Mapping[int, Sequence[int]]
"""Samples of a spool: their places in each batch, by the batch's number."""
Unit: TypeAlias = Mapping[int, str]
"""Samples of a batch that must stay together: each one's digest, by its place."""
Units: TypeAlias = Sequence[Sequence[Unit]]
"""Of each batch."""


@frozen
class Split:
    fitted: Rows
    """Of `calib` where that is given, or else of `data`."""
    scored: Mapping[str, Rows]
    """By role."""
    digests: tuple[str, ...] = ()
    """Of the fitted samples."""

    def save(self, job: Job) -> None:
        files.write_json(job.split, plain(self))

    @classmethod
    def read(cls, job: Job) -> "Split | None":
        return typed(json.loads(job.split.read_bytes()), cls, "split") if job.split.exists() else None


def count(rows: Rows) -> int:
    return sum(map(len, rows.values()))


def calibration_order(spool: Spool, job: Job, most: int | None) -> list[int]:
    """The batches to calibrate on, enough for `--calib-samples`, or else for `most` samples."""
    asked = job.settings.calib_samples
    return spool.shuffled(job.settings.seed + 1, asked or most, 1 if asked else FEWEST_BATCHES)


def divide(job: Job, *, must_fit: bool, most_given_up: int | None = None) -> Split:
    """Divides the samples. With too few for both, all of them score, unless the search `must_fit`."""
    with ExitStack() as stack:
        paths = {role: job.spool(role) for role in ROLES}
        spools = {role: stack.enter_context(closing(Spool(p))) for role, p in paths.items() if p.exists()}
        units = {role: [units_of(batch) for batch in spool] for role, spool in spools.items()}
        fits, scores = ("calib" if "calib" in spools else "data"), ("data" if "data" in spools else "calib")
        asked, total = job.settings.calib_samples, sum(spools[scores].sizes)
        room = asked or most_given_up or min(CALIBRATION_SAMPLES, max(2, total // CALIBRATION_SHARE))
        if "question" in spools[scores][0].extras:  # of which one may be more than that
            room = max(room, median_high(len(unit) for batch in units[scores] for unit in batch))
        order = calibration_order(spools[fits], job, CALIBRATION_SAMPLES if fits == scores else None)
        if fits == scores and not most_given_up and _is_running_text(spools[fits][0]):
            order = list(range(len(spools[fits])))
    fitted, seen = _fitted(order, units[fits], units[scores], room)
    scored = {role: unseen(units[role], seen) for role in {scores, "holdout"} & units.keys()}
    if fitted and count(scored[scores]) >= FEWEST_SAMPLES:
        if "holdout" in scored and not scored["holdout"]:
            raise InputError("Every sample of --holdout is also calibrated on. Give it other samples.")
        return Split(fitted, scored, tuple(sorted(seen)))
    if not must_fit:
        return Split({}, {role: unseen(units[role], set()) for role in scored})
    distinct = len({digest for batch in units[scores] for unit in batch for digest in unit.values()})
    needed = FEWEST_SAMPLES + (asked or FEWEST_FOR_BOTH - FEWEST_SAMPLES)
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


def _digests(batch: Batch) -> list[str]:
    """One for each sample's inputs, however the sample is padded or labelled."""
    if any(array.ndim and len(array) != batch.size for array in batch.inputs.values()):
        return [_digest(batch)] * batch.size  # its samples cannot be told apart
    return [_digest(take(batch, slice(row, row + 1))) for row in range(batch.size)]


def _digest(batch: Batch) -> str:
    digest = hashlib.sha256()
    for array in batch.inputs.values():
        real = array[batch.mask] if batch.mask is not None and array.shape[:2] == batch.mask.shape else array
        digest.update(repr(real.tolist()).encode() if real.dtype.kind == "U" else real.tobytes())
    return digest.hexdigest()[:16]


def units_of(batch: Batch) -> list[Unit]:
    """The least parts of a batch that a metric can score: a question's windows, or else pairs where it has such."""
    digests = _digests(batch)
    groups = batch.extras.get("question", np.arange(batch.size) // (2 - batch.size % 2))
    units: dict[object, dict[int, str]] = {}
    for row, group in enumerate(groups.tolist()):
        units.setdefault(group, {})[row] = digests[row]
    return list(units.values())


def _fitted(order: Sequence[int], units: Units, scored: Units, room: int) -> tuple[Rows, set[str]]:
    """The batches in `order` and their digests, as far as they take at most `room` of the scored samples."""
    places: dict[str, set[tuple[int, int]]] = {}
    for number, batch in enumerate(scored):
        for unit in batch:
            for digest in unit.values():
                places.setdefault(digest, set()).update((number, row) for row in unit)
    # Whole batches go first, so that the others keep their size. Only large ones are cut.
    whole = [(n, {row: digest for unit in units[n] for row, digest in unit.items()}) for n in order]
    parts = sorted(((n, dict(unit)) for n in order for unit in units[n]), key=lambda part: min(part[1]))
    for offered in (whole, parts):
        fitted: dict[int, list[int]] = {}
        seen: set[str] = set()
        given_up: set[tuple[int, int]] = set()
        for number, samples in offered:
            taken = {place for digest in samples.values() for place in places.get(digest, ())} - given_up
            if len(given_up) + len(taken) <= room:
                fitted.setdefault(number, []).extend(samples)
                seen.update(samples.values())
                given_up |= taken
        if len(fitted) == len(order) or 2 * len(given_up) > room:
            break
    return fitted, seen


def unseen(units: Units, seen: set[str]) -> Rows:
    kept = ([row for unit in batch if seen.isdisjoint(unit.values()) for row in unit] for batch in units)
    return {number: rows for number, rows in enumerate(kept) if rows}
