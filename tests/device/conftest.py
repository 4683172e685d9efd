import os
import shlex
import shutil
from pathlib import Path

import onnx
import pytest

from tests.device.support import Sshd
from tests.ort.support import convnet


def lacking(what):
    if os.environ.get("LPCORE_REQUIRE_ASSETS"):
        pytest.fail(f"{what} must be here")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="session")
def environments():
    return Path(os.environ.get("DEVICE_ENVIRONMENTS") or lacking("the folder that environments.py makes"))


@pytest.fixture
def remote(tmp_path):
    """The device's temporary folder, which every test must leave empty."""
    (folder := tmp_path / "remote").mkdir()
    yield folder
    assert not list(folder.glob("lpcore*"))


@pytest.fixture
def python(environments, remote):
    """The command for an environment, by its name."""

    def command(name="current"):
        program = [environments / name / "bin/python"]
        if name == "arm":
            if not (root := environments / "arm").exists():
                lacking("qemu-user")
            program = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", root, root / "usr/bin/python3"]
        return shlex.join(["env", f"TMPDIR={remote}", *map(str, program)])

    return command


@pytest.fixture
def sshd(tmp_path):
    if not (program := shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")):
        lacking("sshd")
    server = Sshd(program, tmp_path / "ssh")
    yield server
    server.stop()


@pytest.fixture
def net(tmp_path):
    onnx.save(convnet(), path := tmp_path / "net.onnx")
    return path
