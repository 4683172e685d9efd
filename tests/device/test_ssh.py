"""Tuning through a real sshd, into an environment without lpcore."""

import json
import subprocess

import pytest

import lpcore
from tests.core.shell import wait_until
from tests.device.support import IMAGES, failures, kill, processes, stored_text, tune, workers


def test_a_run_is_timed_there_names_the_device_and_leaves_nothing(net, sshd, python, remote):
    assert subprocess.run(
        [*python().split(), "-c", "import lpcore"], cwd=remote, capture_output=True
    ).returncode
    seen = []
    result = tune(net, sshd.command(python()), on_trial=lambda _: seen.extend(remote.glob("*")))
    outcome = result.outcome
    assert (outcome.status, outcome.target, outcome.timer) == ("met", "host", "device")
    assert outcome.speed_measured
    assert outcome.best.latency_ms > 0
    assert outcome.device.runtimes["onnxruntime"]["name"] == "ONNX Runtime"
    assert outcome.on_device == lpcore.OnDevice(0.0)
    assert outcome.device.name in str(result)
    assert outcome.device.software in (result.folder / "report.html").read_text()
    assert "127.0.0.1" not in stored_text(result.folder)
    assert [path.name.rpartition("-")[0] for path in seen if "lpcore" in path.name] == ["lpcore-device"]
    wait_until(lambda: not processes(remote))


@pytest.mark.parametrize("harm", ["connection", "agent", "worker"])
def test_a_run_survives(harm, net, sshd, python, remote):
    harms = {
        "connection": sshd.drop,
        "agent": lambda: kill([each.parent() for each in workers(remote)[:1]]),
        "worker": lambda: kill(workers(remote)),
    }
    result = tune(net, sshd.command(python()), on_trial=lambda _: harms[harm]())
    assert (result.status, failures(result.folder)) == ("met", [])
    assert result.outcome.best.speedup


def test_a_device_that_stays_away_ends_the_run_which_then_resumes(net, sshd, python, remote):
    def switch_off(_):
        sshd.drop()
        sshd.stop()
        kill(processes(remote))

    with pytest.raises(lpcore.LpcoreError, match=r"no longer answers: .*refused.* --resume"):
        tune(net, sshd.command(python()), on_trial=switch_off, trial_timeout=5)
    assert failures(net.parent / "out") == []
    subprocess.run(["rm", "-r", *remote.glob("lpcore*")], check=True)
    sshd.start()
    with pytest.raises(lpcore.InputError, match="--device was given before"):
        tune(net, None, resume=True, target="host")
    with pytest.raises(lpcore.InputError, match="the device differs in its runtimes"):
        tune(net, python("old"), resume=True)
    trials = []
    assert tune(net, sshd.command(python()), resume=True, on_trial=trials.append).status == "met"
    assert 1 not in [trial.number for trial in trials]


def test_a_login_that_fails_says_why(net, sshd, python):
    with pytest.raises(lpcore.InputError, match=r"did not start Python: .*Permission denied"):
        tune(net, sshd.command(python()).replace("ssh ", "ssh -oPubkeyAuthentication=no ", 1))
    with pytest.raises(lpcore.InputError, match="Leave out its -t"):
        tune(net, sshd.command(python()).replace("ssh ", "ssh -tt ", 1))


def test_apply_builds_the_same_file_and_never_runs_a_recipes_command(net, python, tmp_path):
    first = tune(net, python("old"))
    recipe = json.loads((first.folder / "recipe.json").read_text())
    assert "device" not in recipe["settings"]
    recipe["settings"]["device"] = f"touch {tmp_path / 'ran'} --"
    (first.folder / "recipe.json").write_text(json.dumps(recipe))
    again = lpcore.apply(first.folder, net, data=IMAGES, out=tmp_path / "again")
    assert not (tmp_path / "ran").exists()
    assert again.path.read_bytes() == first.path.read_bytes()
    assert "not measured, since --device was not given" in str(again)
    assert again.outcome.unchecked == ("on the device",)
    with pytest.raises(lpcore.InputError, match="Memory cannot be measured: --device was not given"):
        lpcore.apply(first.folder, net, data=IMAGES, objective="memory")
    here = lpcore.apply(first.folder, net, data=IMAGES, out=tmp_path / "here", target="portable")
    assert (here.outcome.device, here.outcome.speed_measured) == (None, True)
    there = lpcore.apply(first.folder, net, data=IMAGES, out=tmp_path / "there", device=python("old"))
    assert there.outcome.best.speedup
