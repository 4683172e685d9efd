"""The memory, descriptors and disk that a model's weights and outputs take."""

import json
import resource
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import lpcore
from lpcore import files
from lpcore.quantization import calibration
from lpcore_ort import session, storage
from lpcore_ort.cleanup.half import widen_half
from lpcore_ort.model import OrtModel
from tests.core.support import scripted
from tests.ort.support import convnet, feeds, model, normal, run


def chain(layers, width, dtype=np.float32):
    kind = {np.float32: "float", np.float16: "float16"}[dtype]
    steps = [f"a{n} = MatMul(h{n}, w{n}) b{n} = Add(a{n}, c{n}) h{n + 1} = Tanh(b{n})" for n in range(layers)]
    weights = {f"w{n}": normal(width, width, seed=n, scale=width**-0.5).astype(dtype) for n in range(layers)}
    biases = {f"c{n}": normal(width, seed=n, scale=0.1).astype(dtype) for n in range(layers)}
    text = f"({kind}[N, {width}] h0) => ({kind}[N, {width}] h{layers}) {{ {' '.join(steps)} }}"
    return model(text, **weights, **biases)


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_external", [False, True])
def test_streamed_models_are_what_protobuf_writes(tmp_path, is_external):
    source = chain(3, 600)
    source.doc_string, source.graph.initializer[0].doc_string = "é" * 300, "the first"
    source.graph.initializer.append(
        onnx.helper.make_tensor("nibbles", 22, [2**18], bytes(range(256)) * 512, raw=True)
    )
    expected = ir.serde.serialize_model(ir.serde.deserialize_model(source)).SerializeToString()
    onnx.save(
        source, path := tmp_path / "source.onnx", save_as_external_data=is_external, size_threshold=2**16
    )
    assert storage.write(storage.read(path), tmp_path).read_bytes() == expected


@pytest.mark.parametrize("length", [0, 1, 40, 70_000, -1])
def test_a_cut_file_is_no_model(tmp_path, length):
    (path := tmp_path / "cut.onnx").write_bytes(chain(2, 200).SerializeToString()[:length])
    with pytest.raises(ValueError, match=r"cut off|empty"):
        storage.read(path)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_model_is_copied_one_weight_at_a_time(tmp_path, dtype):
    onnx.save(chain(20, 500, dtype), path := tmp_path / "source.onnx")

    def copy():
        widen_half(read := storage.read(path))
        storage.write(read, tmp_path)

    assert peak_of(copy) < path.stat().st_size / 4
    feed = {"h0": normal(1, 500).astype(dtype)}
    np.testing.assert_allclose(run(tmp_path / "model.onnx", feed)[0], run(path, feed)[0], atol=0.01)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits that only Linux keeps")
def test_many_weights_need_neither_many_descriptors_nor_much_address_space(tmp_path):
    onnx.save(chain(100, 520), tmp_path / "net.onnx")
    np.savez(tmp_path / "data.npz", h0=normal(16, 520))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))

    flags = [
        "--data",
        "data.npz",
        "--objective",
        "size",
        "--max-loss",
        "50%",
        "--approach",
        "dynamic",
        "--json",
    ]
    command = ["taskset", "-c", "0", sys.executable, "-m", "lpcore", "tune", "net.onnx", *flags]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["status"] == "met"


def test_calibrating_in_groups_gives_the_same_model(opened, monkeypatch):
    data, passes = feeds(2, 3, 16, 16), []
    whole = opened(convnet(), data).build().read_bytes()
    monkeypatch.setattr(calibration, "LEAST_ROOM", 400_000)
    collect = calibration._collect
    monkeypatch.setattr(calibration, "_collect", lambda *given: passes.append(collect(*given)))
    assert opened(convnet(), data).build().read_bytes() == whole
    assert len(passes) > 1


def test_a_probe_of_a_few_sites_copies_no_other_weights(opened):
    data = [{"h0": normal(1, 256, seed=n)} for n in range(8)]
    made = opened(chain(8, 256), data, "dynamic")
    choices = {site.name: "float" for site in made.layout.sites[1:]}
    preview, built = made.space.preview(made.recipe(choices)), made.build(choices)
    np.testing.assert_array_equal(preview.run(data[0])["h8"], run(built, data[0])[0])
    assert preview.files[0].stat().st_size < built.stat().st_size / 10
    assert made.space.preview(made.recipe()) is None


