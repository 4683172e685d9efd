"""Whole runs."""

import json
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import lpcore
from lpcore.registry import Registry
from tests.tensorflow.support import IMAGE, InProcess, convnet, error, feeds, load, only

DATA = feeds(*IMAGE)
HERE = {"data": DATA, "metric": "fidelity", "threads": 1, "plugins": [InProcess()]}


@pytest.mark.parametrize(
    "strategy", [d.name for d in Registry().descriptors("strategy") if not d.lacks and d.name != "race"]
)
def test_every_strategy(strategy, convnet_file):
    result = lpcore.tune(
        convnet_file, strategy=strategy, approach="static", objective="size", max_trials=4, **HERE
    )
    assert result.status == "met"


@pytest.mark.parametrize("strategy", ["guided", "mse"])
def test_sites_fall_back_until_the_loss_is_small_enough(strategy, convnet_file):
    settings = {"approach": "static", "objective": "size", **HERE}
    loose = lpcore.tune(convnet_file, max_loss=0.5, **settings).details["best"]
    tight = lpcore.tune(convnet_file, max_loss=loose["loss"] / 4, strategy=strategy, **settings)
    assert tight.status == "met"
    assert loose["size_bytes"] < tight.details["best"]["size_bytes"] < convnet_file.stat().st_size


@pytest.mark.parametrize(
    "goal",
    [
        {"objective": "latency"},
        {"objective": "throughput"},
        {"objective": "accuracy", "max_size": "40kB"},
        {"target": "arm64"},
        pytest.param({"objective": "memory", "strategy": "random"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_every_objective(goal, convnet_file):
    result = lpcore.tune(convnet_file, max_trials=1, **goal, **HERE)
    assert result.status in ("met", "no_gain")
    assert result.details["best"]["gain"]["value"] > 0


def test_no_gain_points_to_size_and_onnx(convnet_file):
    result = lpcore.tune(convnet_file, objective="flat", **HERE)
    assert result.status == "no_gain"
    assert "--objective size" in str(result)
    assert "--via onnx" in str(result)


def test_an_eval_fn_gets_an_interpreter(convnet_file):
    expected = only(load(convnet_file).run(DATA[0]))

    def eval_fn(interpreter):
        return 1 - error(expected, interpreter.get_signature_runner()(**DATA[0])["head"])

    result = lpcore.tune(convnet_file, eval_fn=eval_fn, calib=DATA, objective="size", threads=1)
    assert result.status == "met"
    assert result.details["best"]["metric"] < 1
    assert not [warning for warning in result.details["warnings"] if "ignore" in warning]


def test_the_baseline_is_the_float_tflite_and_the_source_is_unchanged(convnet_file):
    source = convnet()
    before = source.get_weights()
    result = lpcore.tune(source, objective="size", **HERE)
    assert result.details["baseline"]["size_bytes"] == pytest.approx(convnet_file.stat().st_size, rel=0.02)
    np.testing.assert_equal(source.get_weights(), before)


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False, **options
    )


def test_a_tflite_file_runs_without_tensorflow(convnet_file):
    code = f"""if True:
        import sys, lpcore, lpcore_tf
        assert "ai_edge_litert" not in sys.modules
        import numpy as np
        data = list(np.random.default_rng(0).standard_normal((8, *{IMAGE}), "float32"))
        result = lpcore.tune(sys.argv[1], data=data, objective="size", metric="fidelity", postprocess=np.copy)
        assert result.model and "tensorflow" not in sys.modules
    """
    done = python("-c", code, convnet_file)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_command_tunes_a_function_quietly(tmp_path):
    (tmp_path / "net.py").write_text(
        "# Ported from torch\ndef make():\n    import keras\n"
        "    return keras.Sequential([keras.Input((64,), name='x'), keras.layers.Dense(64, name='y')])\n"
    )
    np.savez(tmp_path / "data.npz", x=np.concatenate([feed["x"] for feed in feeds(2, 64)]))
    command = "-m lpcore tune net.py:make --data data.npz --objective size --json"
    done = python(*command.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "XNNPACK" not in done.stderr
    opened = Interpreter(str(tmp_path / "lpcore-out" / json.loads(done.stdout)["model"]))
    assert opened.get_signature_list() == {"serving_default": {"inputs": ["x"], "outputs": ["y"]}}


@pytest.mark.slow
def test_the_keyword_spotter_is_as_small_and_as_close_as_its_makers_file(assets):
    folder = assets / "data/models/kws_dscnn"
    with np.load(folder / "samples.npz") as stored:
        samples = stored["mfcc"].astype(np.float32)[::3, None]
    settings = {"target": "integer-only", "objective": "size", "metric": "fidelity", "max_loss": 0.02}
    result = lpcore.tune(folder / "kws_ref_model", **HERE | settings | {"data": list(samples[::2])})
    source, makers = load(folder / "kws_ref_model"), load(folder / "kws_ref_model.tflite")
    expected, ours, theirs = (
        np.stack([only(model.run({"input_1": sample})) for sample in samples[1::2]])
        for model in (source, result.model, makers)
    )
    assert error(expected, ours) <= error(expected, theirs)
    assert len(result.model.content) <= 1.05 * len(makers.content)
