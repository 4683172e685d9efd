"""Calls, files and failures on a connection."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lpcore
from lpcore.device import agent, link, wire
from lpcore.device.remote import RemoteDevice
from lpcore.process.failures import Failure
from tests.core.shell import wait_until
from tests.device import driver
from tests.device.support import kill, processes, tune, workers


@pytest.fixture
def connect(python):
    opened = []

    def connect(trial_timeout=None, command=None):
        request = lpcore.DeviceRequest(command or python("bare"), "lpcore-device-test", trial_timeout)
        opened.append(device := RemoteDevice(request, lambda *_: None))
        device.describe()
        return device

    yield connect
    for device in opened:
        device.leave()


def test_values_cross_unchanged_and_no_object_does(connect):
    arrays = [
        np.arange(6, dtype=">i4").reshape(2, 3).T,
        np.array(["São", ""]),
        np.float16(1.5),
        np.zeros((0, 2)),
    ]
    *found, rest = connect().call(driver.echo, *arrays, {"é": [b"\0\n", None, 0.1]})
    assert rest == {"é": [b"\0\n", None, 0.1]}
    for sent, received in zip(arrays, found, strict=True):
        np.testing.assert_array_equal(received, sent, strict=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        wire.pack(np.array([print]))


def test_a_local_python_sees_neither_lpcore_nor_this_ones_path(connect, monkeypatch, python):
    monkeypatch.setenv("PYTHONPATH", "/nowhere")
    device = connect(command=f"""sh -c 'echo Welcome; exec "$@"' - {python("bare")}""")
    assert device.call(driver.modules) == []
    assert "PYTHONPATH" not in device.call(driver.variables)


def test_files_travel_once_by_their_content(connect, tmp_path, monkeypatch, remote):
    monkeypatch.setattr(link, "CHUNK", 7)
    sent, chunks = [], link._chunks
    monkeypatch.setattr(link, "_chunks", lambda content: sent.append(content.name) or chunks(content))
    (tmp_path / "parts").mkdir()
    first, second, weights, empty = (tmp_path / name for name in ("a b", "second", "parts/weights", "empty"))
    for path, content in ((first, b"graph" * 9), (second, b"other"), (weights, b"w" * 21), (empty, b"")):
        path.write_bytes(content)
    device = connect()
    found = device.call(driver.identify, lpcore.Shipment([first, weights, empty]))
    assert found[2] == b"graph" * 9
    assert connect().call(driver.identify, lpcore.Shipment([first, weights, empty])) == found
    beside = device.call(driver.identify, lpcore.Shipment([second, weights]))[0]
    assert sent == ["a b", "weights", "empty", "second"]
    assert (remote / beside).with_name("parts").joinpath("weights").read_bytes() == b"w" * 21
    assert (remote / "lpcore-device-test").stat().st_mode & 0o077 == 0


def test_the_oldest_files_make_room_and_a_lost_runs_are_removed(remote, monkeypatch):
    monkeypatch.setattr(agent.tempfile, "tempdir", str(remote))
    monkeypatch.setattr(agent, "LINGER_SECONDS", 0)
    files, other = agent.Files("lpcore-device-test"), agent.Files("lpcore-device-test")
    for name in ("old", "new"):
        assert files.missing([(f"{name}/file", f"{name}-hash", 3)]) == [f"{name}/file"]
        files.write(0, b"abc")
        files.keep(f"{name}/file", f"{name}-hash")
    files.missing([("new/file", "new-hash", 3), ("huge/file", "huge-hash", 2**60)])
    assert [path.parent.name for path in files.folder.glob("*/file")] == ["new"]
    files.abandon()
    assert files.folder.exists()
    other.abandon()


@pytest.mark.parametrize("victims", [workers, processes])
def test_a_call_is_made_again_if_it_is_killed_midway(victims, connect, remote, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(connect().call, driver.sleep_once, str(tmp_path / "mark"))
        wait_until((tmp_path / "mark").exists)
        kill(victims(remote))
        assert answer.result() == "answered"


def test_a_connection_that_falls_silent_is_replaced(connect, remote):
    device = connect(trial_timeout=1)
    (frozen,) = processes(remote)
    frozen.send_signal(signal.SIGSTOP)
    assert device.call(driver.echo, 1) == [1]


@pytest.mark.parametrize(
    ("call", "words", "kind"),
    [
        ((driver.die, "SIGKILL"), "killed twice, likely for lack of memory", "resources"),
        ((driver.die, "SIGSEGV"), r"crashed \(SIGSEGV\)", "fault"),
        ((driver.die, "SIGSTOP"), "the device hung: no answer for 2 s", "resources"),
        ((driver.hoard,), "the device ran out of memory", "resources"),
        ((driver.identify, "/nowhere"), "On the device: FileNotFoundError", "fault"),
    ],
)
def test_each_failure_says_what_it_is_and_leaves_the_device_usable(call, words, kind, connect, remote):
    device = connect(trial_timeout=2)
    with pytest.raises(lpcore.LpcoreError, match=words) as raised:
        device.call(*call)
    assert Failure.of(raised.value).kind == kind
    assert device.call(driver.echo, 1) == [1]
    assert not workers(remote)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cuda:0", "For a GPU, use --target cuda"),
        ("ssh 'board", "cannot be split into words"),
        ("no-such-program python3", "no-such-program cannot be started"),
        ("true", "the command ended without a word.* pass its input on"),
        (f"{sys.executable} -S", "No module named 'numpy'"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(command, words, net):
    with pytest.raises(lpcore.InputError, match=words):
        tune(net, command)
    assert not (net.parent / "out").exists()


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("bare", {}, "The device's Python lacks onnxruntime"),
        ("old", {"backend": "openvino"}, "The device's Python lacks openvino"),
        ("current", {"target": "cuda"}, r"The device's ONNX Runtime [\d.]+ cannot run --target cuda"),
        ("current", {"target": "arm64"}, "the device is x86_64"),
        (None, {"timer": "device"}, "needs a --device"),
    ],
)
def test_what_the_device_lacks_is_named(name, settings, words, net, python):
    with pytest.raises(lpcore.InputError, match=words):
        tune(net, name and python(name), **settings)
