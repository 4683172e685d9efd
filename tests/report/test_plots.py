"""Axes over any values, and plots of values that no axis can show."""

import math
from itertools import pairwise

import numpy as np
import pytest

from lpcore.report import plots
from lpcore.report.scales import Axis, Scale


@pytest.mark.parametrize("kind", ["linear", "log", "symlog"])
def test_values_lie_within_an_axis_whose_ticks_are_apart(kind):
    random = np.random.default_rng(0)
    for _ in range(300):
        centre, spread = 10 ** random.uniform(-9, 9), 10 ** random.uniform(-4, 1)
        values = centre * np.exp(spread * random.standard_normal(random.integers(1, 9)))
        values = values if kind == "log" else values - random.choice([0, centre])
        axis = Axis(Scale("", plots.brief, kind, centre / 100), values, 0.06)
        assert all(0 < axis.percent(value) < 100 for value in values)
        places = list(map(axis.percent, axis.ticks(18)))
        assert places
        assert all(b - a >= 18 for a, b in pairwise(places))


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("linear", [1, 3.4], [1, 1.5, 2, 2.5, 3, 3.5]),
        ("log", [0.002, 30], [0.01, 0.1, 1, 10]),
        ("symlog", [-0.9, 0], [-1, -0.3, -0.1, -0.03, 0]),
    ],
)
def test_ticks_are_round(kind, values, expected):
    assert Axis(Scale("", plots.brief, kind, 0.02), values, 0.06).ticks(18) == expected


def test_points_that_have_no_place_are_left_out():
    scale = Scale("x", plots.brief, "log")
    series = plots.Series("some", [(1, 2), (0, 1), (math.nan, 1), (2, math.inf)], plots.BLUE, labels="abcd")
    drawn = plots.points([series], scale, scale)
    assert (drawn.count('class="marker"'), drawn.count('class="label"')) == (1, 1)
    assert plots.points([plots.Series(None, [(0, 0)], plots.BLUE)], scale, scale) is None
