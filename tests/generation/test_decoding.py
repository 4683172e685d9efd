"""An export decodes as transformers does, also once it is fused."""

import collections
import json
import shutil

import numpy as np
import onnx_ir as ir
import pytest
import torch

from lpcore import InputError
from lpcore_generation import divergence
from lpcore_generation.engines import OnnxRuntime, OpenVino
from lpcore_generation.graphs import reading, rewriting, writing
from lpcore_generation.rules import Rules, read_settings
from tests.generation import models

RULES = [
    {"repetition_penalty": 1.7},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2, "forced_eos_token_id": models.END},
    {"suppress_tokens": list(range(10, 60)), "begin_suppress_tokens": list(range(60, 90))},
    {"eos_token_id": list(range(2, 70))},
    {"eos_token_id": list(range(2, 70)), "min_new_tokens": 3},
    {"bad_words_ids": [[token] for token in range(20, 80)]},
]


def operators(folder):
    graphs = (ir.load(path).graph for path in folder.glob("*.onnx"))
    return collections.Counter(node.op_type for graph in graphs for node in graph.all_nodes())


def with_rules(folder, place, rules):
    """A copy of the export whose settings are in `generation_config.json` alone, as Optimum's are."""
    shutil.copytree(folder / "onnx", place)
    for path in place.glob("*.onnx"):
        (model := ir.load(path)).metadata_props.clear()
        ir.save(model, path)
    file = place / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | rules))
    return place


@pytest.mark.parametrize("engine", [OnnxRuntime, OpenVino])
@pytest.mark.parametrize("kind", models.KINDS)
def test_a_padded_batch_gives_each_samples_own_tokens(exported, kind, engine):
    inputs, folder = models.examples(kind), exported(kind)
    expected = models.generated(models.original(folder), inputs)
    assert models.answers(models.load(folder / "onnx", engine), inputs) == expected
    assert len({token for answer in expected for token in answer}) > 1


@pytest.mark.parametrize(
    ("kind", "fused"),
    [
        ("llama", {"GroupQueryAttention": 2, "SkipSimplifiedLayerNormalization": 4, "Softmax": 0}),
        ("gpt2", {"GroupQueryAttention": 1, "Softmax": 0}),
        ("t5", {"GroupQueryAttention": 1}),
        ("whisper", {"GroupQueryAttention": 1}),
    ],
)
def test_fusing_changes_no_token(exported, tmp_path, kind, fused):
    inputs, model = models.examples(kind), models.load(exported(kind) / "onnx")
    writing.write(rewriting.fused(reading.read(model), model, model.answers(inputs)[0]), {}, tmp_path)
    assert {name: operators(tmp_path)[name] for name in fused} == fused
    assert models.answers(models.load(tmp_path), inputs) == models.answers(model, inputs)


def test_a_sliding_window_outlasts_fusing(exported, tmp_path):
    inputs, model = models.examples("mistral", 30), models.load(exported("mistral") / "onnx")
    writing.write(rewriting.fused(reading.read(model), model, model.answers(inputs)[0]), {}, tmp_path)
    assert operators(tmp_path)["GroupQueryAttention"]
    assert models.answers(models.load(tmp_path), inputs) == models.generated(
        models.original(exported("mistral")), inputs
    )


@pytest.mark.parametrize("kind", models.KINDS)
def test_shared_weights_are_stored_once(exported, kind):
    folder = exported(kind)
    (data,) = (folder / "onnx").glob("*_data")
    assert data.stat().st_size < 1.02 * sum(weight.nbytes for weight in models.original(folder).parameters())


@pytest.mark.parametrize("rules", RULES, ids=lambda rules: "+".join(rules))
@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_the_authors_rules_for_each_token_hold(exported, tmp_path, kind, rules):
    inputs, folder = models.examples(kind, 24), exported(kind)
    expected = models.generated(models.original(folder), inputs, **rules)
    assert models.answers(models.load(with_rules(folder, tmp_path / "m", rules)), inputs) == expected
    assert expected != models.generated(models.original(folder), inputs)


