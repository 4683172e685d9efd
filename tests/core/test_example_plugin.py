"""The example plugin as a third party ships it, and the documentation's code."""

import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel
from tests import manual
from tests.core.support import lines

EXAMPLE = manual.ROOT / "examples/plugin"


@pytest.fixture
def installed(shell, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=EXAMPLE, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:  # which is all that installing a pure wheel takes
        archive.extractall(shell.site)
    return shell


@pytest.mark.slow
def test_it_passes_the_contract_suites(installed):
    installed.uninstall("toy")  # the suites bring their own
    (installed.folder / "test_it.py").write_bytes((EXAMPLE / "tests/test_example_contracts.py").read_bytes())
    assert re.search(r"\n\d\d passed", installed.run("-q test_it.py", python=("-m", "pytest"))[0])


@pytest.mark.slow
def test_its_parts_and_options_work_through_the_cli(installed):
    toy = Toy(sites=4, fragile=(1,), fragility=5, damage=1e-9)
    toy.save(installed.folder)
    np.savez(installed.folder / "data.npz", **(data := toy.data(labels=True)))
    np.savez(installed.folder / "calib.npz", **toy.data(seed=1))
    result = installed.json(
        "tune model.toy --data data.npz --calib calib.npz --strategy climb --set climb.sites=2 "
        "--metric margin --set margin.margin=0.5 --objective download --bandwidth 0.008"
    )
    second, first = np.sort(ToyModel(toy).native(data["x"]))[:, -2:].T
    assert result["baseline"]["metric"] == np.mean(first - second > 0.5)
    assert result["best"]["objective"] == pytest.approx(result["best"]["size_bytes"] / 1000)
    assert result["trials"] == 4  # the likeliest, the mildest and two sites


FACTOR = "factor net.onnx --data data.npz --metric fidelity --objective size --threads 1"


@pytest.fixture
def net(installed):
    """Two layers, of which the first has a rank of 16 and the second a full one."""
    rng = np.random.default_rng(0)
    left, right, head, x = (
        rng.standard_normal(s, np.float32) for s in [(256, 16), (16, 256), (256, 64), (64, 256)]
    )
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[n, 256] x) => (float[n, 64] y) { h = MatMul(x, thin)  r = Relu(h)  y = MatMul(r, head) }""")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (left @ right, head), ("thin", "head")))
    onnx.save(model, installed.folder / "net.onnx")
    np.savez(installed.folder / "data.npz", x=x)
    return installed


@pytest.mark.slow
def test_its_space_has_a_command_flags_and_a_section(net):
    assert "Replace large matrices" in net.run("--help")[0]
    flags = net.run("factor --help")[0]
    assert ["--least-rank" in flags, "--quantize" in flags, "--ratio" in flags] == [True, True, False]
    assert "--least-rank" not in net.run("tune --help")[0]

    assert "Matrices that are now two thin ones: 1." in net.run(FACTOR)[0]
    result = json.loads((net.folder / "lpcore-out/result.json").read_text())
    assert (result["backend"], result["low-rank"]) == ("onnxruntime", {"ranks": {"thin": 16}})
    assert re.search("<h2>Ranks</h2>.*thin.*16", (net.folder / "lpcore-out/report.html").read_text("utf-8"))
    assert "byte for byte" in net.run("apply lpcore-out net.onnx --out again")[1]
    assert net.json(f"{FACTOR} --least-rank 20 --overwrite")["low-rank"] == {"ranks": {"thin": 32}}

    net.uninstall("lpcore_example", "0.1.0")  # a run still opens without the plugin of its space
    assert "Ranks" not in (net.folder / net.run("report again")[0].strip()).read_text("utf-8")


@pytest.mark.slow
def test_its_space_hands_its_model_on_to_quantization(net):
    output, _ = net.run(f"{FACTOR} --quantize")
    assert re.search("now two thin ones: 1.\nQuantized", output)
    stages = json.loads((net.folder / "lpcore-out/recipe.json").read_text())["stages"]
    assert [stage["space"] for stage in stages] == ["low-rank", "quantization"]


@pytest.mark.slow
def test_its_second_backend_runs_only_when_it_is_named(net):
    tune = FACTOR.replace("factor", "tune")
    assert net.json(f"{tune} --out tuned")["backend"] == "onnxruntime"
    assert "has no space quantization" in net.run(f"{tune} --backend onnx-reference", 2)[1]
    assert "can: onnxruntime, onnx-reference" in net.run(f"{tune} --backend perceptron", 2)[1]

    result = net.json(f"{FACTOR} --backend onnx-reference")
    assert (result["status"], result["backend"]) == ("met", "onnx-reference")
    assert "--backend was 'onnx-reference'" in net.run(f"{FACTOR} --resume", 2)[1]
    assert net.json("apply lpcore-out net.onnx --out again")["backend"] == "onnx-reference"
    loaded = net.run("", python=("-c", "import lpcore; print(type(lpcore.load('again').native))"))[0]
    assert "ReferenceEvaluator" in loaded


@pytest.mark.slow
def test_its_timer_times_the_result(net):
    assert net.json(f"{FACTOR} --timer cpu")["timer"] == "cpu"
    entries = lines(net.folder / "lpcore-out/journal.jsonl")[1:]
    (final,) = (entry["answer"] for entry in entries if entry["arguments"].get("final"))
    assert len(final["timing"]["sample_ms"]) == 10  # its rounds
    assert len(net.json("bench net.onnx lpcore-out --timer cpu")["models"]) == 2
    assert "Did you mean 'cpu'" in net.run(f"{FACTOR} --timer cpus --overwrite", 2)[1]


@pytest.mark.parametrize("page", ["plugins.md", "strategies.md"])
def test_the_documentations_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert manual.run_code(manual.code(page))["result"].status == "met"
