"""What one run remembers for the next."""

import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import lpcore
from lpcore.cache.folder import Cache
from lpcore_ort.backend import OrtBackend
from lpcore_ort.model import OrtModel
from tests.ort.support import mlp, normal

SAMPLES, CALIBRATED = 200, 40


@pytest.fixture
def cache():
    return Path(os.environ["LPCORE_CACHE"])


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """Tunes in this process. Returns what was measured, and how many batches were run and traced."""
    monkeypatch.setattr("lpcore.timing.turns._block", lambda *_: 1.0)  # which runs models too
    onnx.save(mlp(), tmp_path / "net.onnx")
    counts, numbers, run, trace = Counter(), itertools.count(), OrtModel.run, OrtBackend.trace

    def counted_run(model, inputs):
        counts["original" if model.files[0].name == "net.onnx" else "candidates"] += 1
        return run(model, inputs)

    def counted_trace(backend, batches, tensors):
        counts["traced"] += len(batches)
        return trace(backend, batches, tensors)

    monkeypatch.setattr(OrtModel, "run", counted_run)
    monkeypatch.setattr(OrtBackend, "trace", counted_trace)

    def tune(**settings):
        counts.clear()
        given = {"data": normal(SAMPLES, 64), "calib": normal(CALIBRATED, 64, seed=1), "metric": "fidelity"}
        search = {"objective": "size", "approach": "static", "strategy": "basic", "postprocess": lambda y: y}
        result = lpcore.tune(
            tmp_path / "net.onnx", out=tmp_path / str(next(numbers)), **given | search | settings
        )
        return (result.details["best"]["metric"], result.path.read_bytes()), counts.copy()

    return tune


def test_a_run_computes_each_output_once(tune):
    _, counts = tune()
    assert (
        SAMPLES <= counts["original"] < SAMPLES + 15
    )  # the rest are other inputs, and the test for randomness
    assert SAMPLES <= counts["candidates"] < SAMPLES + 15


@pytest.mark.parametrize("change", [{"max_loss": 0.05}, {"objective": "memory"}, {"threads": 1}])
def test_a_second_run_starts_at_the_search_and_gives_the_same_model(tune, change, monkeypatch):
    monkeypatch.setattr(
        "lpcore.timing.turns.peak_memory", lambda _, path, *more: lpcore.Estimate.exact(path.stat().st_size)
    )
    first, _ = tune()
    again, counts = tune(**change)
    assert again == first
    assert counts["traced"] == 0
    assert counts["original"] + counts["candidates"] < 15


def test_other_weights_under_the_same_name_and_time_are_another_model(tune, tmp_path, monkeypatch):
    tune()
    before = (path := tmp_path / "net.onnx").stat()
    onnx.save(mlp(seed=1), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    warm, counts = tune()
    assert counts["original"] >= SAMPLES
    assert counts["traced"] >= CALIBRATED
    monkeypatch.setenv("LPCORE_CACHE_SIZE", "0")
    assert warm == tune()[0]


@pytest.mark.parametrize(
    "change",
    [
        {"calib": normal(CALIBRATED, 64, seed=2)},
        {"data": np.concatenate([normal(SAMPLES, 64)[1:], normal(1, 64)])},
        {"seed": 1},
        {"target": "arm64"},
        {"set": {"quantization": {"compensate": False}}},
        {"postprocess": np.tanh},
    ],
)
def test_any_change_gives_what_an_empty_cache_would(tune, change, monkeypatch):
    first, _ = tune()
    warm, _ = tune(**change)
    monkeypatch.setenv("LPCORE_CACHE_SIZE", "0")
    assert first != warm == tune(**change)[0]


def test_outputs_are_forgotten_when_the_runtime_computes_otherwise(tune, monkeypatch):
    tune()
    run = OrtModel.run
    monkeypatch.setattr(OrtModel, "run", lambda *given: {"y": run(*given)["y"] + 1})
    warm, counts = tune()
    assert counts["original"] >= SAMPLES
    monkeypatch.setenv("LPCORE_CACHE_SIZE", "0")
    assert warm == tune()[0]


def flipped(content):
    changed = np.frombuffer(content, np.uint8).copy()
    changed[len(content) // 2 :: 97] ^= 0x10
    return changed.tobytes()


@pytest.mark.parametrize(
    "damage", [flipped, lambda content: content[: len(content) // 2], lambda _: b"", bytes.upper]
)
def test_damaged_entries_are_computed_again_and_replaced(tune, cache, damage):
    first, _ = tune()
    for path in cache.glob("*/*"):
        path.write_bytes(damage(path.read_bytes()))
    again, counts = tune()
    assert again == first
    assert counts["traced"] >= CALIBRATED
    assert tune()[1]["traced"] == 0


def test_an_entry_under_anothers_name_is_not_used(tune, cache):
    first, _ = tune()
    paths = sorted(cache.glob("statistics/*"))
    for path, content in zip(paths, [path.read_bytes() for path in paths[1:] + paths[:1]], strict=True):
        path.write_bytes(content)
    assert tune()[0] == first


def test_the_cache_keeps_to_its_bound_and_drops_the_oldest(tune, cache, monkeypatch):
    tune()
    old, size = set(cache.glob("*/*")), sum(path.stat().st_size for path in cache.glob("*/*"))
    monkeypatch.setenv("LPCORE_CACHE_SIZE", str(limit := int(1.2 * size)))
    tune(calib=(other := normal(CALIBRATED, 64, seed=2)))
    assert sum(path.stat().st_size for path in cache.glob("*/*")) <= limit
    assert old - set(cache.glob("*/*"))
    assert tune(calib=other)[1]["traced"] == 0


@pytest.mark.parametrize("variable", ["LPCORE_CACHE_SIZE", "LPCORE_CACHE"])
def test_a_run_needs_no_cache(tune, cache, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "0" if variable.endswith("SIZE") else str(tmp_path / "net.onnx"))
    assert tune()[1]["original"] < SAMPLES + 15
    assert not list(cache.iterdir())


def test_a_size_that_is_none_is_refused(tune, monkeypatch):
    monkeypatch.setenv("LPCORE_CACHE_SIZE", "plenty")
    with pytest.raises(lpcore.InputError, match="LPCORE_CACHE_SIZE must be written like"):
        tune()


def test_the_command_shows_the_cache_and_clears_only_its_own_files(tune, cache):
    def shown(*flags):
        return subprocess.check_output([sys.executable, "-m", "lpcore", "cache", *flags], text=True)

    tune()
    assert (cache / "outputs").stat().st_mode & 0o077 == 0
    mine = [cache / "notes.txt", cache / "outputs" / "results.npz"]
    for path in mine:
        path.write_text("mine")
    assert str(cache) in shown()
    before, after = json.loads(shown("--json")), json.loads(shown("--clear", "--json"))
    assert before["outputs"]["files"] >= 2
    assert before["statistics"]["bytes"] > 64 * 128
    assert after["outputs"] == after["statistics"] == {"files": 0, "bytes": 0}
    assert {path for path in cache.rglob("*") if path.is_file()} == set(mine)
    assert before["limit_bytes"] == Cache.of_user().limit == 5 * 10**9
