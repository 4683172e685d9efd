import json
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch import nn

import lpcore
from tests.pytorch.support import IMAGES, Preset, Residual, error, mlp, normal, operators, python, saved, tune

CODE = """
from torch import nn

class Net(nn.Sequential):
    pass

def make():
    return Net(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 32))
"""
ROWS = normal(16, 64)


def assert_matches(result, model, *inputs):
    assert result.status == "met"
    tensors = [torch.tensor(array) for array in inputs]
    assert 0 < error(saved(result)(*tensors), model(*tensors)) < 0.05


def test_the_users_module_is_left_as_it_was(tmp_path):
    model = Residual().train().double()
    before, threads = (
        {name: value.clone() for name, value in model.state_dict().items()},
        torch.get_num_threads(),
    )
    result = tune(model, IMAGES, tmp_path, threads=threads + 1)
    assert "float64 weights are taken as float32" in str(result)
    assert all(part.training for part in model.modules())
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert (model.head.weight.dtype, torch.get_num_threads()) == (torch.float64, threads)
    assert isinstance(result.model.native, nn.Module)


@pytest.mark.parametrize("kind", ["safetensors", "state dict", "checkpoint"])
def test_a_function_with_weights(tmp_path, kind):
    (tmp_path / "net.py").write_text(CODE)
    model = mlp()
    weights = tmp_path / ("net.safetensors" if kind == "safetensors" else "net.pth")
    if kind == "safetensors":
        safetensors.torch.save_model(model, weights)
    else:
        wrapped = {"epoch": 3, "state_dict": nn.DataParallel(model).state_dict()}
        torch.save(wrapped if kind == "checkpoint" else model.state_dict(), weights)
    assert_matches(tune(f"{tmp_path}/net.py:make", ROWS, tmp_path / "out", weights=weights), model, ROWS)


@pytest.mark.parametrize(
    ("other", "words"),
    [(mlp(32), "size mismatch"), (mlp()[:1], "lacks 2"), (mlp().append(nn.Linear(2, 2)), "2 tensors that")],
)
def test_weights_that_do_not_fit_are_named(tmp_path, other, words):
    torch.save(other.state_dict(), tmp_path / "w.pth")
    with pytest.raises(lpcore.InputError, match=words):
        tune(mlp(), ROWS, tmp_path / "out", weights=tmp_path / "w.pth")


@pytest.mark.parametrize("how", ["trace", "script", "freeze"])
def test_a_torchscript_file(tmp_path, how):
    model = Residual().eval()
    script = torch.jit.script(model) if how == "script" else torch.jit.trace(model, torch.tensor(IMAGES))
    (torch.jit.freeze(script) if how == "freeze" else script).save(tmp_path / "net.pt")
    result = tune(tmp_path / "net.pt", IMAGES, tmp_path / "out", approach="static")
    assert_matches(result, model, IMAGES[:3])
    assert operators(saved(result))["quantized::conv2d"] == 4


def test_a_quantized_file_is_pointed_elsewhere(tmp_path):
    result = tune(mlp(), ROWS, tmp_path / "first", approach="dynamic")
    with pytest.raises(lpcore.InputError, match=r"quantized already.*float original"):
        tune(result.path, ROWS, tmp_path / "second")


@pytest.mark.parametrize("dynamic", [True, False])
def test_an_exported_program(tmp_path, dynamic):
    model = Residual().eval()
    shapes = ({0: torch.export.Dim("n")},) if dynamic else None
    torch.export.save(
        torch.export.export(model, (torch.tensor(IMAGES[:2]),), dynamic_shapes=shapes), tmp_path / "net.pt2"
    )
    result = tune(tmp_path / "net.pt2", IMAGES, tmp_path / "out", approach="static")
    assert_matches(result, model, IMAGES[: 5 if dynamic else 2])
    assert str(result.model.inputs[0]) == f"image: float32[{'batch' if dynamic else 2}, 3, 16, 16]"
    assert "stem" in json.loads((tmp_path / "out/recipe.json").read_text())["stages"][0]["choices"]


def test_a_pickled_module_loads_only_when_allowed(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save(Trap(), tmp_path / "trap.pt")
    torch.save(model := mlp(), tmp_path / "net.pt")
    for name in ("trap.pt", "net.pt"):
        with pytest.raises(lpcore.InputError, match="--allow-pickle"):
            tune(tmp_path / name, ROWS, tmp_path / "out")
    assert not (tmp_path / "sprung").exists()
    assert_matches(tune(tmp_path / "net.pt", ROWS, tmp_path / "out", allow_pickle=True), model, ROWS)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("weights.pth", "holds only weights"),
        ("cut.pt", "cut short"),
        ("cut.pt2", "cut short"),
        ("absent.pt", "does not exist"),
        ("absent.py:make", "does not exist"),
        ("net.py:mak", "Did you mean 'make'"),
        ("number.py:make", "can load the int that"),
    ],
)
def test_a_bad_source_is_named(tmp_path, name, words):
    torch.save(mlp().state_dict(), tmp_path / "weights.pth")
    for cut in ("cut.pt", "cut.pt2"):
        (tmp_path / cut).write_bytes((tmp_path / "weights.pth").read_bytes()[:3000])
    (tmp_path / "net.py").write_text(CODE)
    (tmp_path / "number.py").write_text("def make(): return 3")
    with pytest.raises(lpcore.InputError, match=words):
        tune(f"{tmp_path}/{name}", ROWS, tmp_path / "out")


