"""Sources, whole runs and conversion, as a user meets them."""

import json
import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest

import lpcore
from lpcore import Batch, InputError
from lpcore.numerics import relative_error
from lpcore.registry import Registry
from lpcore_mxnet import Options
from tests.mxnet.support import (
    DATA,
    DESCRIPTOR,
    RUNTIME,
    Opened,
    S,
    checkpoint,
    conv,
    initialized,
    nn,
    normal,
    residual,
)

IMAGES, ROWS = normal(24, 3, 8, 8), normal(24, 256)
QUICK = {"threads": 1, "max_trials": 3, "metric": "fidelity"}


class Towers(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.image, self.text, self.both = nn.Conv2D(8, 3), nn.Embedding(20, 16), nn.Dense(6)

    def hybrid_forward(self, F, tokens, pixels):
        seen, read = self.image(pixels).mean(axis=(2, 3)), self.text(tokens).mean(axis=1)
        return self.both(F.concat(seen, read)), [self.both(F.concat(-seen, read)), seen]


TOWER_DATA = {"tokens": np.arange(24 * 5).reshape(24, 5) % 20, "pixels": IMAGES}


def mlp():
    block = nn.HybridSequential(prefix="mlp_")
    with block.name_scope():
        block.add(nn.Dense(128, activation="relu"), nn.Dense(10))
    return initialized(block, ROWS)


def load(source, **options):
    return DESCRIPTOR.create(Options(**options)).load(source, RUNTIME)


@pytest.fixture
def saved(tmp_path):
    mx.model.save_checkpoint(str(tmp_path / "net"), 7, *residual())
    return tmp_path / "net-symbol.json"


def test_every_source_gives_the_same_model(saved, tmp_path):
    symbol, arguments, states = source = mx.model.load_checkpoint(str(tmp_path / "net"), 7)
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", IMAGES.shape)], for_training=False)
    module.set_params(arguments, states)
    expected = module.predict(mx.nd.array(IMAGES)).asnumpy()
    params = tmp_path / "net-0007.params"
    block = mx.gluon.SymbolBlock.imports(str(saved), ["data"], str(params))
    fused = symbol.get_backend_symbol("MKLDNN"), arguments, states
    for each in (saved, params, source, module, block, fused):
        assert DESCRIPTOR.accepts(each)
        opened = Opened(each, IMAGES, tmp_path)
        assert opened.sites == ["stem", "first", "second", "scores"]
        assert relative_error(expected, opened.output(opened.fused)) < 1e-5


def test_the_result_runs_in_plain_mxnet_at_any_batch_size(tmp_path):
    opened = Opened(residual(), IMAGES, tmp_path)
    for option in ("static", "weight-only"):
        model = opened.built(option)
        expected = opened.output(model)
        block = mx.gluon.SymbolBlock.imports(str(model.files[0]), ["data"], str(model.files[1]))
        block.hybridize(static_alloc=True, static_shape=True)
        symbol, *params = mx.model.load_checkpoint(str(model.files[0].with_name("model")), 0)
        assert symbol.list_outputs() == ["scores_output"]
        for size in (1, 5, 2):
            module = mx.mod.Module(symbol, label_names=None)
            module.bind([("data", IMAGES[:size].shape)], for_training=False)
            module.set_params(*params)
            for run in (block, module.predict):
                assert relative_error(expected[:size], run(mx.nd.array(IMAGES[:size])).asnumpy()) < 1e-4


def test_a_loss_keeps_its_label(tmp_path):
    symbol = S.SoftmaxOutput(S.FullyConnected(DATA, num_hidden=4), name="softmax")
    opened = Opened(checkpoint(symbol, ROWS.shape), ROWS, tmp_path)
    model = opened.built()
    assert [spec.name for spec in model.inputs] == ["data"]
    symbol, *params = model.native.checkpoint()
    module = mx.mod.Module(symbol)
    module.bind([("data", ROWS.shape)], [("softmax_label", (24,))], for_training=False)
    module.set_params(*params)
    assert relative_error(module.predict(mx.nd.array(ROWS)).asnumpy(), opened.output(model)) < 1e-5


def test_a_block_with_several_inputs_and_outputs(tmp_path):
    block = initialized(Towers(), *TOWER_DATA.values())
    result = lpcore.tune(block, data=[TOWER_DATA], objective="accuracy", max_size="9kB", **QUICK)
    first, (second, seen) = block(*map(mx.nd.array, TOWER_DATA.values()))
    assert not block._active
    assert result.details["best"]["metric"] > 0.99
    opened = Opened(block, {name: a.astype(np.float32) for name, a in TOWER_DATA.items()}, tmp_path)
    found = opened.built().native(*map(mx.nd.array, TOWER_DATA.values()))
    for expected, output in zip((first, second, seen), found, strict=True):
        assert relative_error(expected.asnumpy(), output.asnumpy()) < 0.05


@pytest.mark.parametrize("strategy", [d.name for d in Registry().descriptors("strategy") if not d.lacks])
def test_every_strategy(strategy):
    result = lpcore.tune(mlp(), data=[ROWS], objective="size", strategy=strategy, **QUICK)
    assert result.status == "met"
    assert result.details["best"]["size_bytes"] < result.details["baseline"]["size_bytes"]


@pytest.mark.parametrize("objective", ["latency", "throughput", "memory"])
def test_objectives_that_are_measured(objective):
    result = lpcore.tune(
        residual(), data=[IMAGES], objective=objective, max_loss="10%", **QUICK | {"max_trials": 1}
    )
    assert result.status in ("met", "no_gain")


def test_an_eval_fn_receives_a_block():
    block = mlp()
    expected = block(mx.nd.array(ROWS)).asnumpy()

    def eval_fn(model):
        return 1 - relative_error(expected, model(mx.nd.array(ROWS)).asnumpy())

    result = lpcore.tune(block, calib=[ROWS], eval_fn=eval_fn, objective="size", max_loss=0.05, threads=1)
    assert 0.95 < eval_fn(result.model.native) == result.details["best"]["metric"] < 1


def test_the_command_line_on_a_file_that_imports_mxnet(tmp_path):
    (tmp_path / "net.py").write_text(
        "import mxnet as mx\n\ndef make():\n"
        "    block = mx.gluon.nn.Dense(64, in_units=256)\n    block.initialize()\n    return block\n"
    )
    np.savez(tmp_path / "rows.npz", x=ROWS)
    flags = "net.py:make --data rows.npz --objective size --threads 1 --out out --json"
    done = subprocess.run(
        [sys.executable, "-m", "lpcore", "tune", *flags.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["model"] == "model-symbol.json"
    assert lpcore.load(tmp_path / "out").run({"data": ROWS[:3]})["dense0_fwd_output"].shape == (3, 64)


def test_announcing_the_backend_imports_no_framework():
    code = "import sys, lpcore_mxnet; sys.exit(bool({'mxnet', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_conversion(saved, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    lpcore.convert(saved, data_shapes="data:batch,3,8,8", out=tmp_path / "net.onnx", threads=1)
    found = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(["scores_output"], {"data": IMAGES})[0]
    assert relative_error(load(saved).run({"data": IMAGES})["scores_output"], found) < 1e-4
    towers = initialized(Towers(), *TOWER_DATA.values())
    assert len(lpcore.convert(towers, data=[TOWER_DATA], out=tmp_path / "towers.onnx", threads=1).errors) == 3
    loss = checkpoint(S.SoftmaxOutput(S.FullyConnected(DATA, num_hidden=4)), ROWS.shape)
    lpcore.convert(loss, data=[ROWS], out=tmp_path / "loss.onnx", threads=1)
    with pytest.raises(InputError, match="no translation of cbrt"):
        lpcore.convert((S.cbrt(DATA), {}, {}), data=[ROWS], out=tmp_path / "root.onnx", threads=1)


def test_tuning_through_onnx():
    pytest.importorskip("onnxruntime")
    result = lpcore.tune(mlp(), data=[ROWS], via="onnx", objective="size", **QUICK)
    assert result.path.suffix == ".onnx"


def test_axes_that_vary_are_dynamic_and_a_fixed_batch_is_not():
    model = load(checkpoint(conv(DATA, "a"), IMAGES.shape))
    (spec,) = model.bound([Batch({"x": IMAGES}), Batch({"x": IMAGES[..., :6]})]).inputs
    assert spec.shape == ("batch", 3, 8, "data_3")
    fixed = load(checkpoint(S.FullyConnected(S.reshape(DATA, (24, 256)), num_hidden=2), ROWS.shape))
    assert fixed.bound([Batch({"data": ROWS})]).inputs[0].shape == (24, 256)


def test_parameters_elsewhere(saved, tmp_path):
    moved = (tmp_path / "net-0007.params").rename(tmp_path / "weights.params")
    with pytest.raises(InputError, match=r"has none\. Name one with --params"):
        load(saved)
    with pytest.raises(InputError, match="holds only parameters"):
        load(moved)
    result = lpcore.tune(saved, params=moved, data=[IMAGES], objective="size", **QUICK)
    assert result.details["best"]["size_bytes"] != result.details["baseline"]["size_bytes"]


def test_bad_files(saved, tmp_path):
    params = tmp_path / "net-0007.params"
    (other := tmp_path / "net-0008.params").write_bytes(params.read_bytes()[:300])
    with pytest.raises(InputError, match=r"net-0007\.params, net-0008\.params"):
        load(saved)
    with pytest.raises(InputError, match="is damaged"):
        load(other)
    mlp().save_parameters(str(other))
    with pytest.raises(InputError, match="such as 'stem_weight'"):
        load(other)


def test_bad_objects_and_inputs():
    for source, message in (
        (nn.Sequential(), "no HybridBlock"),
        (nn.Dense(3), "without values"),
        (DATA, "no whole MXNet model"),
    ):
        with pytest.raises(InputError, match=message):
            load(source)
    for text, message in (("data", "cannot read"), ("x:1,3", "the inputs are: data")):
        with pytest.raises(InputError, match=message):
            load(residual(), data_shapes=text)
    for batches, message in (
        ([], "Give data, or --data-shapes"),
        ([Batch({"data": ROWS})], r"fails on inputs of data: \[24, 256\]"),
        ([Batch({"a": IMAGES, "b": IMAGES})], "no array for the input 'data'"),
    ):
        with pytest.raises(InputError, match=message):
            load(residual()).bound(batches)
