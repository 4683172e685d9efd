"""Equalized channels, and ranges that end where the next activation goes flat."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import lpcore
import lpcore_torch
from lpcore.quantization import Plan, QuantizationOptions
from lpcore_torch.quantize.backend import TorchBackend
from tests.pytorch.support import error, normal, saved, tune

X, RUNTIME = normal(32, 3, 8, 8), lpcore.Runtime(1)


class Between(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.wiring, self.prelu, self.head = wiring, nn.PReLU(16), nn.Linear(16, 8)
        self.a, self.twin, self.b = nn.Conv2d(3, 16, 3), nn.Conv2d(3, 16, 3), nn.Conv2d(16, 64, 3, groups=16)
        self.dense, self.single = nn.Conv2d(16, 16, 1), nn.Conv2d(3, 1, 3)
        self.depthwise = nn.Conv2d(16, 16, 3, groups=16)
        self.twin.bias = self.a.bias

    def forward(self, x):
        return self.wiring(self, self.a(x), x)


def backend_of(model, folder):
    adaptor, batches = lpcore_torch.lpcore_adaptors()[0].create(), [lpcore.Batch({"x": X})]
    request = lpcore.SpaceRequest(
        **{"kind": "quantization", "approach": "static", "target": "portable", "threads": 1, "seed": 0},
        **{"options": QuantizationOptions(), "work": folder, "calibration": batches, "samples": batches},
        **{"resources": frozenset(), "overrides": (), "progress": lambda *_: None},
    )
    original = adaptor.load(adaptor.load(model, RUNTIME).bound(batches).save(folder / "float"), RUNTIME)
    return TorchBackend(original, request, lpcore_torch.Options()), original


CLOSED = {
    "relu and pool": lambda n, y, x: n.b(F.max_pool2d(y.relu(), 2)),
    "prelu and pad": lambda n, y, x: n.b(F.pad(n.prelu(y), (1, 1, 1, 1))),
    "upsampling": lambda n, y, x: n.b(F.interpolate(F.leaky_relu(y), scale_factor=2.0)),
    "a sum with a shared bias": lambda n, y, x: n.b(y + n.twin(x)),
    "a second reader": lambda n, y, x: n.b(y).mean() + n.dense(y.relu()),
}
OPEN = {
    "relu6": lambda n, y, x: n.b(F.relu6(y)),
    "a shift": lambda n, y, x: n.b(y.relu() + 1),
    "a square": lambda n, y, x: n.b(y * y),
    "its own gate": lambda n, y, x: n.b(y * y.sigmoid()),
    "a pad of ones": lambda n, y, x: n.b(F.pad(y, (1, 1), value=1.0)),
    "a broadcast": lambda n, y, x: n.b(y + n.single(x)),
    "a product over the width": lambda n, y, x: n.b(y).mean() + n.head(F.pad(y, (5, 5))),
    "no depthwise reader": lambda n, y, x: n.dense(y.relu()),
    "an output": lambda n, y, x: n.b(y).sum(1, keepdim=True) + y[..., 1:-1, 1:-1],
}


@pytest.mark.parametrize("name", CLOSED | OPEN)
def test_rescaling_leaves_the_outputs_as_they_were(tmp_path, name):
    model = Between((CLOSED | OPEN)[name])
    backend, original = backend_of(model, tmp_path)
    assert [group.name for group in backend.channel_groups()] == ["a"] * (name in CLOSED)
    before, scales = backend.weight("a:0").copy(), np.geomspace(0.1, 10, 16, dtype=np.float32)
    backend.rescale({group.name: scales for group in backend.channel_groups()})
    assert np.allclose(backend.weight("a:0") * (scales[:, None] if name in CLOSED else 1), before)
    for module in (torch.jit.load(backend.write(Plan({}, {}), tmp_path)), original.native):
        assert error(module(torch.tensor(X)), model(torch.tensor(X))) < 1e-5


@pytest.mark.parametrize(("activation", "repair"), [(F.relu, "equalize"), (F.hardswish, "smooth")])
def test_uneven_channels_before_a_depthwise_convolution_are_evened(tmp_path, activation, repair):
    sizes, errors = torch.logspace(0, 2, 16)[:, None, None], []
    if repair == "equalize":
        model = Between(lambda n, y, x: n.depthwise(activation(y)))
        model.a.weight.data *= sizes[..., None]
    else:
        model = Between(lambda n, y, x: n.depthwise(activation(y) * sizes))
    model.depthwise.weight.data /= sizes[..., None]
    for is_on in (False, True):
        settings = {"approach": "static", "set": {f"quantization.{repair}": is_on}}
        result = tune(model, X, tmp_path / str(is_on), **settings)
        errors.append(error(saved(result)(torch.tensor(X)), model(torch.tensor(X))))
    assert errors[1] < errors[0] / 3


@pytest.mark.parametrize(
    ("activation", "low", "high"),
    [
        (F.hardswish, -3, math.inf),
        (lambda y: y * F.relu6(y + 3) / 6, -3, math.inf),
        (F.hardsigmoid, -3, 3),
        (lambda y: y.clamp(-1, 2), -1, 2),
        (F.silu, -7.5, math.inf),
        (lambda y: y * y.sigmoid(), -7.5, math.inf),
        (lambda y: F.hardswish(y) + y, -math.inf, math.inf),
        (lambda y: F.hardswish(y) * y.mean(), -math.inf, math.inf),
        (lambda y: y.neg() * 1e-6, -math.inf, math.inf),
    ],
)
def test_a_trace_ends_where_the_activation_goes_flat(tmp_path, activation, low, high):
    model = Between(lambda n, y, x: n.b(activation(y)))
    model.a.weight.data *= 20
    backend, _ = backend_of(model, tmp_path)
    ((_, traced),) = backend.trace([lpcore.Batch({"x": X})], [tensor := backend.layers[0].quantized[-1]])
    assert error(traced[tensor], model.a(torch.tensor(X)).clamp(low, high)) < 1e-5


def test_scores_that_a_sigmoid_can_still_rank_are_not_clipped(tmp_path):
    model = Between(lambda n, y, x: y.sigmoid())
    model.a.weight.data *= 6
    backend, _ = backend_of(model, tmp_path)
    ((_, traced),) = backend.trace([lpcore.Batch({"x": X})], [tensor := backend.layers[0].quantized[-1]])
    assert traced[tensor].min() < -10 < 10 < traced[tensor].max()
