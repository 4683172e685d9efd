"""`--target cuda`, on the CPU's kernels of the same types, and on a GPU where there is one."""

import json
import shlex
import sys

import numpy as np
import pytest
import torch
from torch import nn

import lpcore
from lpcore_torch import graphs
from tests.pytorch.support import IMAGES, Residual, error, normal, operators, saved, tune

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SEQUENCES = normal(32, 6, 32)


class Attention(nn.Module):
    """It makes its mask on its input's device, which a trace takes for a constant."""

    def __init__(self):
        super().__init__()
        self.inner, self.outer, self.norm = nn.Linear(32, 32), nn.Linear(32, 32), nn.LayerNorm(32)

    def forward(self, x):
        heads = self.inner(x).reshape(x.size(0), -1, 4, 8).transpose(1, 2)
        mask = torch.full((x.size(1), x.size(1)), torch.finfo(torch.float32).min, device=x.device).triu(1)
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads, mask)
        return self.norm(x + self.outer(mixed.transpose(1, 2).flatten(2)))


def seen_types(module, *inputs):
    """The types in which the weighted operators and attention compute."""
    with torch.no_grad(), torch.profiler.profile(record_shapes=True) as profile:
        module(*inputs)
    kinds = ("aten::linear", "aten::_convolution", "aten::scaled_dot_product_attention", "aten::_int_mm")
    return {event.input_dtypes[0] for event in profile.events() if event.name in kinds}


@pytest.mark.parametrize(("make", "data"), [(Residual, IMAGES), (Attention, SEQUENCES)])
@pytest.mark.parametrize(
    ("option", "kind", "most"), [("half", "c10::Half", 5e-3), ("bfloat16", "c10::BFloat16", 4e-2)]
)
def test_narrow_arithmetic_keeps_the_interface(make, data, option, kind, most, tmp_path):
    module = make().eval()
    result = tune(module, data, tmp_path / "out", target="cuda", sites=[{"pattern": "*", "option": option}])
    loaded, x = saved(result), torch.from_numpy(data[:3])
    assert result.status == "met"
    assert seen_types(loaded, x) == {kind}
    assert loaded(x).dtype == torch.float32
    assert 0 < error(loaded(x), module(x)) < most
    assert result.outcome.unchecked == (() if torch.cuda.is_available() else ("on the GPU",))
    assert 'map_location="cuda"' in result.outcome.loading


def test_int8_products_take_any_number_of_rows(tmp_path):
    module = Attention().eval()
    loaded = saved(tune(module, SEQUENCES, tmp_path / "out", target="cuda", approach="dynamic"))
    assert operators(loaded)["aten::_int_mm"] == 2
    for x in (torch.from_numpy(SEQUENCES), torch.from_numpy(SEQUENCES[:1, :1]), torch.zeros(1, 6, 32)):
        assert error(loaded(x), module(x)) < 0.03


@pytest.mark.parametrize("approach", ["auto", "dynamic"])
def test_nothing_in_the_file_is_tied_to_the_cpu(approach, tmp_path):
    """PyTorch's `meta` device refuses tensors of the CPU beside its own, as a GPU does."""
    loaded = saved(tune(Attention().eval(), SEQUENCES, tmp_path / "out", target="cuda", approach=approach))
    (graph := loaded.inlined_graph).eraseInput(0)
    for node in graphs.all_nodes(graph):
        if node.kind() == "prim::Constant" and isinstance(held := node.output().toIValue(), torch.Tensor):
            node.t_("value", held.to("meta"))
    with torch.jit.optimized_execution(False):
        assert graphs.runnable(graph)(torch.zeros(2, 5, 32, device="meta")).is_meta


def test_a_layer_that_would_overflow_is_not_offered_float16(tmp_path):
    module = nn.Sequential(
        nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32), nn.LayerNorm(32), nn.Linear(32, 32)
    ).eval()
    with torch.no_grad():
        module[2].weight.mul_(1e5)
    result = tune(module, SEQUENCES, tmp_path / "out", target="cuda")
    choices = json.loads((result.folder / "recipe.json").read_text())["stages"][-1]["choices"]
    assert choices == {"0": "half", "2": "bfloat16", "4": "half"}
    assert np.isfinite(result.model.run({"input": SEQUENCES})["output"]).all()


def test_a_module_on_a_device_is_sent_by_way_of_onnx(tmp_path):
    with pytest.raises(lpcore.InputError, match=r"torch backend cannot run on a --device\. Add --via onnx"):
        tune(Attention(), SEQUENCES, tmp_path / "out", device=shlex.quote(sys.executable))
