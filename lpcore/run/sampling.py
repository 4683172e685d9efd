"""Settles which samples a run calibrates on and which it scores, also for work that format version 1 began."""

import logging
from collections.abc import Mapping
from contextlib import closing, suppress

from attrs import frozen

from lpcore import files
from lpcore.contracts import Objection, SampleCounts
from lpcore.data.fingerprint import Fingerprint
from lpcore.data.spool import Spool
from lpcore.errors import InputError
from lpcore.measure import split
from lpcore.measure.job import Job

log = logging.getLogger("lpcore")

ALL_FITTED = Objection(
    "the recipe calibrates on the very samples that score it. Give those as --calib, and others as --data",
    "samples",
)


@frozen
class Samples:
    counts: SampleCounts
    objection: Objection | None = None
    digests: tuple[str, ...] = ()
    """Of those that calibrate."""


def assign(
    job: Job, data: Mapping[str, Fingerprint], journal_version: int, recipe_version: int, *, must_fit: bool
) -> Samples | None:
    """Divides the samples, and says how many each side has. None without data."""
    if is_old := min(journal_version, recipe_version) == 1:
        _keep_old_metric(job)
    fits, scores = data.get("calib") or data.get("data"), data.get("data") or data.get("calib")
    if not (fits and scores):
        return None
    usual = fits.samples if "calib" in data else min(fits.samples, split.CALIBRATION_SAMPLES)
    calibrated = min(fits.samples, job.settings.calib_samples or usual)
    if job.settings.eval_fn is not None:
        return Samples(SampleCounts(calibrated, None))
    if journal_version == 1:  # its answers are for all the samples, and later ones must compare with them
        return Samples(SampleCounts(calibrated, scores.samples, shared=fits is scores))
    found = None
    if is_old and must_fit:  # the recipe's model is built from the same samples as before
        with suppress(InputError):
            found = split.divide(job, must_fit=True, most_given_up=scores.samples)
        if found is None:
            return Samples(SampleCounts(calibrated, scores.samples, shared=True), ALL_FITTED)
    found = found or split.divide(job, must_fit=must_fit)
    found.save(job)
    left_out = found.left_out.get("data" if "data" in data else "calib", {})
    counts = SampleCounts(split.count(found.fitted), scores.samples - split.count(left_out))
    log.info("%d samples are for scoring, and %d others for calibration.", counts.scored, counts.calibrated)
    return Samples(counts, digests=found.digests)


def _keep_old_metric(job: Job) -> None:
    """Suggests `fidelity` for data without labels, since the limit of a version 1 run or recipe is on that."""
    spool = next((path for path in map(job.spool, ("data", "calib")) if path.exists()), None)
    is_labelled = False
    if spool:
        with closing(Spool(spool)) as batches:
            is_labelled = bool(batches) and batches[0].labels is not None
    if not (is_labelled or job.suggested_metric.exists()):
        files.write_json(job.suggested_metric, "fidelity")
