"""What is compared when there are no labels."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from lpcore import Batch, Observation
from lpcore.metrics.answers import is_detector
from lpcore.metrics.closeness import Closeness
from lpcore.numerics.margins import expected_changes, margins_and_shifts
from tests.core.support import EASY

ROWS, IMAGES = Batch({"x": np.zeros((40, 9))}), Batch({"x": np.zeros((40, 3, 64, 64), np.float32)})
TOKENS = Batch({"ids": np.zeros((40, 12), np.int64)})


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((40, *shape)).astype(np.float32)


def ink():
    """Logits of a page with a blank margin."""
    scores = np.full((40, 1, 64, 64), -14, np.float32)
    scores[..., 20:40, 20:40] = 9 * np.sign(normal(1, 20, 20))
    return scores


def prepared(batch, name, output):
    (metric := Closeness()).prepare([Observation(batch, {name: output}, {name: output})])
    return metric


def closeness(batch, name, before, after):
    metric = prepared(batch, name, before)
    return metric.value(metric.rows(Observation(batch, {name: after}, {name: before})))


@pytest.mark.parametrize(
    ("batch", "name", "output", "kinds"),
    [
        (ROWS, "logits", normal(10), ["decisions"]),
        (ROWS, "y", softmax(normal(128), axis=1), ["decisions"]),
        (ROWS, "y", np.log(softmax(normal(5), axis=1)), ["decisions"]),
        (ROWS, "y", np.arange(40) % 3, ["decisions"]),
        (ROWS, "y", normal(10), ["decisions", "values"]),
        (ROWS, "y", expit(normal(1)), ["decisions", "values"]),
        (IMAGES, "y", normal(1000, 1, 1), ["decisions", "values"]),
        (TOKENS, "logits", normal(12, 9), ["decisions"]),
        (TOKENS, "last_hidden_state", normal(12, 384), ["embedding"]),
        (ROWS, "y", normal(50) / np.linalg.norm(normal(50), axis=1, keepdims=True), ["embedding"]),
        (ROWS, "y", normal(384), ["embedding", "values"]),
        (ROWS, "y", 50 * normal(1), ["values"]),
        (IMAGES, "y", expit(ink()), ["mask"]),
        (IMAGES, "y", expit(ink()).transpose(0, 2, 3, 1), ["mask"]),
        (IMAGES, "y", ink(), ["mask", "values"]),
        (IMAGES, "logits", normal(21, 16, 16), ["mask"]),
        (IMAGES, "y", (ink()[:, 0] > 0).astype(np.int64), ["mask"]),
        (IMAGES, "y", expit(normal(3, 128, 128)), ["values"]),
        (IMAGES, "y", 5 + np.abs(normal(64, 64)), ["values"]),
        (
            Batch({"state": normal(2, 128, 2)}),
            "y",
            normal(2, 128, 2) + np.float32([[[3]], [[0]]]),
            ["values"],
        ),
    ],
)
def test_the_kind_of_an_output_is_recognised(batch, name, output, kinds):
    assert [part.kind for part in prepared(batch, name, output).parts] == kinds
    assert closeness(batch, name, output, output) == pytest.approx(1)
    if output.dtype.kind == "f":
        assert not closeness(batch, name, output, output * np.nan) > 0


def test_a_small_error_that_changes_decisions_counts_by_them():
    before = 100 + normal(4)
    after = before + 0.5 * normal(4, seed=1)
    agreement = np.mean(before.argmax(1) == after.argmax(1))
    assert closeness(ROWS, "y", before, after) == agreement < 0.9


def test_masks_count_by_overlap_and_margins_not_at_all():
    before, after = ink(), ink()
    after[before == -14] = -8
    assert closeness(IMAGES, "y", expit(before), expit(after)) == 1
    after[..., 20:30, :] = -9
    assert closeness(IMAGES, "y", expit(before), expit(after)) == np.sum(after > 0) / np.sum(before > 0)


def test_embeddings_count_by_angle():
    before, across = np.tile(np.float32([3, 0]), (40, 1)), np.tile(np.float32([0, 3]), (40, 1))
    assert closeness(ROWS, "embedding", before, 7 * before) == 1
    assert closeness(ROWS, "embedding", before, before + across) == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"output0": normal(10, 84)}, True),
        ({"output0": normal(252, 85)}, True),
        ({"logits": normal(100, 92), "pred_boxes": normal(100, 4)}, True),
        ({"a": normal(500, 2), "b": normal(500, 4)}, True),
        ({"last_hidden_state": normal(17, 384)}, False),
        ({"y": normal(1000)}, False),
        ({"y": expit(normal(197, 20))}, False),
        ({"y": expit(normal(197, 20) - 4)}, False),
        ({"y": np.full((1, 120, 40), 1 / 40)}, False),
        ({"y": expit(normal(128, 128) - 2)}, False),
        ({"y": normal(7)}, False),
        ({"tokens": normal(4, 256), "hidden": normal(17, 256)}, False),
    ],
)
def test_detectors_are_recognised(outputs, expected):
    assert is_detector(outputs, IMAGES) == expected


def test_the_summary_says_what_was_compared(tune):
    summary = str(tune(data=EASY.data(), metric=None, max_loss="20%"))
    assert "Compared by closeness: the share of decisions that stay the same in scores" in summary


@pytest.mark.parametrize("noise", [0.003, 0.03])
def test_few_samples_foretell_how_many_decisions_change(noise):
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((200_000, 5))
    noisy = scores + noise * rng.standard_normal(scores.shape)
    truth = np.mean(scores.argmax(1) != noisy.argmax(1))
    parts = zip(*(np.split(array[:6000], 200) for array in (scores, noisy)), strict=True)
    low, middle = np.quantile([expected_changes(*margins_and_shifts(*part)) for part in parts], [0.05, 0.5])
    assert truth / 2 < low < middle < 2 * truth
