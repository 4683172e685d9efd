"""The example plugin as a third party ships it, and the documentation's code."""

import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel
from tests import manual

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


@pytest.mark.parametrize("page", ["plugins.md", "strategies.md"])
def test_the_documentations_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert manual.run_code(manual.code(page))["result"].status == "met"