def test_data_that_does_not_fit_is_shown(tmp_path):
    with pytest.raises(lpcore.InputError, match=r"(?s)forward takes +input.*float32\[1, 63\]"):
        tune(mlp(), normal(4, 63), tmp_path)


class Keywords(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = mlp(), nn.Embedding(50, 32)

    def forward(self, dense, unused=None, *, ids=None):
        return self.a(dense) + self.b(ids).mean(1)


class Positional(Keywords):
    def forward(self, *inputs):
        return super().forward(inputs[0], ids=inputs[1])


class InDict(Keywords):
    def forward(self, batch):
        return super().forward(batch["dense"], ids=batch["ids"])


class InList(Keywords):
    def forward(self, parts):
        return super().forward(parts[0], ids=parts[1])


IDS = np.random.default_rng(0).integers(0, 50, (16, 4))
NAMED = {"ids": IDS, "dense": ROWS.astype(np.float64)}
LISTED = [((ROWS[n : n + 4], IDS[n : n + 4]), None) for n in range(0, 16, 4)]


@pytest.mark.parametrize(
    ("kind", "data", "call"),
    [
        (Keywords, NAMED | {"note": ROWS}, lambda model, dense, ids: model(dense, ids=ids)),
        (Positional, LISTED, lambda model, dense, ids: model(dense, ids)),
        (InDict, NAMED, lambda model, dense, ids: model(batch={"dense": dense, "ids": ids})),
        (InList, LISTED, lambda model, dense, ids: model([dense, ids])),
    ],
)
def test_the_saved_model_is_called_as_the_original_is(tmp_path, kind, data, call):
    model, inputs = kind(), (torch.tensor(ROWS[:3]), torch.tensor(IDS[:3, :2]))
    assert 0 < error(call(saved(tune(model, data, tmp_path)), *inputs), call(model, *inputs)) < 0.03


class Bags(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = nn.EmbeddingBag(50, 256, mode="sum")

    def forward(self, ids, offsets):
        return self.bag(ids, offsets)


@pytest.mark.parametrize("specs", [None, "ids: int64(n); offsets: int64(n)"])
def test_offsets_with_one_id_to_a_bag(tmp_path, specs):
    data = [{"ids": ids, "offsets": np.arange(4)} for ids in IDS]
    assert_matches(
        tune(model := Bags(), data, tmp_path, input_specs=specs), model, IDS[:, 0].copy(), np.array([0, 5])
    )


def test_a_list_of_arrays_inside_a_batch(tmp_path):
    result = tune(InList(), [{"parts": list(inputs)} for inputs, _ in LISTED], tmp_path)
    assert (result.status, [spec.name for spec in result.model.inputs]) == ("met", ["parts.0", "parts.1"])


def test_a_rare_size_in_the_data_makes_its_axis_dynamic(tmp_path):
    data = [*IMAGES[:, None], normal(1, 3, 16, 20)]
    model = nn.Sequential(nn.Conv2d(3, 256, 3), nn.AdaptiveAvgPool2d(1))
    assert str(tune(model, data, tmp_path).model.inputs[0]) == "input: float32[batch, 3, 16, input_axis3]"


def test_complex_buffers_keep_their_imaginary_part(tmp_path):
    class Rotating(nn.Linear):
        def forward(self, x):
            return (super().forward(x) * self.turn).imag

    model = Rotating(64, 128)
    model.register_buffer("turn", torch.polar(torch.ones(128), torch.arange(128.0)))
    assert_matches(tune(model, ROWS, tmp_path), model, ROWS)


def test_a_module_on_the_meta_device_needs_weights(tmp_path):
    torch.save((model := mlp()).state_dict(), tmp_path / "w.pth")
    with pytest.raises(lpcore.InputError, match="meta device"):
        tune(mlp().to("meta"), ROWS, tmp_path / "out")
    assert_matches(tune(mlp().to("meta"), ROWS, tmp_path / "out", weights=tmp_path / "w.pth"), model, ROWS)


def test_apply_loads_the_recipes_weights_only_into_its_own_model(tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text(CODE)
    torch.save(mlp().state_dict(), tmp_path / "w.pth")
    monkeypatch.chdir(tmp_path)
    first = tune("net.py:make", ROWS, tmp_path / "out", weights="w.pth")
    monkeypatch.chdir(first.folder)
    settings = {"data": ROWS, "plugins": [Preset()]}
    same = lpcore.apply(first.folder, f"{tmp_path}/net.py:make", out=tmp_path / "same", **settings)
    assert same.path.read_bytes() == first.path.read_bytes()
    assert_matches(
        lpcore.apply(first.folder, other := mlp(), out=tmp_path / "other", **settings), other, ROWS
    )


@dataclass
class Record:
    logits: torch.Tensor
    extra: tuple
    loss: None = None


Pair = namedtuple("Pair", "logits extra")


@pytest.mark.parametrize(
    ("wrap", "names", "pick"),
    [
        (lambda y: (y, [y + 1, None]), ["output_0", "output_1_0"], lambda out: out[0]),
        (lambda y: {"logits": y, "more": {"a": y + 1}}, ["logits", "more.a"], lambda out: out["logits"]),
        (lambda y: Record(y, (y + 1,)), ["logits", "extra_0"], lambda out: out.logits),
        (lambda y: Pair(y, y + 1), ["logits", "extra"], lambda out: out.logits),
    ],
)
def test_structured_outputs_reach_an_eval_fn_as_they_were(tmp_path, wrap, names, pick):
    class Wrapping(nn.Sequential):
        def forward(self, x):
            return wrap(super().forward(x))

    model, x = Wrapping(*mlp()), torch.tensor(ROWS)
    result = tune(
        model,
        None,
        tmp_path,
        calib=ROWS,
        metric=None,
        eval_fn=lambda m: 1 - error(pick(m(x)), pick(model(x))),
    )
    assert (result.status, result.details["baseline"]["metric"]) == ("met", pytest.approx(1))
    assert [spec.name for spec in result.model.outputs] == names
    assert "ignore" not in str(result)


def test_images_and_tables_are_read_for_a_module_that_states_no_inputs(tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "images").mkdir()
    for number in range(8):
        Image.fromarray(rng.integers(0, 255, (20, 20, 3), np.uint8)).save(tmp_path / f"images/{number}.png")
    settings = {"preprocess": "unit", "set": {"images.size": 16, "images.cache_mb": 0}}
    assert tune(Residual(), tmp_path / "images", tmp_path / "one", **settings).status == "met"

    np.savetxt(tmp_path / "rows.csv", np.hstack([ROWS, IDS]), delimiter=",", fmt="%g")
    specs = "dense: float32(batch, 64); ids: int64[batch,4]"
    assert tune(Keywords(), tmp_path / "rows.csv", tmp_path / "two", input_specs=specs).status == "met"
    np.savetxt(tmp_path / "ids.csv", IDS, delimiter=",", fmt="%d")
    assert tune(nn.Embedding(50, 512), tmp_path / "ids.csv", tmp_path / "three").status == "met"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    import transformers

    folder, words = tmp_path_factory.mktemp("bert"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcdefgh"]
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 4}
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.2, **sizes)
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config).eval()
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words))
    rng = np.random.default_rng(0)
    rows = (f"{' '.join(rng.choice(words[4:], 2 + n % 5))}\t{n % 2}\n" for n in range(24))
    (folder / "data.tsv").write_text("sentence\tlabel\n" + "".join(rows))
    return folder, model


