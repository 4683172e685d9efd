"""The saved graphs compute what the rounding stands for, and each refinement of the rounding helps."""

import numpy as np
import onnx_ir as ir
import pytest
from attrs import evolve

from lpcore.numerics import relative_error
from lpcore_generation import formats
from lpcore_generation.graphs import reading, rewriting, writing
from lpcore_generation.graphs.network import Weight
from lpcore_generation.options import RoundingOptions
from lpcore_generation.tuning import rounding
from lpcore_generation.tuning.moments import moments_of
from tests.generation import models
from tests.generation.test_decoding import operators

OPTIONS = (formats.INT8, formats.DYNAMIC, formats.INT4, formats.COARSE_INT4)


def layer(inputs=128):
    """Weights, rows that fit them and rows that test them. A few inputs are strong, and all are correlated."""
    rng = np.random.default_rng(0)
    mixing = (np.eye(inputs) + 0.15 * rng.standard_normal((inputs, inputs))) * rng.lognormal(0, 1, inputs)
    rows = (rng.standard_normal((2, 2000, inputs)) @ mixing).astype(np.float32)
    return rng.standard_t(5, (96, inputs)).astype(np.float32), *rows


def error(option, **options):
    weights, fitted, tested = layer()
    rounded = rounding.rounded(weights, option, moments_of(fitted, map), RoundingOptions(**options))
    return relative_error(tested @ weights.T, rounded.as_read(tested) @ rounded.values().T)


@pytest.mark.parametrize("refinement", ["clip_weights", "compensate", "order", "smooth"])
def test_each_refinement_lowers_the_error_on_other_rows(refinement):
    others = {"compensate": False} if refinement == "clip_weights" else {}  # which makes up for much of it
    assert error(formats.INT4, **others) < error(formats.INT4, **others, **{refinement: False})


def test_blocks_go_from_mild_to_strong():
    assert error(formats.INT8) < 0.01 < error(formats.INT4) < error(formats.COARSE_INT4) < 0.1


def test_dynamic_weights_cannot_overflow_without_vnni():
    weights, fitted, _ = layer()
    rounded = rounding.rounded(weights, formats.DYNAMIC, moments_of(fitted, map), RoundingOptions())
    assert 2 * 255 * int(np.abs(rounded.integers).max()) < 2**15


@pytest.mark.parametrize("option", OPTIONS)
def test_inputs_that_are_always_zero_do_no_harm(option):
    weights, fitted, _ = layer()
    fitted[:, :80] = 0
    values = rounding.rounded(weights, option, moments_of(fitted, map), RoundingOptions()).values()
    assert relative_error(fitted @ weights.T, fitted @ values.T) < 0.1


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", models.KINDS)
def test_the_kernels_multiply_by_what_the_integers_stand_for(exported, tmp_path, kind, option):
    """With factors on every input, which the layers before must take in."""
    model = models.load(exported(kind) / "onnx")
    text = model.answers(models.examples(kind))[0]
    network, rounded = rewriting.fused(reading.read(model), model, text), {}
    for site, weight in network.weights.items():
        own = formats.INT8 if option == formats.DYNAMIC and site in network.tables() else option
        factors = np.random.default_rng(weight.shape[1]).uniform(0.5, 2, weight.shape[1]).astype(np.float32)
        plain = rounding.rounded(weight.matrix() / factors, own, None, RoundingOptions())
        rounded[site] = evolve(plain, input_factors=factors)
    writing.write(network, rounded, tmp_path / "real")
    stand_ins = {site: Weight(ir.tensor(each.values()), False) for site, each in rounded.items()}
    writing.write(evolve(network, weights=stand_ins), {}, tmp_path / "simulated")
    real, simulated = (models.load(tmp_path / name).logits(text) for name in ("real", "simulated"))
    assert relative_error(simulated, real) < 0.1
    stated = sum(formats.stored_bytes(option, *weight.shape) for weight in network.weights.values())
    if option != formats.DYNAMIC and kind == "llama":
        assert (tmp_path / "real" / "model.onnx_data").stat().st_size <= 1.02 * stated
        assert operators(tmp_path / "real")["MatMulNBits"] == 2 * 5 + 1  # queries, keys and values are one
