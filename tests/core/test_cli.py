"""The commands, as a user runs them."""

import importlib.metadata
import json
import re

import pytest
import yaml

from lpcore.testing import Toy
from tests.core.support import HOPELESS

pytestmark = pytest.mark.slow
TUNE = "tune model.toy --data data.npz --metric fidelity --strategy basic --objective size"
ANNOUNCES = """
import lpcore
@lpcore.hookimpl
def lpcore_strategies():
    return [lpcore.Descriptor({name!r}, "Mine.", "absent_library:Mine", needs=("absent_library",))]
"""
HOLDS_MEMORY = """
import lpcore, numpy
from lpcore.testing.toy import ToyAdaptor

class Hungry(ToyAdaptor):
    def load(self, source, runtime):
        model = super().load(source, runtime)
        model.ballast = numpy.ones(20_000_000 * list(model.chosen.values()).count("float"), "uint8")
        return model

@lpcore.hookimpl
def lpcore_adaptors():
    spaces = {"quantization": None}
    return [lpcore.AdaptorDescriptor("hungry", "", Hungry, accepts=lambda p: p.suffix == ".toy", spaces=spaces)]
"""
NOISY_TIMER = """
import logging, lpcore

class Noisy:
    def __init__(self, request):
        pass

    def compare(self, models, **_):
        logging.getLogger("lpcore").warning("The clock is loose.")
        return [lpcore.Timing(1.0, lpcore.Estimate(2, 1.5, 3)) for _ in models]

@lpcore.hookimpl
def lpcore_timers():
    return [lpcore.TimerDescriptor("noisy", "", Noisy)]
"""


def test_each_warning_is_printed_once(shell):
    shell.install("noisy", source=NOISY_TIMER)
    printed = "".join(shell.run(f"{TUNE} --timer noisy"))
    kept = json.loads((shell.folder / "lpcore-out/result.json").read_text())["warnings"]
    assert [warning[:20] for warning in kept] == ["The clock is loose.", "Timings here are noi"]
    assert [printed.count(warning) for warning in kept] == [1, 1]


def test_tune_apply_and_bench(shell):
    output, errors = shell.run(f"{TUNE} --json")
    tuned = json.loads(output)
    assert tuned == json.loads((shell.folder / "lpcore-out/result.json").read_text())
    assert len(re.findall(r"^Trial \d", errors, re.MULTILINE)) == tuned["trials"]
    assert "Goal met" in errors

    assert "byte for byte" in shell.run("apply lpcore-out/recipe.json model.toy --out again")[1]
    assert len({(shell.folder / name / "model.toy").read_bytes() for name in ("again", "lpcore-out")}) == 1

    rows = shell.json("bench model.toy again --data data.npz --metric fidelity")["models"]
    for row, side in zip(rows, ("baseline", "best"), strict=True):
        assert (row["metric"], row["size_bytes"]) == (tuned[side]["metric"], tuned[side]["size_bytes"])
        assert row["latency_ms"] > 0


def test_the_version_is_printed(shell):
    assert shell.run("--version")[0].split() == ["lpcore", importlib.metadata.version("lpcore")]


def test_bench_makes_inputs_up_and_says_so(shell):
    assert re.search(r"model\.toy .* ms .*\n.*made up", shell.run("bench model.toy")[0])


