"""`--workers`: local processes share each evaluation, and nothing that befalls them changes a result."""

import os
import signal
import sys
import threading
from collections import Counter

import numpy as np
import pytest
from attrs import evolve

import lpcore
from lpcore.process.child import Child
from lpcore.process.failures import Lost, OutOfTime
from lpcore.testing.toy import Toy, ToyAdaptor, ToyModel
from lpcore.workers import peer
from lpcore.workers.state import WorkerState
from lpcore.workers.tasks import TaskGroup
from tests.core.crew import EVAL_FN, HERE, Crew, dropped, outcome
from tests.core.shell import wait_until
from tests.core.support import FRAGILE, lines, warned
from tests.core.test_processes import is_running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through /proc")


@pytest.fixture
def crew(tmp_path, monkeypatch):
    crew = Crew(tmp_path, monkeypatch)
    yield crew
    crew.close()


@pytest.fixture
def serial(crew):
    expected = outcome(crew.tune("serial", **HERE))
    crew.plan()
    return expected


@pytest.mark.parametrize("strategy", ["basic", "guided", "random"])
def test_workers_do_the_work_and_change_no_figure(crew, strategy):
    expected = outcome(crew.tune("serial", strategy=strategy, **HERE))
    alone = len(crew.notes())
    crew.plan()
    result = crew.tune(strategy=strategy, workers=2, **HERE)
    assert outcome(result) == expected
    assert any(abandoned for *_, abandoned, _ in expected[2]) == (strategy != "basic")
    assert len(crew.workers()) == 2
    assert sum(worker is None for worker, _ in crew.notes()) < alone / 3
    assert not dropped(result)
    assert not any(map(is_running, crew.workers()))


@pytest.mark.parametrize(
    ("troubles", "words"),
    [
        ([(30, "die")], "process was killed"),
        ([(1, "die"), (30, "die")], "process was killed"),
        ([(30, "raise")], "No space left"),
        ([(30, "hang")], "did not answer in time"),
        ([("load", "differ")], "other outputs"),
    ],
    ids=["one is lost", "all are lost", "a full disk", "a hang", "other numbers"],
)
def test_a_worker_in_trouble_is_dropped_and_no_trial_is_lost(crew, serial, troubles, words):
    crew.plan(*troubles)
    result = crew.tune(workers=2, trial_timeout=2 if "time" in words else None, **HERE)
    assert outcome(result) == serial
    assert [words in warning for warning in dropped(result)] == [True] * len(troubles)
    if troubles[0][1] == "differ":  # it ran the known answer, and nothing else
        assert Counter(worker for worker, _ in crew.notes())[crew.befell(0)] == 1


def test_a_model_that_fails_everywhere_costs_no_worker(crew):
    data = FRAGILE.data(160)
    data["x"][100] = 77
    np.savez("data.npz", **data)
    expected, result = outcome(crew.tune("serial", **HERE)), crew.tune(workers=2, **HERE)
    assert "no kernel for this batch" in expected[2][0][-1]
    assert outcome(result) == expected
    assert not dropped(result)


@pytest.mark.slow
def test_a_killed_run_takes_its_workers_along_and_resumes_with_more(crew, serial):
    crew.plan((300, "hang"))
    command = "tune model.toy --data data.npz --strategy basic --objective size --target integer-only"
    process = crew.start(f"{command} --out out --workers 2")
    wait_until((crew.folder / "trouble-0").exists)
    os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, crew.workers())))
    finished = len(lines(crew.folder / "out/trials.jsonl"))
    assert 0 < finished < len(serial[2])

    crew.plan()
    folders = []
    count = lambda _: folders.append(len(list(crew.folder.glob("out/work/workers/*"))))  # noqa: E731
    assert outcome(crew.tune(workers=3, resume=True, on_trial=count)) == serial
    assert folders == [3] * (len(serial[2]) - finished)
    assert not (crew.folder / "out/work").exists()


def test_an_eval_fn_is_shared_by_recipe(crew):
    evolve(FRAGILE, broken=(3,)).save(crew.folder)  # so that some recipes cannot even be built
    settings = EVAL_FN | {"strategy": "exhaustive"} | HERE
    expected = outcome(crew.tune("serial", **settings))
    crew.plan()
    assert outcome(crew.tune(workers=2, **settings)) == expected
    calls = crew.notes("calls")
    assert len(crew.workers("calls")) == 2
    assert [worker for worker, _ in calls].count(None) == 1  # the original
    assert max(Counter(recipe for _, recipe in calls).values()) == 1


def test_an_eval_fn_that_is_an_object_says_that_it_cannot_be_shared(crew):
    result = crew.tune(
        workers=2, **EVAL_FN | {"eval_fn": lambda native: 9 + native(np.ones((1, 16)))[0, 0] / 99}
    )
    assert result.status == "met"
    assert warned(result, "FILE.py:FUNCTION")


class Direct:
    """A link to a guest in this process, which lists what it carries."""

    def __init__(self, folder):
        self.guest, self.calls, self.is_closed = WorkerState(folder), [], False

    def call(self, method, *arguments):
        self.calls.append((method, *arguments))
        return getattr(self.guest, method)(*arguments)

    def close(self):
        self.is_closed = True


def test_each_file_and_batch_is_sent_once_and_arrives_whole(crew, monkeypatch):
    monkeypatch.setattr(peer, "PIECE_BYTES", 1000)
    worker = peer.Peer("here", link := Direct(crew.folder), 1)
    batch, runtime = lpcore.Batch(FRAGILE.data(2)), lpcore.Runtime(1)

    def admit(name, toy=FRAGILE):
        (folder := crew.folder / "models" / name / "graph").mkdir(parents=True, exist_ok=True)
        model = ToyModel(toy, path=toy.save(folder))
        model.files += [folder.with_name("empty"), folder / "settings"]
        model.files[1].touch()
        model.files[2].write_text(name)
        worker.admit(peer.Parcel.of(ToyAdaptor().load, model, runtime, batch, model.run(batch.inputs)), 60)

    for name in ("first", "second", "first"):
        admit(name)
    sent = b"".join(call[3] for call in link.calls if call[0] == "write")
    assert sent == (crew.folder / "model.toy").read_bytes() + b"firstsecond"
    assert [inputs is None for call in link.calls if call[0] == "run" for _, inputs in call[1]] == [0, 1, 1]
    assert len(list(crew.folder.glob("lpcore-*/models/*/empty"))) == 2

    for seed in range(1, 8):
        admit(str(seed), Toy(seed=seed))
    link.calls.clear()
    admit("first")  # the original stays, while old candidates make room
    assert [call[0] for call in link.calls] == ["load", "run"]
    assert len(list(crew.folder.glob("lpcore-*/models/*"))) == 1 + peer.KEPT_MODELS


def test_a_timeout_ends_the_wait_for_a_worker_that_hangs():
    def progress(*_):
        raise OutOfTime

    worker = peer.Peer("stuck", Child(threading.Event), 1)
    with pytest.raises(OutOfTime), TaskGroup([worker], lambda _: None, progress) as shift:  # noqa: PT012
        task = shift.submit(lambda peer: peer.call(600, "wait"))
        shift.result(task, pytest.fail)
    assert isinstance(task.future.exception(timeout=0), Lost)
