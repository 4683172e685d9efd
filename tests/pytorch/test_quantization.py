import json

import numpy as np
import pytest
import torch
from torch import nn

import lpcore
import lpcore_torch
from lpcore.testing import AdaptorSuite
from lpcore_torch.quantize import kernels
from tests.pytorch.support import IMAGES, Residual, error, mlp, normal, operators, python, saved, tune


class TestContract(AdaptorSuite):
    @pytest.fixture
    def descriptor(self):
        return lpcore_torch.lpcore_adaptors()[0]

    @pytest.fixture
    def source(self):
        return Residual()

    @pytest.fixture
    def batches(self):
        return [lpcore.Batch({"image": IMAGES[start : start + 4]}) for start in range(0, 16, 4)]


def test_a_residual_network_stays_in_integers_between_its_convolutions(tmp_path):
    model = Residual().eval()
    result = tune(model, IMAGES, tmp_path, approach="static")
    found = operators(saved(result))
    counts = {"quantized::conv2d": 4, "quantized::add": 1, "quantized::cat": 1, "quantized::linear": 1}
    assert {kind: found[kind] for kind in counts} == counts
    assert found["aten::quantize_per_tensor"] == 2  # the image, and the flattened features
    assert result.details["coverage"]["integer_operators"] == 7
    choices = json.loads((tmp_path / "recipe.json").read_text())["stages"][0]["choices"]
    assert list(choices) == ["stem", "left", "left/add", "right", "right/cat", "joined", "head"]
    images = torch.tensor(normal(5, 3, 16, 16, seed=1))
    assert 0 < error(saved(result)(images), model(images)) < 0.05


@pytest.mark.parametrize("site", ["stem", "left", "left/add", "right", "right/cat", "joined", "head"])
def test_each_site_can_stay_in_float(tmp_path, site):
    result = tune(Residual(), IMAGES, tmp_path, approach="static", sites=[{"name": site, "option": "float"}])
    assert result.details["coverage"]["integer_operators"] == 6
    assert result.details["best"]["metric"] > 0.997


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.cell = kind(32, 48, batch_first=True, **options)

    def forward(self, x):
        return self.cell(x)