@pytest.mark.slow
def test_a_hugging_face_folder_with_its_tokenizer(tmp_path, bert):
    folder, model = bert
    result = tune(folder, folder / "data.tsv", tmp_path / "integer", approach="dynamic")
    assert operators(saved(result))["quantized::linear_dynamic"] == 8
    result = tune(
        folder, folder / "data.tsv", tmp_path / "half", sites=[{"pattern": "*", "option": "float16"}]
    )
    ids = torch.tensor(
        [[2, 4, 5, 6, 7, 8, 9, 10, 11, 3], [2, 5, 3, 0, 0, 0, 0, 0, 0, 0], [2, 9, 9, 3, 0, 0, 0, 0, 0, 0]]
    )
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).long(), "token_type_ids": ids % 2}
    assert error(result.model.native(**inputs, labels=ids[:, 0]).logits, model(**inputs).logits) < 0.01


@pytest.mark.slow
def test_the_cli_tunes_resumes_applies_and_compares(tmp_path):
    (tmp_path / "net.py").write_text(CODE)
    torch.save(mlp().state_dict(), tmp_path / "w.pth")
    np.save(tmp_path / "rows.npy", ROWS)

    def cli(*arguments):
        return python("-m", "lpcore", *arguments, "--weights", "w.pth", "--data", "rows.npy", cwd=tmp_path)

    command = ["tune", "net.py:make", "--objective", "size", "--approach", "dynamic", "--metric", "fidelity"]
    assert (done := cli(*command)).returncode == 0, done.stderr
    assert "The saved model has 2 integer operators." in done.stdout
    assert "byte for byte" in cli("apply", "lpcore-out", "net.py:make", "--out", "again").stderr
    models = json.loads(cli("bench", "net.py:make", "lpcore-out", "--json").stdout)["models"]
    assert models[0]["size_bytes"] > 2.5 * models[1]["size_bytes"]
    assert "Resuming" in cli(*command, "--resume").stderr
    torch.save(mlp().state_dict(), tmp_path / "w.pth")
    assert "the model's content differs" in cli(*command, "--resume").stderr
