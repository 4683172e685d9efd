"""`--scheduler`, on a real `dask scheduler` and two `dask worker` processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
from collections import Counter

import pytest

import lpcore
from tests.core.crew import EVAL_FN, HERE, Crew, dropped, outcome
from tests.core.shell import wait_until
from tests.core.support import warned

distributed = pytest.importorskip("distributed")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")]

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(Crew):
    def start_scheduler(self):
        self.scheduler = self._dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", "address")
        note = self.folder / "scheduler" / "address"
        wait_until(lambda: note.exists() and note.read_text().rstrip().endswith("}"))
        self.address = json.loads(note.read_text())["address"]

    def start_workers(self, **variables):
        """Each has a folder of its own, and the variables given under its name."""
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", "."]
        started = [
            self._dask(name, "worker", self.address, *options, WORKER=name, **own)
            for name, own in variables.items()
        ]
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(len(variables), timeout=120)
        return started

    def _dask(self, name, *arguments, **variables):
        (folder := self.folder / name).mkdir()
        environment = os.environ | {"PYTHONPATH": str(self.site), "TMPDIR": str(folder)} | variables
        with (folder / "log").open("w") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            self.started.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=log))
        return self.started[-1]

    def guests(self, name):
        return list((self.folder / name).rglob("lpcore-*"))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path, monkeypatch)
    yield cluster
    cluster.close()


def test_a_worker_is_killed_mid_run_and_no_trial_is_lost(cluster):
    serial = outcome(cluster.tune("serial", **HERE))
    cluster.start_scheduler()
    with pytest.raises(lpcore.InputError, match="has no workers"):
        cluster.tune(scheduler=cluster.address, **HERE)
    workers = dict(zip("ab", cluster.start_workers(a={}, b={}), strict=True))
    cluster.plan((120, "die"))  # by SIGKILL, with a share in its hands
    stored = []

    def on_trial(_):
        batches = [guest / "batches" for name in workers for guest in cluster.guests(name)]
        stored.append([path.stat().st_size for path in batches])

    result = cluster.tune(scheduler=cluster.address, on_trial=on_trial)
    assert outcome(result) == serial
    assert cluster.workers() == {worker.pid for worker in workers.values()}
    assert len(dropped(result)) == 1
    # However often a scored sample ran, a worker got its 16 numbers once alone, and once joined for the original.
    assert 0 < max(stored[-1]) <= 2 * 120 * 16 * 4
    (survivor,) = (name for name, worker in workers.items() if worker.poll() is None)
    wait_until(lambda: not cluster.guests(survivor))

    lose_cluster = lambda _: cluster.scheduler.kill()  # noqa: E731
    result = cluster.tune("without", scheduler=cluster.address, on_trial=lose_cluster, **HERE)
    assert outcome(result) == serial
    assert warned(result, "goes on without it")


def test_workers_that_give_other_numbers_are_not_used(cluster):
    serial = outcome(cluster.tune("serial", **EVAL_FN, **HERE))
    cluster.start_scheduler()
    sound, odd = cluster.start_workers(sound={}, odd={"EVAL_OFFSET": "0.001"})
    cluster.plan()
    result = cluster.tune("function", scheduler=cluster.address, **EVAL_FN, **HERE)
    calls = Counter(worker for worker, _ in cluster.notes("calls"))
    assert outcome(result) == serial
    assert calls[odd.pid] == 1 < calls[sound.pid]
    assert ["other scores" in warning for warning in dropped(result)] == [True]

    serial = outcome(cluster.tune("serial-data", **HERE))
    cluster.plan(("load", "differ"))
    result = cluster.tune("data", scheduler=cluster.address, **HERE)
    assert outcome(result) == serial
    assert Counter(worker for worker, _ in cluster.notes())[cluster.befell(0)] == 1
    assert ["other outputs" in warning for warning in dropped(result)] == [True]


def test_a_bad_address_is_bad_input(cluster, monkeypatch):
    with pytest.raises(lpcore.InputError, match="such as tcp://"):
        cluster.tune(scheduler="8786", **HERE)
    monkeypatch.setattr("lpcore.workers.cluster.CONNECTING_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(lpcore.InputError, match="cannot be reached"):
            cluster.tune(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}", **HERE)
    assert not (cluster.folder / "out").exists()
