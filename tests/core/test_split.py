"""No sample both calibrates and scores."""

import numpy as np
import pytest

from lpcore import Batch, InputError
from lpcore.testing.toy import ToyAdaptor
from tests.core.support import EASY

X = EASY.data(200)["x"]


class Ledger:
    """A metric that notes the samples which it scores. The run's calibration samples are noted beside them."""

    higher_is_better, needs_labels, needs_reference = True, False, False

    def __init__(self):
        self.fitted, self.batches = set(), {}

    def rows(self, observation):
        x = observation.batch.inputs["x"]
        self.batches[x.tobytes()] = observation.batch
        return np.ones(len(x))

    def value(self, rows):
        return rows.mean()

    @property
    def scored(self):
        return {row.tobytes() for batch in self.batches.values() for row in batch.inputs["x"]}


@pytest.fixture
def noted(tune, monkeypatch):
    ledger, open_space = Ledger(), ToyAdaptor.open_space

    def noting(adaptor, model, request):
        ledger.fitted |= {row.tobytes() for batch in request.calibration for row in batch.inputs["x"]}
        return open_space(adaptor, model, request)

    def noted(**settings):
        return ledger, tune(metric=ledger, max_loss="50%", **settings)

    monkeypatch.setattr(ToyAdaptor, "open_space", noting)
    return noted


@pytest.mark.parametrize(
    ("settings", "calibrated", "scored"),
    [
        ({"data": X, "batch_size": 1}, 50, 150),
        ({"data": X, "batch_size": 200}, 50, 150),
        ({"data": X[:8], "batch_size": 1}, 2, 6),
        ({"data": EASY.data(1000)["x"], "batch_size": 1}, 128, 872),
        ({"data": X, "batch_size": 1, "calib_samples": 120}, 120, 80),
        ({"data": X, "calib": EASY.data(30, seed=1)["x"]}, 30, 200),
        ({"data": X, "calib": X[::-1][:40].astype(np.float64), "batch_size": 1}, 40, 160),
        ({"data": X, "calib": X, "batch_size": 1}, 50, 150),
        ({"data": None, "calib": X, "batch_size": 1}, 50, 150),
    ],
)
def test_each_sample_has_one_use_and_the_summary_counts_them(noted, settings, calibrated, scored):
    ledger, result = noted(**settings)
    assert (len(ledger.fitted), len(ledger.scored)) == (calibrated, scored)
    assert not ledger.fitted & ledger.scored
    assert f"Scored on {scored} samples, and calibrated on {calibrated} others." in str(result)


def test_copies_of_a_calibrated_sample_are_not_scored(noted):
    ledger, _ = noted(data=np.tile(X[:40], (3, 1)), batch_size=1)
    assert ledger.fitted
    assert not ledger.fitted & ledger.scored


def test_the_holdout_leaves_calibrated_samples_out(noted):
    ledger, result = noted(data=X[:100], calib=X[100:150], holdout=X[120:])
    assert result.details["holdout"]["within_limit"]
    assert (len(ledger.scored), ledger.fitted & ledger.scored) == (150, set())


def test_a_questions_windows_stay_together(noted):
    questions = np.arange(90) // 3
    ledger, _ = noted(data=[Batch({"x": X[:90]}, extras={"question": questions})])
    (batch,) = ledger.batches.values()
    assert set(np.unique(batch.extras["question"], return_counts=True)[1]) == {3}
    assert len(ledger.fitted) + batch.size == 90


def questions(samples, size):
    starts = range(0, len(samples), size)
    return [Batch({"x": samples[n : n + size]}, extras={"question": np.full(size, n)}) for n in starts]


def test_a_question_of_many_samples_can_calibrate(noted):
    ledger, _ = noted(data=questions(EASY.data(1400)["x"], 200))
    assert (len(ledger.fitted), len(ledger.scored)) == (200, 1200)


def test_questions_that_all_share_a_sample_ask_for_others(tune):
    shared = X.copy()
    shared[::10] = X[0]
    with pytest.raises(InputError, match="Give other samples as --calib"):
        tune(data=questions(shared, 10))


@pytest.mark.parametrize("data", [X[:7], np.tile(X[:2], (50, 1))], ids=["few", "repeated"])
def test_too_little_for_both_says_how_much_is_needed(tune, data):
    with pytest.raises(InputError, match=r"[27] different samples.*at least 8 are needed"):
        tune(data=data)


def test_calib_samples_may_not_take_all_the_data(tune):
    with pytest.raises(InputError, match=r"at least 206 are needed.*lower --calib-samples"):
        tune(data=X, calib_samples=200)
