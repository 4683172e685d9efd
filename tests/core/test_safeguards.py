"""Ways in which a run could lose a user's files, or measure the wrong thing without a word."""

import numpy as np
import pytest

from lpcore import Batch, InputError, Observation, TensorSpec
from lpcore.checks.batching import _dependence
from lpcore.checks.sizes import squared_errors
from lpcore.data.binding import bind
from lpcore.metrics.classification import Agreement
from lpcore.metrics.fidelity import Fidelity
from lpcore.metrics.options import OutputOptions
from lpcore.process.failures import OutOfTime
from lpcore.testing import Toy
from tests.core.support import EASY, FRAGILE, scripted


def stopping(error):
    """Settings for a strategy that is stopped before its first trial."""

    def search(study):
        raise error

    return scripted(search)


def test_an_overwrite_that_runs_out_of_time_before_a_trial_keeps_the_old_model(tune, tmp_path):
    before = tune(out=tmp_path / "out").path.read_bytes()
    assert tune(out=tmp_path / "out", overwrite=True, **stopping(OutOfTime)).status == "not_met"
    assert (tmp_path / "out" / "model.toy").read_bytes() == before


def test_interrupting_the_resume_of_a_finished_run_keeps_its_result(tune, tmp_path):
    def interrupt(trial):
        raise KeyboardInterrupt

    first = tune(out=tmp_path / "out", timeout=600, max_trials=1)
    stored = (first.folder / "result.json").read_bytes()
    assert tune(out=first.folder, timeout=600, resume=True, on_trial=interrupt).status == "interrupted"
    assert (first.folder / "result.json").read_bytes() == stored
    assert first.path.exists()


@pytest.mark.parametrize("name", ["work/notes.txt", "model.onnx"])
@pytest.mark.parametrize("flag", ["overwrite", "resume"])
def test_files_that_the_user_added_to_an_output_folder_are_safe(tune, tmp_path, name, flag):
    own = tune(out=tmp_path / "out").folder / name
    own.parent.mkdir(exist_ok=True)
    own.write_text("mine")
    with pytest.raises(InputError, match="no run of lpcore's"):
        tune(out=tmp_path / "out", **{flag: True})
    assert own.read_text() == "mine"


def test_confidence_without_per_sample_scores_is_refused_before_the_search(tune):
    with pytest.raises(InputError, match="--confidence needs"):
        tune(eval_fn=lambda model: 1.0, confidence=0.95)


def test_a_holdout_without_labels_is_refused_before_the_search(tune):
    with pytest.raises(InputError, match="--holdout has none"):
        tune(data=EASY.data(labels=True), holdout=EASY.data(seed=1))


def test_a_score_for_each_class_is_not_taken_for_one_for_each_sample(tune):
    def recalls(outputs, labels):
        return [np.mean(outputs[labels == c].argmax(-1) == c) if c in labels else 0 for c in range(8)]

    data = FRAGILE.data(labels=True)
    assert tune(FRAGILE, data=data, metric=recalls, batch_size=1).details["baseline"]["metric"] == 1


def test_guided_keeps_a_slower_site_that_the_size_limit_needs(tmp_path):
    toy = Toy(sites=4, slower=(1,), slowdown=1.2)
    smallest = toy.tune(tmp_path / "small", objective="size").details["best"]["size_bytes"]
    assert toy.tune(tmp_path / "out", max_size=smallest + 100).status == "met"


def test_agreement_does_not_guess_the_axis_of_the_classes():
    reference = np.zeros((1, 3, 2, 2), np.float32)
    reference[:, 0] = 1
    changed = reference.copy()
    changed[0, 2, 0, 0] = 5
    seen = Observation(Batch({"x": np.zeros((1, 3, 2, 2))}), {"y": changed}, {"y": reference})
    with pytest.raises(InputError, match="which axis"):
        Agreement(OutputOptions()).rows(seen)
    metric = Agreement(OutputOptions(axis=1))
    assert metric.value(metric.rows(seen)) == 0.75


@pytest.mark.parametrize(("before", "after"), [(2, 1), (0, 1)])
def test_fidelity_counts_another_number_of_detections_as_a_lost_sample(before, after):
    def seen(expected, found):
        outputs = (
            {"scores": np.full((1, count), 0.9 if before == 0 else 500.0)} for count in (found, expected)
        )
        return Observation(Batch({"x": np.zeros((1, 1))}), *outputs)

    metric = Fidelity()
    metric.prepare([seen(3, 3), seen(before, before)])
    assert metric.value(np.concatenate([metric.rows(seen(3, 3)), metric.rows(seen(before, after))])) < 0.75


def test_an_encoders_mask_is_not_applied_to_a_decoder():
    inputs = {"attention_mask": np.array([[1, 0]]), "decoder_input_ids": np.array([[4, 5]])}
    assert bind(Batch(inputs), [TensorSpec(name, "int64", ("n", "t")) for name in inputs]).mask is None


def test_a_label_shift_leaves_ignored_positions_alone():
    batch = Batch({"x": np.zeros((1, 2))}, np.array([[3, -100]]))
    assert bind(batch, [TensorSpec("x", "float64", ("n", 2))], label_shift=-1).labels.tolist() == [[2, -100]]


def test_byte_strings_are_read_as_utf8():
    specs = [TensorSpec("x", "str", ("n",))]
    assert bind(Batch({"x": np.array(["café".encode()])}), specs).inputs["x"].tolist() == ["café"]
    with pytest.raises(InputError, match="not UTF-8"):
        bind(Batch({"x": np.array([b"caf\xe9"])}), specs)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_masked_score_hides_no_error_from_the_checks(dtype):
    masked = np.finfo(dtype).min

    class Leaking:
        """Adds 5 to each sample's second score when it runs in company."""

        def run(self, inputs):
            return {"y": np.array([[3, 4 + 5 * (len(inputs["x"]) > 1), masked]] * len(inputs["x"]), dtype)}

    alone, pair = Batch({"x": np.zeros((1, 1))}), Batch({"x": np.zeros((2, 1))})
    seen = [(alone, Leaking().run(alone.inputs))]
    assert squared_errors(seen, [{"y": Leaking().run(pair.inputs)["y"][:1]}]) == [pytest.approx(1)]
    assert _dependence(Leaking(), [alone, alone]) == pytest.approx(1)
