"""The built-in metrics, and functions as metrics."""

import numpy as np
import pytest
from attrs import evolve
from sklearn.metrics import f1_score, top_k_accuracy_score

from lpcore import Batch, InputError, Observation
from lpcore.config import options
from lpcore.metrics.fidelity import Fidelity
from lpcore.registry import Registry
from tests.core.support import EASY

REGISTRY = Registry()
NOISY = evolve(EASY, damage=0.1)
DATA = EASY.data(200, labels=True)


def score(name, outputs, labels=None, reference=None, mask=None, **chosen):
    metric = options.create(REGISTRY.find("metric", name), {name: chosen})
    batch = Batch({"x": outputs}, labels, mask)
    return metric.value(metric.rows(Observation(batch, {"y": outputs}, {"y": reference})))


def fidelity(outputs, reference, mask=None):
    metric, batch = Fidelity(), Batch(reference, mask=mask)
    metric.prepare([Observation(batch, reference, reference)])
    return metric.value(metric.rows(Observation(batch, outputs, reference)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("k", [1, 3])
def test_topk_matches_scikit_learn(rng, k):
    scores, labels = rng.random((300, 10)), rng.integers(10, size=300)
    assert score("topk", scores, labels, k=k) == top_k_accuracy_score(labels, scores, k=k)


def test_top1_takes_one_hot_labels_and_convolutional_heads(rng):
    scores, labels = rng.random((100, 4)), rng.integers(4, size=100)
    assert score("top1", scores[..., None, None], np.eye(4)[labels]) == np.mean(scores.argmax(1) == labels)


def test_constant_or_nan_scores_are_not_always_right():
    labels = np.arange(8) % 4
    assert score("top1", np.zeros((8, 4)), labels) == 0.25
    assert score("top1", np.full((8, 4), np.nan), labels) == 0
    assert score("agreement", np.full((8, 4), np.nan), reference=np.eye(4)[labels]) == 0


def test_agreement_passes_over_padding():
    reference, outputs = np.eye(2)[[[0, 1, 1]]], np.eye(2)[[[0, 0, 0]]]
    assert score("agreement", outputs, reference=reference, mask=np.array([[True, True, False]])) == 0.5


def test_one_percent_of_fidelity_is_twenty_decibels(rng):
    signal, noise = rng.standard_normal((2, 500, 100))
    assert fidelity({"y": signal + 0.1 * noise}, {"y": signal}) == pytest.approx(0.99, abs=3e-4)


@pytest.mark.parametrize(("shape", "axis"), [((20, 6), 1), ((20, 30, 85), 2), ((20, 85, 30), 1)])
def test_fidelity_notices_a_small_column_destroyed_beside_large_ones(rng, shape, axis):
    reference = rng.uniform(0, 640, shape)
    np.moveaxis(reference, axis, 0)[4] /= 640
    outputs = reference.copy()
    np.moveaxis(outputs, axis, 0)[4] = 0
    assert np.sum((outputs - reference) ** 2) / np.sum(reference**2) < 1e-5
    assert fidelity({"y": outputs}, {"y": reference}) < 0.9


def test_fidelity_is_that_of_the_worst_output(rng):
    reference = {"boxes": rng.uniform(0, 640, (20, 400)), "scores": rng.random((20, 100))}
    assert fidelity(reference | {"scores": np.zeros((20, 100))}, reference) == pytest.approx(0)


def test_fidelity_passes_over_padding_and_reproduced_infinities(rng):
    reference, mask = rng.standard_normal((4, 5, 20)), np.arange(5) < np.array([[2], [3], [5], [5]])
    reference[:, 0, 0] = -np.inf
    assert fidelity({"y": np.where(mask[..., None], reference, 9)}, {"y": reference}, mask) == 1


def test_the_default_metric_follows_the_labels(tune):
    assert tune(data=DATA, max_trials=1).details["metric"] == "top1"
    assert tune(data=DATA["x"], metric=None).details["metric"] == "closeness"
    with pytest.raises(InputError, match="needs labels"):
        tune(data=DATA["x"], metric="top1")


def test_a_function_of_all_samples_does_not_depend_on_the_batch_size(tune):
    def macro_f1(outputs, labels):
        return f1_score(labels, outputs.argmax(-1), average="macro")

    result = tune(NOISY, data=DATA, calib=NOISY.data(seed=1), metric=macro_f1, batch_size=7, max_loss="50%")
    expected = macro_f1(result.model.native(DATA["x"]), DATA["labels"])
    assert (result.details["metric"], result.details["best"]["metric"]) == ("macro_f1", expected)
    low, high = result.details["certainty"]["interval"]
    assert 0 < low < 1 - expected < high


def test_a_function_may_score_each_sample_and_lower_may_be_better(tune):
    def wrong(outputs, labels):
        return outputs.argmax(-1) != labels

    result = tune(
        NOISY, data=DATA, calib=NOISY.data(seed=1), metric=wrong, lower_is_better=True, max_loss_abs=0.5
    )
    errors = wrong(result.model.native(DATA["x"]), DATA["labels"]).mean()
    assert result.details["best"]["loss"] == errors > 0


def test_postprocess_sits_between_model_and_metric(tune):
    data = (DATA["x"], 7 - DATA["labels"])
    result = tune(data=data, postprocess=lambda scores: scores[:, ::-1], max_trials=1)
    assert result.details["baseline"]["metric"] == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"metric": lambda outputs, labels: {}["key"]}, r"metric function failed at .*test_metrics\.py"),
        ({"postprocess": lambda outputs: {}["key"]}, r"--postprocess failed at .*test_metrics\.py"),
        ({"eval_fn": lambda model: {}["key"]}, r"eval_fn failed at .*test_metrics\.py"),
        ({"eval_fn": lambda model: None}, "must return a number"),
        ({"metric": "top2"}, "Did you mean"),
        ({"lower_is_better": True}, "higher is better"),
        ({"set": ["top1.output=score"]}, "Did you mean 'scores'"),
    ],
)
def test_a_mistake_in_scoring_is_bad_input(tune, settings, words):
    with pytest.raises(InputError, match=words):
        tune(data=DATA, **settings)
