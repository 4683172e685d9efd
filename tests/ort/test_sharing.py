"""How the running of a model is shared: among joined batches, and among cores."""

from contextlib import closing

import numpy as np
import onnx
import pytest

import lpcore
from lpcore import Batch
from lpcore.data.binding import forward
from lpcore.measure import joining
from lpcore.process import machine
from lpcore.workers.lanes import in_lanes
from lpcore.workers.pool import Workers
from lpcore_ort.model import OrtModel
from tests.ort.support import RUNTIME, mlp, model, normal
from tests.pace import time_briefly

TABLE = normal(50, 8)
ALONE = "y = Gather(table, ids)"
CENTRED = "rows = Gather(table, ids) mean = ReduceMean<axes = [0]>(rows) y = Sub(rows, mean)"
SUMMED = "rows = Gather(table, ids) y = ReduceSum(rows)"
ROUNDED = "rows = Gather(table, ids) y = Round(rows)"  # which could hide a dependence
SINGLE = "rows = Gather(table, ids) y = Squeeze(rows, first)"


def texts(count, *, paired):
    """Of a few lengths. A pair is padded, and runs in pieces without that padding."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        lengths = rng.integers(2, 7, 1 + paired)
        mask = np.arange(lengths.max()) < lengths[:, None]
        extras = {"run_size": np.ones(2, int)} if paired else {}
        yield Batch({"ids": rng.integers(1, 50, mask.shape) * mask}, mask=mask, extras=extras)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("body", "joins"), [(ALONE, True), (CENTRED, False), (SUMMED, False), (SINGLE, False), (ROUNDED, False)]
)
def test_inputs_are_joined_only_where_each_keeps_its_outputs(monkeypatch, body, joins, paired):
    monkeypatch.setattr(joining, "WINDOW", 70)
    text = f"(int64[N, T] ids) => (float[] y) {{ {body} }}"
    net = OrtModel(model(text, table=TABLE, first=np.array([0])), RUNTIME)
    data, order = (
        list(texts(200, paired=paired and body != SINGLE)),
        np.random.default_rng(1).permutation(200)[:190],
    )

    def runs(own, batches, numbers):
        return in_lanes(own, map(batches.__getitem__, numbers), 1)

    found = list(joining.joining(runs, net, data, order))
    assert (net.calls < 50) == joins
    assert [batch for batch, _ in found] == [data[number] for number in order]
    for batch, outputs in found:
        np.testing.assert_array_equal(outputs["y"], forward(net, batch)["y"])


def test_one_thread_is_for_timing_and_all_cores_score(tmp_path, monkeypatch):
    time_briefly(monkeypatch)
    monkeypatch.setattr(machine, "cores", lambda: 3)
    onnx.save(mlp(), tmp_path / "net.onnx")
    scored, timed, block = set(), set(), lpcore.timing.turns._block

    def threads(session):
        return session.get_session_options().intra_op_num_threads

    def eval_fn(session):
        scored.add(threads(session))
        return 10 + session.run(None, {"x": normal(8, 64)})[0][:, 0]

    def noted(net, *more):
        timed.add(threads(net.native))
        return block(net, *more)

    monkeypatch.setattr("lpcore.timing.turns._block", noted)
    result = lpcore.tune(
        tmp_path / "net.onnx", eval_fn=eval_fn, calib=normal(8, 64, seed=1), threads=1, strategy="basic", max_trials=1,
        out=tmp_path / "out",
    )  # fmt: skip
    assert (scored, timed, result.details["threads"]) == ({3}, {1}, 1)


def test_workers_run_a_batch_in_the_same_pieces(tmp_path, caplog):
    onnx.save(
        model(f"(int64[N, T] ids) => (float[] y) {{ {CENTRED} }}", table=TABLE), path := tmp_path / "net.onnx"
    )
    net, data = OrtModel(path, RUNTIME), list(texts(20, paired=True))
    pool = Workers(lpcore.PoolRequest(RUNTIME, OrtModel, tmp_path, lambda *_: None, 2, None, None, None))
    with closing(pool):
        found = list(pool.outputs(net, data, range(len(data))))
    assert (net.calls, caplog.messages) == (2, [])
    for batch, outputs in found:
        np.testing.assert_array_equal(outputs["y"], forward(net, batch)["y"])
