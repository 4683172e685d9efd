"""A plugin's device, on which a model may give other outputs than here."""

import numpy as np
import pytest
from attrs import evolve

import lpcore
from tests.core.support import EASY, always, plugin, toy_plugin

FACTS = lpcore.DeviceFacts(processor="Abacus", system="Wood", architecture="beads", cores=3, python="3")


def probe(call):
    return {"name": "Toy", "version": "1"}


class Skewed:
    def __init__(self, model, skew):
        self.inputs, self.outputs, self.files, self._model, self._skew = (
            model.inputs,
            model.outputs,
            [],
            model,
            skew,
        )

    def run(self, inputs):
        return {name: self._skew(array) for name, array in self._model.run(inputs).items()}


class Abacus:
    """The plugin, its device and its timer."""

    def __init__(self, skew):
        self._skew, self.left = skew, 0

    def describe(self):
        return FACTS

    def call(self, function, *arguments):
        return function(*arguments)

    def model(self, model, runtime, work):
        return Skewed(model, self._skew)

    def close(self):
        pass

    def leave(self):
        self.left += 1

    def compare(self, models, *, final, to_beat):
        return [lpcore.Timing(1 / n, lpcore.Estimate.exact(n)) for n in range(1, len(models) + 1)]

    @lpcore.hookimpl
    def lpcore_timers(self):
        return lpcore.TimerDescriptor(
            "abacus", "", lambda _: self, connect=lambda *_: self, replaces="in-process"
        )

    @lpcore.hookimpl
    def lpcore_adaptors(self):
        return [evolve(toy, probe=probe) for toy in toy_plugin.lpcore_adaptors()]


@pytest.mark.parametrize(
    ("skew", "status", "is_scored"),
    [
        (lambda y: y, "met", False),
        (lambda y: y * np.float32(1 + 1e-7), "met", False),
        (lambda y: y * np.float32(1.02), "met", True),
        (lambda y: y * np.float32(2), "not_met", True),
        (lambda y: y * np.float32("nan"), "not_met", True),
    ],
)
def test_a_model_is_scored_there_if_its_outputs_differ(skew, status, is_scored, tmp_path):
    abacus = Abacus(skew)
    settings = {"strategy": "basic", "metric": "fidelity", "max_loss": "5%", "plugins": [abacus]}
    result = lpcore.tune(EASY, data=EASY.data(64), device="abacus --count", out=tmp_path / "out", **settings)
    outcome = result.outcome
    assert (outcome.status, outcome.timer, outcome.threads, abacus.left) == (status, "abacus", 3, 1)
    assert (
        (outcome.on_device.difference > 1e-10)
        == is_scored
        == (status != "met" or bool(outcome.on_device.metric))
    )
    if status == "met":
        assert ("was scored there too" in str(result)) == is_scored
    else:
        assert outcome.objection.startswith("on the device its loss is")


def test_with_an_eval_fn_the_answers_there_are_held_to_the_originals(tmp_path):
    settings = {"eval_fn": always(1.0), "calib": EASY.data(64), "strategy": "basic", "max_loss": "50%"}
    result = lpcore.tune(
        EASY, device="abacus -c", out=tmp_path / "out", plugins=[Abacus(np.negative)], **settings
    )
    assert (result.status, result.outcome.objection[:13]) == ("not_met", "on the device")


def test_a_backend_without_a_driver_says_so(tmp_path):
    timer = lpcore.TimerDescriptor("abacus", "", list, connect=lambda *_: Abacus(abs), replaces="in-process")
    with pytest.raises(lpcore.InputError, match="The toy backend cannot run on a --device"):
        lpcore.tune(EASY, data=EASY.data(8), device="abacus -c", plugins=[toy_plugin, plugin(timers=[timer])])


def test_the_holdout_is_scored_where_the_data_was(tmp_path):
    def skew(y):
        return y * np.float32(1.02 if np.abs(y).max() < 1000 else -1)

    data, settings = EASY.data(64), {"strategy": "basic", "metric": "fidelity", "max_loss": "5%"}
    holdout = {"x": EASY.data(128)["x"][64:] * 1e6}
    result = lpcore.tune(
        EASY, data=data, holdout=holdout, device="abacus -c", plugins=[Abacus(skew)], **settings
    )
    assert (result.status, result.outcome.objection_kind) == ("not_met", "holdout")