@pytest.mark.parametrize(
    ("toy", "code", "words"),
    [
        (HOPELESS, 3, "Goal not met"),
        (Toy(sites=1, slower=(0,)), 3, "No gain"),
        (Toy(sites=1, broken=(0,)), 1, "Every trial failed.*no kernel"),
    ],
)
def test_exit_codes(shell, toy, code, words):
    toy.save(shell.folder)
    assert re.search(words, "".join(shell.run(f"{TUNE} --objective toy-time", code)))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{TUNE} --max-loss 5", "write 5%"),
        ("tune data.npz --data data.npz", "No installed backend"),
        ("tune truncated.toy --data data.npz --strategy basic", "not a toy model"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(shell, command, words):
    (shell.folder / "truncated.toy").write_text("[{")
    assert words in shell.run(command, 2)[1]
    assert not (shell.folder / "lpcore-out").exists()


def test_a_config_file_drives_a_run_and_users_prints_stay_out_of_the_json(shell):
    (folder := shell.folder / "job").mkdir()
    (folder / "mine.py").write_text(
        "print('imported')\n"
        "def batches():\n"
        "    print('reading')\n"
        "    yield [[1.0] * 16]\n"
        "def score(model):\n"
        "    print('scoring')\n"
        "    return model([[1.0] * 16]).shape[1]\n"
    )
    (folder / "c.yaml").write_text(
        "calib: mine.py:batches\neval_fn: mine.py:score\nstrategy: basic\nobjective: size\nmax_loss: 5%\n"
    )
    result = shell.json("tune model.toy --config job/c.yaml --max-loss 25%")
    assert (result["baseline"]["metric"], result["limits"]["loss"]) == (8, 2)


def test_config_prints_a_file_in_a_form_that_it_reads_back(shell):
    path = shell.folder / "c.yaml"
    path.write_text("max-size: 2kB\nset: [topk.k=3]\nsites: {name: a, option: float}\n")
    path.write_text(printed := shell.run("config c.yaml")[0])
    assert yaml.safe_load(printed) == shell.json("config c.yaml")
    assert yaml.safe_load(printed)["max_size"] == 2000
    path.write_text("strategy: basik")
    assert "Did you mean 'basic'" in shell.run("config c.yaml", 2)[1]


def test_broken_and_clashing_plugins_harm_no_other(shell):
    shell.install("raises", source="raise RuntimeError('no licence')")
    shell.install("exits", source="raise SystemExit(4)")
    shell.install("absent")
    shell.install(
        "half", source=ANNOUNCES.format(name="half") + "lpcore_metrics = lpcore.hookimpl(lambda: [1])"
    )
    shell.install("one", source=ANNOUNCES.format(name="same"))
    shell.install("two", source=ANNOUNCES.format(name="same"))
    plugins = {plugin["name"]: plugin for plugin in shell.json("plugins")}
    assert {name for name, plugin in plugins.items() if plugin["error"]} == {
        "raises",
        "exits",
        "absent",
        "half",
    }
    assert plugins["half"]["provides"] == []
    assert re.search(r"Lacks: absent_library(.|\n)*BROKEN: RuntimeError: no licence", shell.run("plugins")[0])
    assert "both one and two" in shell.run(f"{TUNE} --strategy same", 2)[1]
    assert shell.json(TUNE)["status"] == "met"


@pytest.mark.parametrize("command", ["plugins", "--help", "tune --help"])
def test_listing_imports_no_framework_and_not_the_loop(shell, command):
    shell.uninstall("toy")
    errors = shell.run(command, python=("-X", "importtime", "-m", "lpcore"))[1]
    imported = set(re.findall(r"\| +(\S+)$", errors, re.MULTILINE))
    heavy = {"onnx", "onnx_ir", "onnxruntime", "torch", "tensorflow", "sklearn", "scipy", "optuna", "PIL"}
    assert "lpcore.registry" in imported
    assert not imported & {*heavy, "lpcore.run", "numpy"}


@pytest.mark.parametrize("command", ["plugins", "plugins --json", "--help"])
def test_a_closed_pipe_ends_quietly(shell, command):
    process = shell.start(command)
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait() == 1


def test_the_memory_objective_counts_native_allocations(shell):
    shell.uninstall("toy")
    shell.install("hungry", source=HOLDS_MEMORY)
    Toy(sites=2).save(shell.folder)
    result = shell.json(f"{TUNE} --objective memory")
    assert result["baseline"]["objective"] - result["best"]["objective"] == pytest.approx(40e6, rel=0.1)


@pytest.mark.parametrize(("stated", "read"), [("auto", "auto"), ("[toy, onnxruntime]", "toy,onnxruntime")])
def test_a_config_file_may_name_several_backends(shell, tmp_path, stated, read):
    (tmp_path / "c.yaml").write_text(f"backend: {stated}")
    assert shell.json(f"config {tmp_path / 'c.yaml'}") == {"backend": read}