def test_large_models_take_turns_in_memory_and_give_the_same_result(tmp_path, monkeypatch):
    onnx.save(chain(6, 256), path := tmp_path / "net.onnx")
    sizes, most, open_session = weakref.WeakKeyDictionary(), [], session.CountingSession.__init__

    def counted(self, content, *more, **named):
        open_session(self, content, *more, **named)
        sizes[self] = files.total_size(storage.files_of(type(path)(content)))
        most.append(sum(sizes.values()) / path.stat().st_size)

    def tune(name):
        sizes.clear(), most.clear()
        settings = {
            "metric": "fidelity",
            "objective": "size",
            "approach": "dynamic",
            "postprocess": lambda y: y,
        }
        return lpcore.tune(path, data=normal(120, 256), out=tmp_path / name, threads=2, **settings)

    monkeypatch.setenv("LPCORE_CACHE_SIZE", "0")
    monkeypatch.setattr(session.CountingSession, "__init__", counted)
    kept = tune("kept")
    assert max(most) > 2.5
    for module in ("measure.residents", "workers.lanes"):
        monkeypatch.setattr(f"lpcore.{module}.LARGE", 1000)
    unloaded = tune("unloaded")
    assert max(most) < 1.6
    assert unloaded.path.read_bytes() == kept.path.read_bytes()
    assert unloaded.details["best"]["metric"] == kept.details["best"]["metric"]


def test_an_unloaded_model_runs_and_goes_on_counting(tmp_path):
    onnx.save(chain(1, 8), path := tmp_path / "net.onnx")
    loaded, feed = OrtModel(path, lpcore.Runtime(1)), {"h0": normal(1, 8)}
    before = loaded.run(feed)["h1"]
    loaded.unload()
    np.testing.assert_array_equal(loaded.run(feed)["h1"], before)
    assert loaded.calls == 2


@pytest.mark.parametrize(("output", "metric"), [("logits", None), ("logits", "agreement"), ("y", "fidelity")])
def test_large_outputs_are_not_all_kept_and_score_the_same(tmp_path, monkeypatch, output, metric):
    text = f"(float[N, 16] x) => (float[N, 8192] {output}) {{ {output} = MatMul(x, w) }}"
    onnx.save(model(text, w=normal(16, 8192)), path := tmp_path / "net.onnx")
    data = normal(400, 16)

    def tune(name):
        sizes = []
        note = lambda _: sizes.append(files.total_size([tmp_path / name / "work"]))  # noqa: E731
        settings = {"objective": "size", "approach": "dynamic", "max_loss": 0.2, "postprocess": lambda y: y}
        result = lpcore.tune(path, data=data, metric=metric, out=tmp_path / name, on_trial=note, **settings)
        return result.details["best"]["metric"], max(sizes)

    roomy, with_room = tune("roomy")
    monkeypatch.setenv("LPCORE_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr("lpcore.measure.lab.LEAST_ROOM", 0)
    tight, without_room = tune("tight")
    assert tight == roomy
    assert (without_room if metric == "fidelity" else with_room) < len(data) * 8192 * 4 / 4


@pytest.mark.parametrize(
    ("approach", "knobs"),
    [
        ("static", {}),
        ("static", {"granularity": "per_tensor"}),
        ("weight-only", {"weight_scheme": "asymmetric"}),
    ],
)
def test_rounding_a_weight_in_parts_gives_the_same_outputs(opened, monkeypatch, approach, knobs):
    data = feeds(2, 3, 16, 16)
    whole = run(opened(convnet(), data, approach).build(**knobs), data[0])[0]
    monkeypatch.setattr("lpcore.quantization.rounding.MOST_AT_ONCE", 100)
    np.testing.assert_allclose(
        run(opened(convnet(), data, approach).build(**knobs), data[0])[0], whole, atol=1e-5
    )


def test_a_large_file_is_mapped_and_answers_the_same(tmp_path, monkeypatch):
    onnx.save(chain(3, 200), path := tmp_path / "net.onnx")
    (link := tmp_path / "elsewhere" / "link.onnx").parent.mkdir()
    link.symlink_to(path)
    monkeypatch.setattr("lpcore_ort.model.LARGEST_PARSED", 0)
    feed, mapped = {"h0": normal(2, 200)}, OrtModel(link, lpcore.Runtime(1))
    assert len(mapped.native._model_bytes) < path.stat().st_size / 10
    np.testing.assert_array_equal(mapped.run(feed)["h3"], run(path, feed)[0])
    assert OrtModel(link, lpcore.Runtime(1, alone=True)).native._model_bytes is None


def test_a_model_can_be_saved_over_its_own_file(tmp_path):
    onnx.save(chain(2, 256), path := tmp_path / "model.onnx")
    expected = run(path, feed := {"h0": normal(1, 256)})
    assert OrtModel(path, lpcore.Runtime(1)).save(tmp_path) == path
    np.testing.assert_array_equal(run(path, feed), expected)


def test_a_loaded_candidate_whose_files_were_discarded_is_built_again(tmp_path):
    onnx.save(chain(1, 256), path := tmp_path / "net.onnx")

    def search(study):
        recipes = [
            study.layout.strongest.with_knobs({"weight_scheme": s}) for s in ("symmetric", "asymmetric")
        ]
        others = [recipe.with_knobs({"granularity": "per_tensor"}) for recipe in recipes] + recipes[1:]
        study.probe([*others, recipes[0], *others])  # the last three come from the journal
        study.evaluate(recipes[:1])

    settings = {
        "metric": "fidelity",
        "objective": "size",
        "approach": "dynamic",
        "threads": 2,
        **scripted(search),
    }
    assert lpcore.tune(path, data=normal(200, 256), out=tmp_path / "out", **settings).status == "met"
