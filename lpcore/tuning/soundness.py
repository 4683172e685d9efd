"""Stops a run before its search where nothing that it could measure would mean anything."""

import math

from lpcore.config.units import format_figure
from lpcore.contracts.data import Batch
from lpcore.contracts.model import Model
from lpcore.data.binding import forward
from lpcore.errors import InputError
from lpcore.numerics import SAME_OUTPUT, relative_error
from lpcore.tuning.evaluation import Score, check_numbers
from lpcore.tuning.scoring import MetricFacts

# As shares of the way from a constant answer to a perfect score: a lead under the first is never one, and a
# lead over the second always is. Between them, it has to be more than noise.
LEAST_LEAD, SURE_LEAD = 0.02, 0.33


def check_answers(model: Model, batch: Batch) -> None:
    """Refuses a model that answers NaN, or never the same twice."""
    first, second = forward(model, batch), forward(model, batch)
    check_numbers(first, batch)
    for name in first:
        if relative_error(first[name], second[name]) > SAME_OUTPUT:
            raise InputError(
                f"The model's {name} changes from one call to the next on the same input: it draws random "
                "numbers, or keeps state. Its own noise would be measured as loss. Make the noise an input, or "
                "switch it off, for example by giving zeros for an input that scales it."
            )


def check_baseline(baseline: Score, metric: MetricFacts) -> None:
    """Refuses an original that is no better than a constant answer."""
    value, constant = baseline.metric, baseline.constant
    if value is None:
        raise InputError(
            f"The original model's {metric.name} is NaN or infinite. Check the data and the metric."
        )
    if constant is None:
        return
    lead, way = (value - constant, 1 - constant) if metric.higher_is_better else (constant - value, constant)
    noise = math.inf if baseline.error is None else 2 * baseline.error
    if lead <= max(0.0, LEAST_LEAD * way, min(noise, SURE_LEAD * way)):
        raise InputError(
            f"The original model's {metric.name} is {format_figure(value)}, and a constant answer scores "
            f"{format_figure(constant)} on these labels, so they cannot show a loss. Check the order of the "
            "classes (--label-names, --label-shift) and the preprocessing, and that the labels vary. Or compare "
            "with the original's own answers: --metric closeness."
        )