class Weighted(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = nn.EmbeddingBag(500, 64, mode="sum")

    def forward(self, ids):
        return self.bag(ids, per_sample_weights=ids / 500)


class Products(nn.Module):
    """As GPT-2 multiplies, and as people do by hand."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.bias = (nn.Parameter(torch.randn(*s)) for s in ((64, 96), (96, 64), (96,)))

    def forward(self, x):
        return torch.addmm(self.bias, x, self.a) @ self.b


IDS = np.random.default_rng(0).integers(0, 500, (24, 5))
STEPS = normal(24, 6, 32)
LAYERS = {
    "conv1d": (lambda: nn.Conv1d(32, 64, 3, dilation=2), normal(24, 32, 12), "static", "quantized::conv1d"),
    "conv3d": (lambda: nn.Conv3d(8, 32, 3), normal(24, 8, 4, 4, 4), "static", "quantized::conv3d"),
    "depthwise": (lambda: nn.Conv2d(64, 64, 5, groups=64), normal(24, 64, 6, 6), "static", "quantized::conv2d"),
    "reflected": (
        lambda: nn.Conv2d(3, 96, 3, padding=1, padding_mode="reflect"), IMAGES, "static", "quantized::conv2d"),
    "transposed": (lambda: nn.ConvTranspose2d(32, 48, 3, 2, groups=2), normal(24, 32, 4, 4), "static", None),
    "linear": (mlp, normal(24, 64), "dynamic", "quantized::linear_dynamic"),
    "products": (Products, normal(24, 64), "dynamic", "quantized::linear_dynamic"),
    "lstm": (lambda: Recurrent(nn.LSTM, num_layers=2, bidirectional=True), STEPS, "dynamic", "aten::quantized_lstm"),
    "projected lstm": (lambda: Recurrent(nn.LSTM, proj_size=16), STEPS, "dynamic", None),
    "gru": (lambda: Recurrent(nn.GRU), STEPS, "dynamic", "aten::quantized_gru"),
    "embedding": (lambda: nn.Embedding(500, 32), IDS, "dynamic", None),
    "summing bag": (Weighted, IDS, "dynamic", "quantized::embedding_bag_byte_rowwise_offsets"),
    "mean bag": (lambda: nn.EmbeddingBag(500, 32), IDS, "dynamic", None),
    "padded bag": (lambda: nn.EmbeddingBag(500, 32, padding_idx=int(IDS[0, 0])), IDS, "dynamic", None),
}  # fmt: skip
COARSE = {"quantization.granularity": "per_tensor", "quantization.weight_scheme": "asymmetric"}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("way", ["integer", "coarse", "weight-only", "float16"])
def test_every_kind_of_layer(tmp_path, name, way):
    make, data, approach, kernel = LAYERS[name]
    is_stored = way in ("weight-only", "float16")
    settings = {"sites": [{"pattern": "*", "option": way}]} if is_stored else {"approach": approach}
    result = tune(make(), data, tmp_path, set=COARSE if way == "coarse" else {}, **settings)
    best, baseline = result.details["best"], result.details["baseline"]
    assert 0 < best["loss"] < (1e-6 if way == "float16" else 5e-3)
    assert best["size_bytes"] < baseline["size_bytes"] * 0.8
    if kernel and not is_stored:
        assert operators(saved(result))[kernel]


def test_weights_cannot_saturate_an_x86_kernel(tmp_path):
    layer = nn.Linear(256, 64)
    nn.init.constant_(layer.weight, 1)
    result = tune(layer, np.abs(normal(16, 256)) + 50, tmp_path, approach="dynamic", target="host")
    assert result.details["best"]["loss"] < 1e-4


def test_bfloat16_is_an_option(tmp_path):
    settings = {"set": {"torch.bfloat16": "on"}, "sites": [{"op_type": "Conv", "option": "bfloat16"}]}
    result = tune(Residual(), IMAGES, tmp_path / "on", **settings)
    assert 0 < result.details["best"]["loss"] < 1e-3
    weights = saved(result).code_with_constants[1].const_mapping.values()
    assert {weight.dtype for weight in weights if weight.ndim == 4} == {torch.bfloat16}
    with pytest.raises(lpcore.InputError, match="can be bfloat16"):
        tune(Residual(), IMAGES, tmp_path / "off", **settings | {"set": {"torch.bfloat16": "off"}})


def test_a_tensor_that_is_changed_in_place_is_not_read_from_its_stale_integers(tmp_path):
    class Masking(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3)

        def forward(self, x):
            y = self.a(x)
            y[:, :16] = 0
            return self.b(y)

    assert tune(Masking(), IMAGES, tmp_path, approach="static").details["best"]["loss"] < 5e-3


@pytest.mark.parametrize("approach", ["static", "dynamic"])
def test_a_single_sample_that_is_squeezed_to_a_vector(tmp_path, approach):
    class Squeezing(nn.Sequential):
        def forward(self, x):
            return super().forward(x.squeeze())

    model, x = Squeezing(*mlp()), torch.tensor(normal(1, 64))
    result = tune(model, normal(32, 64), tmp_path, approach=approach, batch_size=4)
    assert result.model.outputs[0].shape == ("batch", 32)
    assert error(saved(result)(x), model(x)) < 0.05


def test_tied_weights_are_stored_once(tmp_path):
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(256, 256)

        def forward(self, x):
            return self.layer(self.layer(x).relu())

    for approach in ("weight-only", "dynamic"):
        result = tune(Twice(), normal(16, 256), tmp_path / approach, approach=approach)
        assert result.details["best"]["size_bytes"] < 1.3 * 256 * 256


@pytest.mark.parametrize("strategy", ["guided", "basic", "mse", "bayesian", "tpe", "random", "exhaustive"])
def test_every_strategy_leaves_a_fragile_layer_in_float(tmp_path, strategy):
    model = nn.Sequential(nn.Linear(64, 128), nn.Linear(128, 128), nn.Linear(128, 32))
    with torch.no_grad():  # the middle layer's input has an outlier that it ignores
        model[0].bias[0], model[1].weight[:, 0] = 300, 0
    knobs = {
        "calibration": "minmax",
        "granularity": "per_channel",
        "weight_scheme": "symmetric",
        "smooth": False,
    }
    settings = {"approach": "dynamic", "max_loss": "0.2%", "set": {"quantization": knobs}}
    result = tune(model, normal(32, 64), tmp_path, strategy=strategy, **settings)
    assert result.status == "met"
    assert json.loads((tmp_path / "recipe.json").read_text())["stages"][0]["choices"]["1"] == "float"
    assert strategy != "mse" or '"question": "site_errors"' in (tmp_path / "journal.jsonl").read_text()


def test_tensors_and_times_are_found_for_every_site(tmp_path):
    seen = {}

    class Asking:
        def search(self, study):
            (preset,) = study.layout.presets
            seen.update(
                errors=study.site_errors(preset), costs=study.site_costs(preset), sites=preset.choices
            )

        @lpcore.hookimpl
        def lpcore_strategies(self):
            return [lpcore.Descriptor("asking", "", Asking)]

    lpcore.tune(
        Residual(), data=IMAGES, approach="static", strategy="asking", plugins=[Asking()], out=tmp_path
    )
    assert seen["errors"].keys() == seen["costs"].keys() == seen["sites"].keys()
    assert all(0 < value < 0.01 for value in seen["errors"].values())
    assert all(cost.seconds > 0 for cost in seen["costs"].values())


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["latency", "throughput", "memory"])
def test_every_objective_is_measured(tmp_path, objective):
    result = tune(mlp(), normal(64, 64), tmp_path, objective=objective)
    assert result.details["best"]["objective"] > 0
    assert result.details["baseline"]["objective"] > 0


def test_a_pytorch_without_integer_kernels_points_to_onnx(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "NEEDED", "an_operator_that_pytorch_removed")
    with pytest.raises(lpcore.InputError, match="--via onnx"):
        tune(mlp(), normal(8, 64), tmp_path)


# The pitfalls of PyTorch's own quantizers.


def test_a_transformer_encoder_layer_runs(tmp_path):
    model = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).eval()
    result = tune(model, normal(16, 7, 64), tmp_path, approach="dynamic")
    assert operators(saved(result))["quantized::linear_dynamic"] == 4
    x = torch.tensor(normal(3, 11, 64, seed=1))
    assert error(saved(result)(x), model(x)) < 0.03


def test_same_padding_of_an_even_kernel(tmp_path):
    model = nn.Conv1d(32, 64, 4, padding="same")
    result = tune(model, normal(16, 32, 9), tmp_path, approach="static")
    assert operators(saved(result))["quantized::conv1d"] == 1
    assert result.details["best"]["loss"] < 2e-3


class ByRank(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = mlp()

    def forward(self, x):
        return self.layers(x.flatten(1) if x.dim() > 2 else x)


class ByValue(nn.Module):
    def __init__(self):
        super().__init__()
        self.one, self.other = mlp(), mlp()

    def forward(self, x):
        if x.sum() > 0:
            return self.one(x)
        return self.other(x)


def test_a_branch_on_the_rank_keeps_its_children_quantized(tmp_path):
    result = tune(ByRank(), normal(16, 8, 8), tmp_path, approach="static")
    assert operators(saved(result))["quantized::linear"] == 2


def test_a_branch_on_values_is_kept_with_both_sides_quantized(tmp_path):
    model = ByValue()
    result = tune(model, normal(256, 64), tmp_path, approach="static")
    assert operators(saved(result))["quantized::linear"] == 4
    x = torch.tensor(normal(1, 64))
    assert max(error(saved(result)(signed), model(signed)) for signed in (x, -x)) < 0.05


BRANCHES = {
    "item": lambda x: x.max().item() > 50,
    "bool": lambda x: (x > 50).any(),
    "data": lambda x: x.data.max() > 50,
    "numpy": lambda x: x.detach().numpy().max() > 50,
    "equal": lambda x: not torch.equal(x, x.clamp(max=50)),
    "allclose": lambda x: not torch.allclose(x, x.clamp(max=50)),
    "is_nonzero": lambda x: (x > 50).any().is_nonzero(),
    "in": lambda x: True in (x > 50),
    "len of a selection": lambda x: len(x[x > 50]),
    "shape of nonzero": lambda x: (x > 50).nonzero().shape[0] > 0,
    "numel": lambda x: x.masked_select(x > 50).numel() > 0,
    "batch size": lambda x: x.shape[0] > 100,
}


@pytest.mark.parametrize("is_large", BRANCHES.values(), ids=BRANCHES)
def test_a_branch_that_no_file_can_hold_is_refused_though_the_data_never_takes_it(tmp_path, is_large):
    class Branching(nn.Linear):
        def forward(self, x, **unused):
            return super().forward(x / 255 if is_large(x) else x)

    with pytest.raises(lpcore.InputError, match="which a trace cannot follow"):
        tune(Branching(64, 64), normal(16, 64), tmp_path)


def test_a_shared_relu_is_not_lost(tmp_path):
    model = Residual().eval()
    result = tune(
        model,
        IMAGES,
        tmp_path,
        sites=[{"op_type": "Conv", "option": "float"}, {"name": "head", "option": "float16"}],
    )
    assert error(saved(result)(torch.tensor(IMAGES)), model(torch.tensor(IMAGES))) < 1e-3


@pytest.mark.slow
def test_the_file_loads_in_a_new_process_for_any_batch_size(tmp_path):
    result = tune(Residual(), IMAGES, tmp_path / "out", approach="static")
    np.save(tmp_path / "expected.npy", result.model.run({"image": IMAGES[:3]})["output"])
    np.save(tmp_path / "images.npy", IMAGES[:3])
    code = """
import sys, numpy as np, torch
model, images = torch.jit.load("out/model.pt"), torch.tensor(np.load("images.npy"))
assert np.array_equal(model(image=images), np.load("expected.npy"))
assert np.array_equal(model(images[:1]), np.load("expected.npy")[:1])
assert not [name for name in sys.modules if "lpcore" in name and "editable" not in name]
"""
    done = python("-c", code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
