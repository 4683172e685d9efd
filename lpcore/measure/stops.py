"""Where an evaluation under `--confidence` looks whether the goal is decided."""

import numpy as np

from lpcore.config.settings import Settings
from lpcore.contracts import Array
from lpcore.data.spool import FEWEST_BATCHES
from lpcore.measure.intervals import FIRST_LOOK

GROWTH = 1.2
LAST_LOOK = 0.5  # as a share of the samples; a later stop would save little
FEWEST_SAMPLES = 4 * FIRST_LOOK  # with fewer, early looks seldom decide, and would only weaken the last


def stops(sizes: Array, settings: Settings) -> list[int]:
    """After how many batches of these sizes it may end. The last is all of them."""
    ends, found = sizes.cumsum(), {len(sizes)}
    # A floor on the metric needs the original's on all the data, and so does ranking models by their loss.
    is_decidable = settings.min_metric is None and settings.objective != "accuracy" and not settings.amount
    samples = float(FIRST_LOOK)
    while (
        settings.confidence
        and is_decidable
        and ends[-1] >= FEWEST_SAMPLES
        and samples <= LAST_LOOK * ends[-1]
    ):
        found.add(min(len(sizes), max(FEWEST_BATCHES, int(np.searchsorted(ends, samples)) + 1)))
        samples *= GROWTH
    return sorted(found)