def test_what_cannot_be_reproduced_is_refused_by_name(exported, tmp_path):
    folder = exported("t5")
    with pytest.raises(InputError, match="sets penalty_alpha"):
        models.load(with_rules(folder, tmp_path / "a", {"penalty_alpha": 0.6}))
    with pytest.raises(InputError, match=r"4 beams.*--greedy"):
        models.load(with_rules(folder, tmp_path / "b", {"num_beams": 4}))
    models.load(tmp_path / "b", greedy=True).save(tmp_path / "saved")
    assert models.load(tmp_path / "saved").encoder


def test_damaged_settings_are_named(exported, tmp_path):
    (with_rules(exported("gpt2"), tmp_path / "m", {}) / "generation_config.json").write_text(
        '{"eos_token_id": '
    )
    with pytest.raises(InputError, match=r"generation_config\.json is not a JSON object"):
        models.load(tmp_path / "m")


def test_an_old_whisper_opens_with_the_tokens_in_its_config(tmp_path):
    config = {"forced_decoder_ids": [[1, 4], [2, 5]], "_name_or_path": "/home/private"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"decoder_start_token_id": 1}))
    assert "private" not in json.dumps(read_settings(tmp_path))
    assert Rules(read_settings(tmp_path)).opening == [1, 4, 5]
    (tmp_path / "generation_config.json").write_text(
        '{"forced_decoder_ids": null, "decoder_start_token_id": 1}'
    )
    assert Rules(read_settings(tmp_path)).opening == [1, 4, 5]


@pytest.mark.parametrize("kind", models.KINDS)
def test_a_padded_batch_follows_its_own_trail(exported, kind):
    model, inputs = models.load(exported(kind) / "onnx"), models.examples(kind)
    assert model.follow(inputs, model.trail(inputs)) == pytest.approx(
        {"kl": 0, "same_top_token": 1}, abs=1e-6
    )


def test_missing_weights_are_named(exported, tmp_path):
    shutil.copytree(exported("gpt2") / "onnx", tmp_path / "m", ignore=shutil.ignore_patterns("*_data"))
    with pytest.raises(InputError, match=r"model\.onnx_data, which does not exist"):
        models.load(tmp_path / "m")


@pytest.mark.parametrize("kind", models.DECODERS)
def test_surprise_is_the_loss_of_each_real_token(exported, kind):
    inputs, folder = models.examples(kind, 0), exported(kind)
    tokens, mask = (torch.tensor(inputs[name]) for name in ("input_ids", "attention_mask"))
    logits = models.original(folder)(tokens, attention_mask=mask).logits.detach()
    losses = torch.nn.functional.cross_entropy(logits[:, :-1].mT, tokens[:, 1:], reduction="none")
    found = models.load(folder / "onnx").run(inputs)["surprise"]
    np.testing.assert_allclose(found[:, 1:], losses * mask[:, 1:], atol=1e-4)


def test_decoding_stops_at_the_last_position(exported):
    model = models.load(exported("whisper") / "onnx")
    assert max(len(text.tokens) for text in model.answers(models.examples("whisper", 500))) == 32


@pytest.mark.parametrize("spread", [1, 4])
def test_the_sampled_divergence_is_that_of_the_whole_vocabulary(spread):
    rng = np.random.default_rng(0)
    before = spread * rng.standard_normal((200, 5000), np.float32)
    after = before + 0.3 * rng.standard_normal(before.shape, np.float32)
    logs = [torch.tensor(side).log_softmax(1) for side in (after, before)]
    whole = torch.nn.functional.kl_div(*logs, log_target=True, reduction="batchmean").item()
    found = divergence.compare(after, divergence.sketch(before, 0))
    assert found["kl"] == pytest.approx(whole, rel=0.06)
    assert found["same_top_token"] == np.mean(before.argmax(1) == after.argmax(1))
