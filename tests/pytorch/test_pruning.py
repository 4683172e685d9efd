import copy
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import Conv2d, Linear

import lpcore
import lpcore_torch
from tests import pruning_support as shared
from tests.pruning_support import error, first, halved, left_whole, normal, plan, widths
from tests.pytorch.support import python

(TORCH,) = lpcore_torch.lpcore_adaptors()
X = normal(8, 3, 4, 4)
IMAGES, CALIB = normal(64, 3, 8, 8), normal(256, 3, 8, 8, seed=1)
FAST = {"data": IMAGES, "metric": "fidelity", "batch_size": 16, "objective": "size", "threads": 1}


class Wired(nn.Module):
    """`a` and `b`, with a plain pair of layers after them, so that there is always something to prune."""

    def __init__(self, wiring, **parts):
        super().__init__()
        self.wiring = wiring
        for name, part in parts.items():
            setattr(self, name, part)
        self.plain = nn.Sequential(Linear(4, 32), nn.Tanh(), Linear(32, 4))

    def forward(self, x):
        y = self.wiring(self, x)
        return self.plain(y.mean((2, 3)) if y.ndim == 4 else y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.inner, self.outer = (
            nn.Sequential(Conv2d(i, o, 3, padding=1, bias=False), nn.BatchNorm2d(o))
            for i, o in ((3, 32), (32, 48), (48, 32))
        )
        self.wide, self.head = Conv2d(32, 64, 3, 2), Linear(64 * 9, 10)
        with torch.no_grad():
            for _ in range(30):
                self(torch.from_numpy(IMAGES))
        self.eval()

    def forward(self, x):
        x = self.stem(x).relu()
        x = (x + self.outer(self.inner(x).relu())).relu()
        return self.head(self.wide(x).relu().flatten(1))


def attend(net, x):
    x = x.flatten(2)
    q, k, v = (
        layer(x).view(x.size(0), 3, net.heads, net.depth).transpose(1, 2) for layer in (net.a, net.k, net.v)
    )
    mixed = (q @ k.transpose(-1, -2) / net.depth**0.5).softmax(-1) @ v
    return net.b(mixed.transpose(1, 2).reshape(x.size(0), 3, net.width)).mean(1)


def through(net, x):
    return net.b(net.c(net.a(x)).tanh())


STRUCTURES = {
    "concatenated twice": (
        lambda: Wired(
            lambda n, x: n.b(torch.cat([y := n.a(x), y.tanh()], 1)), a=Conv2d(3, 8, 1), b=Conv2d(16, 4, 1)
        ),
        {"a": [8, 7, 6, 5, 4, 3, 2, 1]},
    ),
    "one output": (
        lambda: Wired(
            lambda n, x: n.b((y := n.a(x)) * n.c(y).sigmoid()),
            a=Conv2d(3, 4, 1),
            c=Conv2d(4, 1, 1),
            b=Conv2d(4, 4, 1),
        ),
        {"a": [4, 3, 2, 1]},
    ),
    "one input": (
        lambda: Wired(lambda n, x: n.b(n.a(x[:, :1]).tanh()), a=Conv2d(1, 4, 1), b=Conv2d(4, 4, 1)),
        {"a": [4, 3, 2, 1]},
    ),
    "depthwise": (
        lambda: Wired(through, a=Conv2d(3, 4, 1), c=Conv2d(4, 4, 3, groups=4), b=Conv2d(4, 4, 1)),
        {"a": [4, 3, 2, 1]},
    ),
    "depthwise with a multiplier": (
        lambda: Wired(through, a=Conv2d(3, 4, 1), c=Conv2d(4, 12, 3, groups=4), b=Conv2d(12, 4, 1)),
        {"a": [4, 3, 2, 1]},
    ),
    "two groups": (
        lambda: Wired(through, a=Conv2d(3, 8, 1), c=Conv2d(8, 6, 3, groups=2), b=Conv2d(6, 4, 1)),
        {"a": [8, 6, 4, 2], "c": [6, 4, 2]},
    ),
    "transposed": (
        lambda: Wired(through, a=Conv2d(3, 4, 1), c=nn.ConvTranspose2d(4, 3, 2, 2), b=Conv2d(3, 4, 1)),
        {"a": [4, 3, 2, 1], "c": [3, 2, 1]},
    ),
    "pixel shuffle": (
        lambda: Wired(through, a=Conv2d(3, 16, 1), c=nn.PixelShuffle(2), b=Conv2d(4, 4, 1)),
        {"a": [16, 12, 8, 4]},
    ),
    "linear unflattened": (
        lambda: Wired(
            lambda n, x: through(n, x.flatten(1)),
            a=Linear(48, 16),
            c=nn.Unflatten(1, (4, 2, 2)),
            b=Conv2d(4, 4, 1),
        ),
        {"a": [16, 12, 8, 4]},
    ),
    "linear viewed by a stored size": (
        lambda: Wired(
            lambda n, x: n.b(n.a(x.flatten(1)).view(-1, n.planes, 3, 3)),
            a=Linear(48, 36),
            planes=4,
            b=Conv2d(4, 4, 1),
        ),
        {"a": [36, 27, 18, 9]},
    ),
    "group norm": (
        lambda: Wired(through, a=Conv2d(3, 12, 1), c=nn.GroupNorm(4, 12), b=Conv2d(12, 4, 1)),
        {"a": [12, 9, 6, 3]},
    ),
    "attention heads": (
        lambda: Wired(
            attend, **{name: Linear(16, 16) for name in "akv"}, b=Linear(16, 4), heads=4, depth=4, width=16
        ),
        {"a": [16, 12, 8, 4]},
    ),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_structure_goes_in_whole_blocks_and_equals_its_masked_form(name, tmp_path):
    make, expected = STRUCTURES[name]
    model = make()
    space, slim, masked = shared.slim_and_masked(TORCH, model, X, tmp_path)
    assert {name: widths(space).get(name) for name in expected} == expected
    assert error(slim, masked) < 1e-5 < error(slim, model(torch.from_numpy(X)).detach().numpy())


@pytest.mark.parametrize(
    ("wiring", "parts", "reason"),
    [
        (lambda n, x: n.b(torch.mul(*n.a(x).chunk(2, 1))), {"b": Conv2d(4, 4, 1)}, "split"),
        (lambda n, x: n.b(n.a(x).softmax(1)), {"b": Conv2d(8, 4, 1)}, "same outputs"),
        (lambda n, x: n.b(n.a(x).flip(1)), {"b": Conv2d(8, 4, 1)}, "same outputs"),
        (lambda n, x: n.b(n.a(x)[:, :4]), {"b": Conv2d(4, 4, 1)}, "same outputs"),
        (lambda n, x: n.b(n.c(n.a(x).mean((2, 3)))), {"c": nn.LayerNorm(8), "b": Linear(8, 4)}, "layer norm"),
    ],
    ids=["chunk", "softmax", "flip", "slice", "layer norm"],
)
def test_an_unsafe_structure_is_left_whole_with_the_reason(wiring, parts, reason, tmp_path):
    space, _ = shared.open_space(TORCH, Wired(wiring, a=Conv2d(3, 8, 1), **parts), X, tmp_path / "work")
    assert "a" not in widths(space)
    assert "plain.0" in widths(space)
    assert reason in left_whole(space)["a"]
    assert "outputs of the model" in left_whole(space)["plain.2"]


def test_each_repair_brings_the_outputs_closer(tmp_path):
    model, errors = Net(), {}
    expected = model(torch.from_numpy(IMAGES)).detach().numpy()
    for repair in ("none", "batch-norm", "refit"):
        space, feed = shared.open_space(
            TORCH, model, IMAGES, tmp_path / repair, repair=repair, exclude=("wide",)
        )
        errors[repair] = error(first(space.preview(halved(space)).run(feed)), expected)
    assert errors["refit"] < 0.85 * errors["none"]
    assert errors["batch-norm"] < errors["none"]


def test_the_refit_recovers_a_channel_that_others_repeat(tmp_path):
    model = nn.Sequential(Linear(6, 8), nn.ReLU(), Linear(8, 5))
    with torch.no_grad():
        model[0].weight[3], model[0].bias[3] = model[0].weight[5] / 2, model[0].bias[5] / 2
    x = normal(4000, 6)
    space, feed = shared.open_space(TORCH, model, x, tmp_path / "work", criterion="output")
    found = first(space.preview(space.layout.complete(lpcore.Recipe({"0": "7"}))).run(feed))
    assert error(found, model(torch.from_numpy(x)).detach().numpy()) < 0.01


@pytest.mark.parametrize("criterion", ["l1", "l2", "first-l1", "output"])
def test_idle_channels_go_first(criterion, tmp_path):
    model = nn.Sequential(Linear(6, 8), nn.ReLU(), Linear(8, 5))
    with torch.no_grad():
        model[0].weight[[1, 6]] *= 1e-4
        model[2].weight[:, [1, 6]] *= 1e-4
    x = normal(200, 6)
    space, feed = shared.open_space(TORCH, model, x, tmp_path / "work", criterion=criterion, repair="none")
    found = first(space.preview(space.layout.complete(lpcore.Recipe({"0": "6"}))).run(feed))
    assert error(found, model(torch.from_numpy(x)).detach().numpy()) < 1e-3


def macs(state):
    positions = {"stem.0": 64, "inner.0": 64, "outer.0": 64, "wide": 9, "head": 1}
    return sum(count * state[f"{name}.weight"].numel() for name, count in positions.items())


def weights(result):
    return safetensors.torch.load_file(result.folder / "model.safetensors")


@pytest.mark.parametrize("multiple", [1, 4])
def test_a_ratio_is_hit_in_whole_multiples(multiple, tmp_path):
    model = Net()
    before = copy.deepcopy(model.state_dict())
    result = lpcore.prune(model, ratio="40%", channel_multiple=multiple, exclude="stem", out=tmp_path, **FAST)
    assert result.status == "met"
    removed = 1 - macs(weights(result)) / macs(before)
    assert removed == pytest.approx(0.4, rel=0.02) == result.details["pruning"]["macs_removed"]
    assert all(int(width) % multiple == 0 for width in plan(result).values())
    assert set(result.details["reasons"]) == set(plan(result)) == {"inner.0", "wide"}
    assert result.details["pruning"]["left_whole"]["stem.0"] == "it is excluded"
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())


def test_the_slim_file_stands_alone_and_its_plan_can_be_edited(tmp_path):
    model = Net()
    result = lpcore.prune(model, ratio=0.5, out=tmp_path / "out", **FAST)
    run = "torch.jit.load('out/model.pt')(torch.ones(3, 3, 8, 8))"
    code = f"import sys, torch; print(list({run}.shape), 'lpcore' in sys.modules)"
    assert python("-c", code, cwd=tmp_path).stdout.strip() == "[3, 10] False"

    recipe = json.loads((result.folder / "recipe.json").read_text())
    recipe["stages"][0]["choices"] = {"stem.0": "32", "inner.0": "40", "wide": "64"}
    (tmp_path / "edited.json").write_text(json.dumps(recipe))
    again = lpcore.apply(tmp_path / "edited.json", model, data=IMAGES, out=tmp_path / "again")
    assert again.status == "met"
    assert weights(again)["outer.0.weight"].shape == (32, 40, 3, 3)


def test_a_threshold_holds_for_each_group_and_max_loss_for_the_whole(tmp_path):
    model = Net()
    each = lpcore.prune(
        model, threshold="15%", calib=CALIB, channel_multiple=2, out=tmp_path / "each", **FAST
    )
    assert each.status == "met"
    assert all("over the threshold" in reason for reason in each.details["reasons"].values())
    whole = lpcore.prune(model, max_loss="15%", calib=CALIB, out=tmp_path / "whole", **FAST)
    assert whole.status == "met"
    assert 0.075 < whole.details["best"]["loss"] <= 0.15 < each.details["best"]["loss"]


def distil(teacher, seen=None, steps=25):
    x = torch.from_numpy(IMAGES)
    target = teacher(x).detach()

    def train_fn(model):
        if seen is not None:
            seen.append(sum(parameter.numel() for parameter in model.parameters()))
        optimizer = torch.optim.Adam(model.parameters(), 2e-3)
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), target).backward()
            optimizer.step()

    return train_fn


