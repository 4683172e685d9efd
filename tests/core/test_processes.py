"""Signals, crashes, hangs and disks that take no writes, with real processes."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.core.shell import finish, wait_until
from tests.core.support import FRAGILE, lines

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")
pytestmark = pytest.mark.slow

TUNE = "tune model.toy --calib data.npz --eval-fn score.py:score --strategy basic --objective size --out out"
SCORE = """
import ctypes, json, os, pathlib
from lpcore.testing.toy import ToyModel

def score(native):
    model, log = native.__self__, pathlib.Path("calls")
    with log.open("a") as file:
        print(json.dumps([os.getpid(), model.recipe.key]), file=file)
    trouble = {troubles}.get(log.read_text().count("\\n"))
    if trouble == "crash":
        ctypes.string_at(0)
    if trouble == "hang":
        ctypes.PyDLL(None).sleep(600)  # holding the interpreter, as a stuck kernel might
    native([[1.0] * 16])
    return 0.5 if model.chosen["site1"] == "int8" else 1.0 - 1e-3 * ("int8" in model.chosen.values())
"""


@pytest.fixture
def calls(shell):
    """The process and the recipe of each call of `score.py`, the original's first."""
    path = shell.folder / "calls"
    path.touch()
    return lambda: lines(path)


def plan(shell, **troubles):
    """Writes an eval_fn that gets into trouble at the given calls."""
    (shell.folder / "score.py").write_text(SCORE.format(troubles={n: kind for kind, n in troubles.items()}))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_run_takes_its_worker_along_and_resumes(shell, calls, sent, code):
    plan(shell, hang=4)
    # A shell starts its background jobs with Ctrl-C ignored, and the tests may be one.
    process = shell.start(TUNE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: len(calls()) == 4)
    assert "Another run is using out" in shell.run(f"{TUNE} --resume", 2)[1]
    os.kill(process.pid, sent)
    assert ("--resume" in finish(process, code)[0]) == (sent == signal.SIGINT)
    wait_until(lambda: not is_running(calls()[-1][0]))

    result = shell.json(f"{TUNE} --resume")
    recipes = [key for _, key in calls()]
    assert result["status"] == "met"
    assert recipes.pop(3) == recipes[3]  # only the evaluation that was cut off is done again
    assert len(set(recipes)) == len(recipes) == result["trials"] + 1


def test_a_crash_and_a_hang_are_failed_trials(shell, calls):
    plan(shell, crash=2, hang=3)
    assert shell.json(f"{TUNE} --trial-timeout 3")["status"] == "met"
    errors = [trial["error"] for trial in lines(shell.folder / "out/trials.jsonl")]
    assert "SIGSEGV" in errors[0]
    assert "hung" in errors[1]


def test_the_timeout_cuts_a_hung_trial_off(shell, calls):
    plan(shell, hang=2)
    result = shell.json(f"{TUNE} --timeout 8", 3)
    assert "--timeout was reached" in result["stopped_because"]
    assert result["seconds"] < 30  # against a hang of 600


@pytest.mark.parametrize("limit", [2_000, 5_500], ids=["while reading data", "during the search"])
def test_a_full_disk_is_one_clear_message_and_nothing_is_lost(shell, calls, limit, monkeypatch):
    plan(shell)
    np.savez(shell.folder / "data.npz", **FRAGILE.data(8))
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))  # noqa: E731
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # the limit would cut a worker's .pyc files short
    assert "out cannot be written: File too large. Make room" in shell.run(TUNE, 2, preexec_fn=full)[1]
    before = len(calls())
    result = shell.json(f"{TUNE} --resume")
    assert result["status"] == "met"
    assert (before > 1) == (limit > 5000)
    assert len(calls()) <= result["trials"] + 2  # the original, and at most one that could not be recorded


def obey_permissions():
    """Root writes anywhere, so its child gives that right up."""
    pr_capbset_drop, cap_dac_override = 24, 1
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0)


@pytest.mark.parametrize("flag", ["", "--resume", "--overwrite"])
def test_a_read_only_folder_is_one_clear_message_and_nothing_is_lost(shell, flag):
    plan(shell)
    (out := shell.folder / "out").mkdir()
    if flag:
        shell.run(TUNE)
    contents = lambda: {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}  # noqa: E731
    before = contents()
    for path in [out, *before]:
        path.chmod(0o555)
    if subprocess.call(["touch", out / "probe"], preexec_fn=obey_permissions) == 0:
        pytest.skip("permissions do not bind this user")
    message = shell.run(f"{TUNE} {flag}", 2, preexec_fn=obey_permissions)[1]
    assert "out cannot be written: Permission denied. Mend that" in message
    assert contents() == before
