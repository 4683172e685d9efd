"""Whole runs on models that generate."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime_genai as genai
import pytest
import torch
import transformers

import lpcore
from lpcore import InputError
from tests.generation import models
from tests.generation.test_decoding import operators


def choices(result):
    return json.loads((result.folder / "recipe.json").read_text())["stages"][0]["choices"]


def tune_export(exported, kind, out, **more):
    return models.tune(kind, exported(kind), out, exported(kind) / "onnx", **more)


@pytest.fixture(scope="session")
def tuned_llama(tmp_path_factory):
    folder = models.save("llama", tmp_path_factory.mktemp("tuned"))
    return folder, models.tune("llama", folder, folder / "out")


def test_a_decoder_goes_from_its_weights_to_a_folder_that_generates(tuned_llama, tmp_path):
    folder, result = tuned_llama
    outcome, out = result.outcome, folder / "out"
    assert (outcome.status, outcome.backend, outcome.metric) == ("met", "generation", "perplexity")
    assert outcome.best.size_bytes < outcome.baseline.size_bytes / 2
    assert {"kl", "same_top_token", "first_token_ms", "tokens_per_second"} <= outcome.best.further.keys()
    assert {"config.json", "tokenizer.json", "genai_config.json"} <= {path.name for path in out.iterdir()}
    subprocess.run([sys.executable, "-c", outcome.loading], cwd=out, check=True)

    inputs = models.examples("llama")
    settings = genai.GeneratorParams(model := genai.Model(str(out)))
    settings.set_search_options(max_length=15, do_sample=False)
    (generator := genai.Generator(model, settings)).append_tokens(inputs["input_ids"][0])
    while not generator.is_done():
        generator.generate_next_token()
    first = {name: array[:1] for name, array in inputs.items()}
    assert [generator.get_sequence(0)[9:].tolist()] == models.answers(lpcore.load(out), first)

    again = lpcore.apply(out / "recipe.json", folder / "model", out=tmp_path / "again")
    assert (again.status, again.outcome.best.metric) == ("met", outcome.best.metric)
    assert (tmp_path / "again" / "model.onnx_data").read_bytes() == (out / "model.onnx_data").read_bytes()


def test_the_baseline_is_the_perplexity_in_transformers(exported, tmp_path):
    folder = exported("gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model")
    words = models.data("gpt2", folder).read_text().split()
    (tmp_path / "scored.txt").write_text(scored := " ".join(words[:320]))
    (tmp_path / "calib.txt").write_text(" ".join(words[320:]))
    result = tune_export(
        exported, "gpt2", tmp_path / "out", data=tmp_path / "scored.txt", calib=tmp_path / "calib.txt"
    )
    windows = torch.tensor(tokenizer.encode(scored)).reshape(-1, 32)
    expected = models.original(folder)(windows, labels=windows).loss.exp().item()
    assert result.outcome.baseline.metric == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("kind", "metric"), [("t5", "chrf-agreement"), ("whisper", "word-agreement")])
def test_several_graphs_are_one_model(exported, tmp_path, kind, metric):
    result = tune_export(exported, kind, tmp_path)
    assert (result.status, result.outcome.metric) == ("met", metric)
    assert set(result.outcome.files) == {
        "encoder_model.onnx",
        "decoder_model_merged.onnx",
        "decoder_model_merged.onnx_data",
    }
    quantized = [site for site, option in choices(result).items() if option != "float"]
    assert all(any(side in site for site in quantized) for side in ("encoder.", "decoder."))
    assert operators(tmp_path)["If"] == 1
    assert ("real_time_factor" in result.outcome.best.further) == (kind == "whisper")
    assert result.model.run(models.examples(kind))["tokens"].shape == (3, 6)


def test_the_most_accurate_model_under_a_size_uses_its_room(exported, tmp_path):
    result = tune_export(exported, "llama", tmp_path, objective="accuracy", max_size=85_000, max_loss=None)
    assert result.status == "met"
    assert 80_000 < result.outcome.best.size_bytes <= 85_000


def test_an_override_keeps_a_layer_in_float(exported, tmp_path):
    result = tune_export(exported, "llama", tmp_path, sites=[{"pattern": "*down_proj", "option": "float"}])
    assert {option for site, option in choices(result).items() if site.endswith("down_proj")} == {"float"}


def test_openvino_joins_the_race(exported, tmp_path):
    result = tune_export(exported, "llama", tmp_path, backend="auto")
    routes = {route.backend: route.status for route in result.outcome.routes}
    assert routes.keys() == {"generation", "generation-openvino"}
    assert result.status == "met"


def test_openvino_keeps_the_limit(exported, tmp_path):
    result = tune_export(exported, "t5", tmp_path, backend="generation-openvino")
    assert result.status == "met"
    assert not operators(tmp_path)["GroupQueryAttention"]


def test_a_result_is_not_quantized_twice(exported, tmp_path):
    assert tune_export(exported, "gpt2", tmp_path / "once", max_loss="50%").status == "met"
    with pytest.raises(InputError, match="no float weights"):
        models.tune("gpt2", exported("gpt2"), tmp_path / "twice", tmp_path / "once")


def test_a_backend_for_single_graphs_says_what_it_needs(exported, tmp_path):
    with pytest.raises(InputError, match=r"onnxruntime backend cannot take .* as a whole"):
        tune_export(exported, "t5", tmp_path, backend="onnxruntime")


def test_probes_see_what_rows_do_to_one_anothers_ranges(exported, tmp_path):
    result = tune_export(
        exported, "t5", tmp_path, sites=[{"pattern": "*SelfAttention*", "option": "dynamic"}]
    )
    original, inputs = models.load(exported("t5") / "onnx"), models.examples("t5")
    rows = [{name: array[row : row + 1] for name, array in inputs.items()} for row in range(3)]
    alone = np.mean([result.model.follow(row, original.trail(row))["kl"] for row in rows])
    assert result.model.follow(inputs, original.trail(inputs))["kl"] != pytest.approx(alone, rel=0.01)


def test_graphs_without_data_are_refused(exported, tmp_path):
    with pytest.raises(InputError, match="--data"):
        lpcore.tune(exported("gpt2") / "onnx", out=tmp_path)


def test_an_empty_graph_is_named(exported, tmp_path):
    shutil.copytree(exported("gpt2") / "onnx", tmp_path / "m")
    (tmp_path / "m" / "model.onnx").write_bytes(b"")
    with pytest.raises(InputError, match=r"model\.onnx"):
        models.tune("gpt2", exported("gpt2"), tmp_path / "out", tmp_path / "m")


def test_a_repository_is_taken_before_its_weights_are_fetched(exported, tmp_path):
    shutil.copy(exported("gpt2") / "model" / "config.json", tmp_path)
    assert "generation-export" in {each.name for each in lpcore.Registry().accepting("adaptor", tmp_path)}


def test_an_export_that_lacks_weights_is_refused(tmp_path):
    folder = models.save("llama", tmp_path)
    config = json.loads((file := folder / "model" / "config.json").read_text())
    file.write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(InputError, match="lacks 9 weights"):
        models.tune("llama", folder, tmp_path / "out")


def test_a_folder_of_genais_builder_is_a_source(exported, tmp_path):
    folder = exported("llama")
    places = ["-i", folder / "model", "-o", tmp_path / "built", "-c", tmp_path / "cache"]
    subprocess.run(
        [sys.executable, "-m", "onnxruntime_genai.models.builder", *places, "-p", "fp32", "-e", "cpu"],
        check=True,
    )
    shutil.copy(folder / "model" / "config.json", tmp_path / "built")
    inputs = models.examples("llama")
    assert models.answers(models.load(tmp_path / "built"), inputs) == models.generated(
        models.original(folder), inputs
    )
    result = models.tune("llama", folder, tmp_path / "out", tmp_path / "built")
    assert result.status == "met"
    assert np.isfinite(result.outcome.best.further["kl"])
    assert genai.Model(str(tmp_path / "out"))
