"""`lpcore runtime`, on the real runtime. No outcome that is asserted depends on a timing."""

import json
import logging
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import lpcore
from lpcore.search import oracle
from lpcore.serving import server, thread_counts
from lpcore_ort.adaptor import OrtAdaptor
from lpcore_ort.runtime import openvino
from lpcore_ort.runtime.settings import Settings
from lpcore_ort.session import open_session
from tests.core.support import lines, warned
from tests.ort import transformers
from tests.ort.stated import Stated, facts, hurry, run_snippet
from tests.ort.support import error, mlp, model, normal, run

FEED = {"x": normal(4, 64)}
DATA = {"data": {"x": normal(24, 64)}, "metric": "fidelity"}
ONE_CHOICE = {"intra_threads": [2], "optimization": ["all"], "execution": ["sequential"], "spinning": ["on"]}
DEFAULTS = {
    **{"provider": "cpu", "intra_threads": 2, "inter_threads": 1, "execution": "sequential"},
    **{"optimization": "all", "spinning": True, "environment": {}, "workers": 1, "batch": 1},
}


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    hurry(monkeypatch)
    onnx.save(mlp(), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def search(net, stated, out="out", options=None, **settings):
    settings = stated.settings() | {"set": {"runtime": options or {}}} | settings
    return lpcore.runtime(net, out=net.parent / out, **settings)


def asked(result, question):
    return [entry for entry in lines(result.folder / "journal.jsonl") if entry.get("question") == question]


def test_the_best_settings_come_as_json_as_a_snippet_and_from_load(net):
    stated = Stated(intra_threads=(1, 0.7), optimization=("basic", 0.8), execution=("parallel", 2))
    result = search(net, stated)
    best = DEFAULTS | {"intra_threads": 1, "optimization": "basic"}
    assert (result.status, result.details["runtime"]["settings"]) == ("met", best)
    assert json.loads((result.folder / "model.runtime.json").read_text()) == {"format_version": 1} | best
    assert (result.folder / "model.runtime.py").read_text() == result.details["runtime"]["snippet"]
    assert result.details["made_up"]
    assert warned(result, "made-up inputs")
    assert set(result.details["runtime"]["skipped"]) == {"OpenMP variables", "int8", "fusion"}
    assert sum(seen.get("execution") == "parallel" for seen in stated.measured) == 1  # a clear loser
    percentiles = list(result.details["best"]["percentiles_ms"].values())[1:]
    assert percentiles == sorted(percentiles)

    found, threads, provider, _ = run_snippet(result, FEED)
    assert (threads, provider) == (1, "CPUExecutionProvider")
    assert error(found, run(net, FEED)[0]) < 1e-5
    loaded = lpcore.load(result.folder)
    options = loaded.native.get_session_options()
    assert options.intra_op_num_threads == 1
    assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    np.testing.assert_array_equal(loaded.run(FEED)["y"], found)

    again = lpcore.apply(result.folder, net, out=net.parent / "again", plugins=[stated])
    assert (again.path.read_bytes(), facts(again.path)) == (result.path.read_bytes(), facts(result.path))


def test_the_snippet_does_what_the_settings_do():
    settings = Settings(**DEFAULTS | {"execution": "parallel", "inter_threads": 3, "spinning": False})
    pasted = {}
    exec(settings.snippet("unused").split("session = ")[0], pasted)
    applied = settings.options(runtime := lpcore.Runtime(2), settings.config(runtime, ()))
    for options in (pasted["options"], applied):
        assert (options.execution_mode, options.inter_op_num_threads) == (ort.ExecutionMode.ORT_PARALLEL, 3)
        assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_a_gain_within_the_noise_names_no_winner(net):
    class Noisy(Stated):
        def measure(self, candidate):
            value = super().measure(candidate).value
            return lpcore.Estimate(value, 0.9 * value, 1.1 * value)

    result = search(net, Noisy(intra_threads=(1, 0.9)))
    assert (result.status, result.path) == ("no_gain", None)
    assert result.details["runtime"]["changed"] == {"intra_threads": "1"}


@pytest.mark.parametrize(
    ("cost", "settings", "is_timed_again"),
    [(1.5, {}, False), (1.05, {}, True), (1.5, {"max_latency": "9s"}, True)],
)
def test_a_runner_up_is_timed_again_only_if_that_can_change_the_outcome(net, cost, settings, is_timed_again):
    class Timed(Stated):
        def measure(self, candidate):
            assert candidate.latency_ms.value > 0
            value = super().measure(candidate).value
            return lpcore.Estimate(value, 0.9 * value, 1.1 * value)

    options = ONE_CHOICE | {"intra_threads": [2, 1]}
    result = search(net, Timed(intra_threads=(1, cost)), options=options, **settings)
    assert result.status == "no_gain"
    assert result.details["best"]["latency_ms"] > 0
    assert any(entry["arguments"]["final"] for entry in asked(result, "measure")) == is_timed_again


def test_a_stopped_search_has_its_leader_and_resumes(net):
    def stop(_):
        raise KeyboardInterrupt

    stated = Stated(intra_threads=(1, 0.7), spinning=(False, 0.8))
    first = search(net, stated, on_trial=stop)
    assert (first.status, first.details["best"]["gain"]["value"]) == ("interrupted", 1 / 0.7)
    result = search(net, stated, resume=True)
    assert result.details["runtime"]["changed"] == {"intra_threads": "1", "spinning": "off"}
    questions = [json.dumps(entry["arguments"]) for entry in asked(result, "measure")]
    assert len(set(questions)) == len(questions)


@pytest.mark.parametrize(("max_loss", "int8"), [("5%", True), ("0.00001%", False)])
def test_fusion_and_int8_are_held_to_the_goal(net, max_loss, int8):
    onnx.save(transformers.encoder(layers=1), net)
    stated, data = Stated(int8=(True, 0.5), fusion=(True, 0.8)), transformers.tokens(64, 6)
    result = search(net, stated, options=ONE_CHOICE, data=data, max_loss=max_loss)
    assert (facts(result.path)["int8"], facts(result.path)["fusion"]) == (int8, True)
    assert (result.details["runtime"]["int8"], result.details["runtime"]["fusion"]) == (int8, True)
    assert {seen["int8"] for seen in stated.measured} == {True, False}


def test_openmp_variables_reach_a_fresh_process(net, monkeypatch, caplog):
    environments = []

    class Watched(server.Child):
        def call(self, *arguments):
            answer = super().call(*arguments)
            if sys.platform == "linux":
                with open(f"/proc/{self._process.pid}/environ") as file:  # noqa: PTH123
                    environments.append("OMP_WAIT_POLICY=PASSIVE" in file.read())
            return answer

    monkeypatch.setattr(server, "Child", Watched)
    stated = Stated(OMP_WAIT_POLICY=("PASSIVE", 0.5))
    result = search(net, stated, options=ONE_CHOICE | {"openmp": "on"})
    assert result.details["runtime"]["settings"]["environment"] == {"OMP_WAIT_POLICY": "PASSIVE"}
    assert {name for seen in stated.measured for name in seen.get("environment", ())} == {
        *("OMP_WAIT_POLICY", "OMP_NUM_THREADS", "KMP_AFFINITY", "OMP_MAX_ACTIVE_LEVELS")
    }
    assert set(environments) == {True, False} or sys.platform != "linux"
    assert "OMP_WAIT_POLICY" not in os.environ
    assert run_snippet(result, FEED)[3]["OMP_WAIT_POLICY"] == "PASSIVE"
    with caplog.at_level(logging.WARNING):
        lpcore.load(result.folder)
    assert "OMP_WAIT_POLICY=PASSIVE, to be set" in caplog.text


def test_threads_stay_within_the_limit(net):
    assert [thread_counts(limit) for limit in (1, 2, 6, 16)] == [
        [1],
        [2, 1],
        [6, 5, 3, 1],
        [16, 12, 8, 4, 2, 1],
    ]
    stated = Stated(intra_threads=(1, 0.5))
    result = search(net, stated, options=ONE_CHOICE | {"intra_threads": [1, 64]})
    assert {seen.get("intra_threads") for seen in stated.measured} == {None, 1}
    assert warned(result, "64 is more than the 2 threads")


@pytest.mark.parametrize("strategy", ["guided", "basic", "mse", "bayesian", "tpe", "random", "exhaustive"])
def test_other_strategies_search_this_space(net, strategy):
    result = search(net, Stated(intra_threads=(1, 0.5)), strategy=strategy)
    assert (result.status, facts(result.path)["intra_threads"]) == ("met", 1)


@pytest.mark.slow
@pytest.mark.parametrize("is_luck", [False, True])
def test_after_quantizing_settings_must_beat_the_quantized_model(net, is_luck):
    class Lucky(Stated):
        """The settings seem to gain, until they are timed against the quantized model's defaults."""

        def measure(self, candidate):
            rival, value = self.measured[-1:], super().measure(candidate)
            is_duel = rival and rival[0]["int8"] and self.measured[-1]["int8"]
            return lpcore.Estimate.exact(0.5) if is_duel and is_luck else value

    stated = Lucky(int8=(True, 0.5), intra_threads=(1, 0.8))
    result = search(net, stated, quantize=True, max_loss="5%", **DATA)
    assert result.status == "met"
    assert result.details["runtime"]["changed"] == ({} if is_luck else {"intra_threads": "1"})
    assert result.details["best"]["gain"]["value"] == (2 if is_luck else 2.5)
    assert 0 < result.details["best"]["loss"] < 0.05  # from the float model
    assert "quantized already" in str(result)
    stages = json.loads((result.folder / "recipe.json").read_text())["stages"]
    assert [stage["space"] for stage in stages] == ["quantization", "runtime"]

    again = lpcore.apply(result.folder, net, out=net.parent / "again", plugins=[stated], **DATA)
    assert (again.path.read_bytes(), facts(again.path)) == (result.path.read_bytes(), facts(result.path))


@pytest.mark.slow
def test_a_chain_resumes_without_quantizing_again_and_keeps_the_gain_on_any_budget(net):
    def stop(trial):
        if "provider" in trial.recipe.choices:
            raise KeyboardInterrupt

    stated, settings = Stated(int8=(True, 0.5)), {"quantize": True, "strategy": "random", **DATA}
    assert search(net, stated, on_trial=stop, **settings).status == "interrupted"
    journal = (net.parent / "out/stages/quantization/journal.jsonl").read_bytes()
    result = search(net, stated, resume=True, max_trials=1, **settings)
    assert (result.status, facts(result.path)["int8"]) == ("met", True)
    assert (result.folder / "stages/quantization/journal.jsonl").read_bytes() == journal


def test_a_quantization_that_loses_too_much_leaves_the_float_model(net):
    stated = Stated(int8=(True, 0.5), intra_threads=(1, 0.8))
    result = search(net, stated, options={"int8": "off"}, quantize=True, max_loss_abs=1e-9, **DATA)
    assert (result.status, facts(result.path)["int8"]) == ("met", False)
    assert warned(result, "starts from the original")


def test_throughput_is_sought_within_a_bound_on_real_queues(net):
    options = ONE_CHOICE | {"request_workers": [2], "request_batch": [1, 4]}
    goal = {"objective": "throughput", "max_latency": "20s", "percentile": 90}
    result = search(net, Stated(), options=options, **goal)
    best = result.details["best"]
    assert best["percentiles_ms"]["p90"] == best["latency_ms"] <= 20_000
    assert best["objective"] == pytest.approx(best["requests_per_second"])
    assert {entry["arguments"]["recipe"]["choices"]["batch"] for entry in asked(result, "measure")} == {
        "1",
        "4",
    }
    assert "Threads that call session.run: 2" in result.details["runtime"]["snippet"]


def test_a_bound_that_nothing_can_keep_is_not_met(net):
    options = ONE_CHOICE | {"request_workers": [2], "request_batch": [1]}
    result = search(net, Stated(), options=options, objective="throughput", max_latency=1e-6)
    assert result.status == "not_met"
    assert "--max-latency" in str(result)


@pytest.mark.slow
def test_the_command_times_a_percentile_under_load(net):
    flags = "--threads 1 --percentile p90 --concurrency 2 --set runtime.optimization=basic --json"
    command = [sys.executable, "-m", "lpcore", "runtime", "net.onnx", *flags.split()]
    done = subprocess.run(command, cwd=net.parent, capture_output=True, text=True, check=False)
    result = json.loads(done.stdout)
    assert done.returncode == {"met": 0, "no_gain": 3}[result["status"]]
    assert result["baseline"]["latency_ms"] == result["baseline"]["percentiles_ms"]["p90"]
    assert result["runtime"]["changed"] == {"optimization": "basic"}
    assert (net.parent / "lpcore-out/report.html").exists()


@pytest.mark.slow
def test_workers_score_as_one_process_does(net):
    settings = {"data": {"x": normal(80, 64)}, "objective": "size", "threads": 2, "plugins": [Stated()]}
    alone, shared = (lpcore.tune(net, out=net.parent / str(n), workers=n, **settings) for n in (1, 2))
    assert shared.path.read_bytes() == alone.path.read_bytes()
    assert shared.details["certainty"] == alone.details["certainty"]
    assert not warned(shared, "worker")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"options": {"providers": ["dnnl"]}}, "lacks dnnl. It has: cpu"),
        ({"options": {"intra_threads": [0]}}, "at least 1"),
        ({"sites": [{"name": "head", "option": "float"}]}, "--set runtime"),
        ({"quantize": True}, "Give --data"),
    ],
)
def test_bad_input_is_refused(net, settings, words):
    with pytest.raises(lpcore.InputError, match=words):
        search(net, Stated(), **settings)


