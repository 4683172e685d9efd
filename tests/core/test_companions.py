"""The files that travel with a model."""

import json

import numpy as np
import pytest

import lpcore
from lpcore import InputError
from lpcore.hub import beside, parse_name
from lpcore.hub.names import holds_model
from lpcore.hub.packaging import HuggingFaceLayout
from lpcore.testing import toy
from tests.core.support import EASY, HOPELESS, contents, plugin, tune_file

CONFIG = json.dumps({"model_type": "bert"})
POOLED = json.dumps([{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}, {"path": "../private"}])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def model_among(folder, files, name="voice.toy"):
    write(folder, files)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return EASY.save(folder).rename(folder / name)


def tune(model, out, **settings):
    return tune_file(model, out=out, **{"data": EASY.data(32)} | settings)


def shipped(result):
    return {name: (result.folder / name).read_text() for name in result.outcome.companions}


def test_side_files_travel_and_data_and_strangers_do_not(tmp_path):
    own = {"voice.toy.json": "1", "voice_labels.txt": "2", "tokens.txt": "3", "voice.tokenizer.json": "4"}
    others = dict.fromkeys(["other.toy.json", "voice.csv", "voice.v2.toy.json", "notes.txt", ".env"], "x")
    model = model_among(tmp_path / "in", own | others | {"config.json": '{"password": "x"}'})
    result = tune(model, tmp_path / "out")
    names = ["model.toy.json", "model_labels.txt", "tokens.txt", "tokenizer.json"]
    assert shipped(result) == dict(zip(names, "1234", strict=True))
    assert "With it are model.toy.json, model_labels.txt" in str(result)
    assert "model_labels.txt" in (result.folder / "report.html").read_text()
    assert result.outcome.files == ("model.toy",)
    assert result.outcome.best.size_bytes == result.path.stat().st_size


def test_a_repository_s_files_are_found_one_folder_up(tmp_path):
    wanted = {"config.json": CONFIG, "modules.json": POOLED, "vocab.txt": "a", "LICENSE": "b"}
    wanted |= {"1_Pooling/config.json": "{}", "2_Dense/model.safetensors": "c"}
    left = {"2_Dense/pytorch_model.bin": "", "model.safetensors": "", "../private/config.json": "{}"}
    model = model_among(tmp_path / "repo", wanted | left, "onnx/model.toy")
    assert shipped(tune(model, tmp_path / "out")) == wanted
    assert beside(model_among(tmp_path / "repo", {}, "other/model.toy"), "vocab.txt") is None


def reading(**companions):
    """A reader of .txt files that lends files."""

    class Reader:
        def read(self, path, request):
            rows = EASY.data(32)["x"]
            return lpcore.Dataset([lpcore.Batch({"x": row[None]}) for row in rows], None, companions)

    return plugin(readers=[lpcore.SourceDescriptor("own", "", Reader, accepts=lambda p: p.suffix == ".txt")])


def test_a_reader_s_tokenizer_replaces_the_model_s_and_a_metric_sees_what_ships(tmp_path):
    model = model_among(
        tmp_path, {"tokenizer_config.json": "old", "config.json": CONFIG, "voice.txt": "data"}
    )
    write(tmp_path, {"lent/words": "new"})
    seen = []

    class Metric:
        higher_is_better, needs_labels, needs_reference = True, False, False
        rows, value = lambda self, observation: np.ones(observation.batch.size), lambda self, rows: 1.0

        def use_companions(self, folder):
            seen.append({path.name: path.read_text() for path in folder.iterdir()})

    result = lpcore.tune(
        model,
        data=tmp_path / "voice.txt",
        reader="own",
        max_loss=0.5,
        metric=Metric(),
        plugins=[toy, reading(**{"vocab.txt": tmp_path / "lent/words"})],
        out=tmp_path / "out",
        strategy="basic",
        objective="size",
    )
    assert shipped(result) == seen[0] == {"config.json": CONFIG, "vocab.txt": "new"}


def test_overwriting_leaves_none_of_the_old_companions(tmp_path):
    first = model_among(tmp_path / "a", {"modules.json": POOLED, "1_Pooling/config.json": "{}"})
    tune(first, tmp_path / "out")
    result = tune(model_among(tmp_path / "b", {"vocab.txt": "b"}), tmp_path / "out", overwrite=True)
    assert shipped(result) == {"vocab.txt": "b"}
    assert not {"modules.json", "1_Pooling"} & {path.name for path in result.folder.iterdir()}


def test_the_user_s_file_in_the_output_folder_is_never_replaced_or_removed(tmp_path):
    model = model_among(tmp_path / "in", {"vocab.txt": "own"})
    write(tmp_path, {"out/vocab.txt": "other"})
    with pytest.raises(InputError, match=r"holds another vocab\.txt"):
        tune(model, tmp_path / "out")
    assert list(contents(tmp_path / "out").values()) == [b"other"]

    for again in (False, True):
        assert tune(model, model.parent, overwrite=again).status == "met"
    tune(HOPELESS.save(tmp_path), model.parent, overwrite=True, data=HOPELESS.data(32))
    assert (model.parent / "vocab.txt").read_text() == "own"


def test_a_resumed_run_has_the_same_companions(tmp_path):
    model = model_among(tmp_path / "in", {"modules.json": POOLED, "1_Pooling/config.json": "mean"})
    before = shipped(tune(model, tmp_path / "out"))
    assert shipped(tune(model, tmp_path / "out", resume=True)) == before
    write(model.parent, {"1_Pooling/config.json": "cls"})
    with pytest.raises(InputError, match="the files beside the model differ"):
        tune(model, tmp_path / "out", resume=True)
    assert (tmp_path / "out/1_Pooling/config.json").read_text() == "mean"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("openai/whisper-tiny.en", ("openai/whisper-tiny.en", None, None)),
        ("timm/vit_small_patch16_224.dino", ("timm/vit_small_patch16_224.dino", None, None)),
        ("a/b-1.5@refs/pr/3", ("a/b-1.5", "refs/pr/3", None)),
        ("a/b@v1:onnx/model_fp16.onnx", ("a/b", "v1", "onnx/model_fp16.onnx")),
        *(
            (path, None)
            for path in ("models/net.onxx", "models/net.pt", "a/b/c", "./a", "/a/b", "a/b:x/../y")
        ),
    ],
)
def test_a_name_is_told_from_a_path(text, parts):
    assert parse_name(text) == parts


def test_what_starts_in_a_local_folder_is_no_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = type(tmp_path)("models/bert")
    assert holds_model(path)
    path.parent.mkdir()
    assert not holds_model(path)


@pytest.mark.parametrize(("size", "is_offered"), [(224, False), ({"shortest_edge": 224}, True)])
def test_no_javascript_is_offered_for_a_processor_that_it_cannot_read(tmp_path, size, is_offered):
    contents = {
        "config.json": {"model_type": "resnet", "architectures": ["ResNetForImageClassification"]},
        "preprocessor_config.json": {"feature_extractor_type": "ConvNextFeatureExtractor", "size": size},
    }
    for name, content in contents.items():
        (tmp_path / name).write_text(json.dumps(content))
    specs = ([lpcore.TensorSpec(name, "float32", None)] for name in ("pixel_values", "logits"))
    package = lpcore.Package(("model.onnx",), {name: tmp_path / name for name in contents}, *specs)
    assert (HuggingFaceLayout().arrange(package).javascript is not None) == is_offered
