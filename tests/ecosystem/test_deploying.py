"""An output folder loads unchanged in the libraries that people deploy with, and gives the reported score."""

import pytest

from benchmarks.hub import libraries, tuning
from benchmarks.hub.cases import CASES


@pytest.mark.usefixtures("assets")
@pytest.mark.parametrize(
    ("name", "samples", "metric"),
    [
        ("dense", 100, "embedding-spearman"),
        ("xenova", 40, "closeness"),
        ("reranker", 96, "ndcg"),
        ("sentiment", 60, "top1"),
        ("dinov2", 12, "closeness"),
    ],
)
def test_the_library_gets_the_reported_scores(tmp_path, name, samples, metric):
    settings = {"objective": "size", "approach": "dynamic", "max_loss": "20%", "strategy": "basic"}
    outcome = tuning.tune(CASES[name], samples, tmp_path, threads=1, **settings).outcome
    assert (outcome.status, outcome.metric) == ("met", metric)
    assert outcome.best.size_bytes < outcome.baseline.size_bytes / 1.1
    reported = outcome.baseline.metric, outcome.best.metric
    assert libraries.scores(CASES[name], samples, tmp_path) == pytest.approx(reported, abs=5e-4)