def test_requests_are_joined_only_on_a_dynamic_batch_axis(net):
    onnx.save(model("(float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }"), net)
    with pytest.raises(lpcore.InputError, match="batch axis is dynamic"):
        search(net, Stated(), options={"request_batch": [4]}, objective="throughput")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"provider": "dnnl"}, "has no DnnlExecutionProvider"),
        ({"environment": {"PATH": "."}}, "holds no runtime settings"),
        ({"intra_threads": "two"}, "holds no runtime settings"),
        ({"execution": "fast"}, "holds no runtime settings"),
        ({"format_version": 2}, "newer lpcore"),
    ],
)
def test_settings_that_cannot_hold_are_refused_and_not_ignored(net, change, words):
    net.with_suffix(".runtime.json").write_text(json.dumps({"format_version": 1} | DEFAULTS | change))
    with pytest.raises(lpcore.InputError, match=words):
        OrtAdaptor(None).load(net, lpcore.Runtime(1))


def test_a_winner_found_as_time_runs_out_comes_with_its_settings(net, monkeypatch):
    def run_out(trial):
        if trial.passed:
            monkeypatch.setattr(oracle.Clock, "deadline", 0.0)

    result = search(net, Stated(intra_threads=(1, 0.7)), on_trial=run_out, timeout=600)
    assert (result.status, result.details["stopped_because"]) == ("met", "--timeout was reached")
    assert "intra_threads=1" in str(result)
    assert facts(result.path)["intra_threads"] == 1


@pytest.mark.skipif(openvino.is_installed(), reason="needs the provider to be absent")
def test_a_missing_openvino_provider_names_the_extra(net):
    with pytest.raises(lpcore.InputError, match=r"lpcore-ort\[openvino\]"):
        search(net, Stated(), options={"providers": ["openvino"]})
    settings = {"format_version": 1} | DEFAULTS | {"provider": "openvino"}
    net.with_suffix(".runtime.json").write_text(json.dumps(settings))
    with pytest.raises(lpcore.InputError, match=r"lpcore-ort\[openvino\]"):
        OrtAdaptor(None).load(net, lpcore.Runtime(1))


@pytest.mark.filterwarnings("error")
def test_a_provider_added_by_its_device_is_used_and_checked(net):
    options = ort.SessionOptions()
    options.add_provider_for_devices(
        [d for d in ort.get_ep_devices() if d.ep_name == "CPUExecutionProvider"], {}
    )
    assert open_session(net, options).get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(lpcore.InputError, match="did not start"):
        open_session(net, options, [openvino.NAME])
