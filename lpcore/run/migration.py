"""Brings the `work` of an unfinished run of format version 1 into today's form."""

import json

import numpy as np

from lpcore.config.settings import ROLES
from lpcore.data.spool import from_entries, write_spool
from lpcore.measure.job import Job


def convert_spools(job: Job) -> None:
    """Rewrites the spools that were archives with a file for each array. The run goes on in their order."""
    for role in ROLES:
        if (old := job.work / f"{role}.npz").exists():
            with np.load(old) as archive:
                batches = (
                    from_entries({name: archive[f"{number}.{place}"] for place, name in enumerate(names)})
                    for number, names in enumerate(json.loads(archive["index.json"])["names"])
                )
                write_spool(job.spool(role), batches)
            old.unlink()
