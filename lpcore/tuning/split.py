"""Divides a run's samples between calibration and scoring, so that none which fits the model also scores it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TypeAlias

from attrs import frozen

from lpcore import files
from lpcore.config.convert import convert, plain
from lpcore.contracts.data import Batch
from lpcore.data.binding import take
from lpcore.data.spool import FEWEST_BATCHES, Spool
from lpcore.errors import InputError
from lpcore.tuning.intervals import FEWEST_SAMPLES
from lpcore.tuning.job import Job

ROLES = ("data", "calib", "holdout")
CALIBRATION_SAMPLES = 128
CALIBRATION_SHARE = 4  # unless the user says how many, one scored sample in this many is the most given up
FEWEST_FOR_BOTH = FEWEST_SAMPLES + 2

Rows: TypeAlias = Mapping[int, Sequence[int]]
"""Samples of a spool: their places in each batch, by the batch's number."""
Digests: TypeAlias = Sequence[Sequence[bytes]]


@frozen
class Split:
    fitted: Rows
    """Of `calib` where that is given, or else of `data`."""
    scored: Mapping[str, Rows]
    """By role."""

    def save(self, job: Job) -> None:
        files.write_json(job.split, plain(self))

    @classmethod
    def read(cls, job: Job) -> "Split | None":
        return convert(json.loads(job.split.read_bytes()), cls, "split") if job.split.exists() else None


def count(rows: Rows) -> int:
    return sum(map(len, rows.values()))


def calibration_order(spool: Spool, job: Job, most: int | None) -> list[int]:
    """The batches to calibrate on, enough for `--calib-samples`, or else for `most` samples."""
    asked = job.settings.calib_samples
    return spool.shuffled(job.settings.seed + 1, asked or most, 1 if asked else FEWEST_BATCHES)


def divide(job: Job, *, must_fit: bool, most_given_up: int | None = None) -> Split:
    """With too little for both, all of it scores, unless the search `must_fit`."""
    with ExitStack() as stack:
        paths = {role: job.spool(role) for role in ROLES}
        spools = {role: stack.enter_context(closing(Spool(p))) for role, p in paths.items() if p.exists()}
        digests = {role: [_digests(batch) for batch in spool] for role, spool in spools.items()}
        fits, scores = ("calib" if "calib" in spools else "data"), ("data" if "data" in spools else "calib")
        asked, total = job.settings.calib_samples, sum(spools[scores].sizes)
        room = asked or most_given_up or min(CALIBRATION_SAMPLES, max(2, total // CALIBRATION_SHARE))
        order = calibration_order(spools[fits], job, CALIBRATION_SAMPLES if fits == scores else None)
    fitted = _fitted(order, digests[fits], digests[scores], room)
    seen = {digests[fits][number][row] for number, rows in fitted.items() for row in rows}
    scored = {role: _unseen(digests[role], seen) for role in {scores, "holdout"} & digests.keys()}
    if fitted and count(scored[scores]) >= FEWEST_SAMPLES:
        if "holdout" in scored and not scored["holdout"]:
            raise InputError("Every sample of --holdout is also calibrated on. Give it other samples.")
        return Split(fitted, scored)
    if not must_fit:
        return Split({}, {role: _unseen(digests[role], set()) for role in scored})
    distinct = len({digest for batch in digests[scores] for digest in batch})
    needed = FEWEST_SAMPLES + (asked or FEWEST_FOR_BOTH - FEWEST_SAMPLES)
    raise InputError(
        f"--{scores} has {distinct} different sample{'s' * (distinct != 1)}, which is too few. A sample that "
        f"calibrates the model cannot also score it: at least {needed} are needed, or {FEWEST_SAMPLES} beside "
        "a --calib of other samples. Confirming a loss of 1% takes several hundred."
    )


def _digests(batch: Batch) -> list[bytes]:
    """One for each sample's inputs, however the sample is padded or labelled."""
    if any(array.ndim and len(array) != batch.size for array in batch.inputs.values()):
        return [_digest(batch)] * batch.size  # its samples cannot be told apart
    return [_digest(take(batch, slice(row, row + 1))) for row in range(batch.size)]


def _digest(batch: Batch) -> bytes:
    digest = hashlib.sha256()
    for array in batch.inputs.values():
        real = array[batch.mask] if batch.mask is not None and array.shape[:2] == batch.mask.shape else array
        digest.update(repr(real.tolist()).encode() if real.dtype.kind == "U" else real.tobytes())
    return digest.digest()


def _units(size: int) -> list[range]:
    """The least parts of a batch. Some metrics read successive samples as a pair, so even batches go by twos."""
    step = 2 - size % 2
    return [range(start, start + step) for start in range(0, size, step)]


def _fitted(order: Sequence[int], digests: Digests, scored: Digests, room: int) -> Rows:
    """The batches in `order`, as far as they take no more than `room` samples from the scored ones."""
    places: dict[bytes, set[tuple[int, int]]] = {}
    for number, batch in enumerate(scored):
        for unit in _units(len(batch)):
            for row in unit:
                places.setdefault(batch[row], set()).update((number, each) for each in unit)
    # Whole batches go first, so that the others keep their size. Only large ones are cut.
    whole = [(number, range(len(digests[number]))) for number in order]
    parts = [(number, unit) for number in order for unit in _units(len(digests[number]))]
    for offered in (whole, sorted(parts, key=lambda part: part[1].start)):
        fitted: dict[int, list[int]] = {}
        given_up: set[tuple[int, int]] = set()
        for number, rows in offered:
            taken = {place for row in rows for place in places.get(digests[number][row], ())} - given_up
            if len(given_up) + len(taken) <= room:
                fitted.setdefault(number, []).extend(rows)
                given_up |= taken
        if len(fitted) == len(order) or 2 * len(given_up) > room:
            break
    return fitted


def _unseen(digests: Digests, seen: set[bytes]) -> Rows:
    kept = {
        number: [
            row for unit in _units(len(batch)) if seen.isdisjoint(batch[r] for r in unit) for row in unit
        ]
        for number, batch in enumerate(digests)
    }
    return {number: rows for number, rows in kept.items() if rows}