@pytest.mark.parametrize("method", ["iterative", "one-step", "once-for-all"])
def test_training_wins_accuracy_back(method, tmp_path):
    model, seen = Net(), []
    settings = FAST | {
        "ratio": 0.6,
        "channel_multiple": 2,
        "set": {"allocate": {"candidates": 4, "generations": 1}, "pruning": {"narrowest": 0.25}},
    }
    plain = lpcore.prune(model, out=tmp_path / "plain", **settings)
    result = lpcore.prune(
        model, train_fn=distil(model, seen), method=method, out=tmp_path / "out", **settings
    )
    assert result.status == "met"
    assert result.details["pruning"]["macs_removed"] == pytest.approx(0.6, rel=0.02)
    assert result.details["best"]["loss"] < plain.details["best"]["loss"] / 2
    whole = sum(parameter.numel() for parameter in model.parameters())
    assert [size == whole for size in seen] == {"iterative": [False] * 3, "one-step": [False]}.get(
        method, [True] * 3 + [False]
    )
    assert seen == sorted(seen, reverse=True)


def test_sparsity_rises_on_its_schedule_and_is_held_through_training(tmp_path):
    model, zeros = Net(), []

    def train_fn(module, begin_epoch):
        for epoch in range(6):
            begin_epoch(epoch)
            distil(model, steps=2)(module)
            module(torch.from_numpy(IMAGES))
            zeros.append(round(float((module.wide.weight == 0).float().mean()), 3))

    schedule = {"initial_sparsity": 0.2, "start_epoch": 1, "end_epoch": 5, "frequency": 2}
    sites = [
        {"name": "head", "option": "dense"},
        {"name": "inner.0", "option": "0.25", "granularity": "per_channel"},
    ]
    result = lpcore.prune(
        model, sparsity="80%", train_fn=train_fn, set={"pruning": schedule}, sites=sites, out=tmp_path, **FAST
    )
    assert result.status == "met"
    assert zeros == [0, 0.2, 0.2, 0.5, 0.5, 0.8]
    state = weights(result)
    assert state["head.weight"].all()
    assert ((state["inner.0.weight"] == 0).flatten(1).sum(1) == 72).all()
    assert "Dense kernels multiply zeros too" in str(result)


def test_n_of_m_keeps_the_largest_of_each_block_of_inputs(tmp_path):
    model = Net()
    result = lpcore.prune(model, sparsity="2:4", out=tmp_path, **FAST)
    before, after = (
        w.movedim(1, -1).reshape(-1, 4) for w in (model.wide.weight.detach(), weights(result)["wide.weight"])
    )
    assert torch.equal(after, before * (before.abs() > before.abs().median(1, keepdim=True).values))
    assert "whole blocks" in result.details["pruning"]["left_whole"]["stem.0"]


@pytest.mark.parametrize("via", [None, "onnx"])
def test_pruning_then_quantizing_counts_the_loss_from_the_original(via, tmp_path):
    model = Net()
    settings = FAST | {"data": iter(np.split(IMAGES, 4)), "calib": CALIB, "max_loss": "10%"}
    result = lpcore.prune(model, quantize=True, via=via, out=tmp_path / "out", **settings)
    assert result.status == "met"
    (pruned,) = result.details["stages"]
    assert 0 < pruned["best"]["loss"] <= 0.07
    assert pruned["best"]["loss"] * 0.9 < result.details["best"]["loss"] <= 0.1
    assert result.details["best"]["size_bytes"] < pruned["best"]["size_bytes"] / 2
    stages = json.loads((result.folder / "recipe.json").read_text())["stages"]
    assert [stage.get("space", stage["kind"]) for stage in stages] == [
        "pruning",
        *["convert"] * bool(via),
        "quantization",
    ]
    again = lpcore.apply(result.folder, model, data=IMAGES, calib=CALIB, out=tmp_path / "again")
    assert again.details["best"]["metric"] == pytest.approx(result.details["best"]["metric"], abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"exclude": "wid"}, "Did you mean 'wide'"),
        ({"method": "one-step"}, "needs --train-fn"),
        ({"ratio": 0.5, "sparsity": 0.5}, "cannot be used together"),
        ({"ratio": 0}, "more than 0"),
        ({"sparsity": "4:2"}, "between 0 and M"),
        ({"channel_multiple": 64}, "No channels of the model can be removed"),
        ({"via": "onnx"}, "needs --quantize"),
    ],
)
def test_bad_settings_name_their_cause(settings, words, tmp_path):
    with pytest.raises(lpcore.InputError, match=words):
        lpcore.prune(Net(), out=tmp_path / "out", **FAST, **settings)
    assert not (tmp_path / "out").exists()


def test_tune_refuses_a_ratio(tmp_path):
    with pytest.raises(lpcore.InputError, match="is for `lpcore prune`"):
        lpcore.tune(Net(), ratio=0.5, out=tmp_path, **FAST)
