"""Hugging Face folders run as their authors run them, and with no weight that they lack."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

import lpcore
from lpcore import InputError
from lpcore_torch.sources import hub
from tests.pytorch.support import error, python, tune

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
IDS = torch.tensor([[0, 5, 6, 7, 2]])


def saved_as(folder, model, architecture):
    model.eval().save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": [architecture]}))
    return model


def encoder(**options):
    return transformers.MPNetModel(transformers.MPNetConfig(vocab_size=20, **SIZES), **options)


@pytest.mark.parametrize("has_pooler", [True, False])
def test_an_encoder_under_the_name_of_its_pretraining_gets_no_head(tmp_path, has_pooler):
    model = saved_as(tmp_path, encoder(add_pooling_layer=has_pooler), "MPNetForMaskedLM")
    found, expected = hub.load(tmp_path).module(IDS), model(IDS)
    assert list(found) == list(expected)
    assert all(error(found[name], expected[name]) < 1e-5 for name in expected)


def test_a_masked_language_model_keeps_its_head_unless_it_is_pooled(tmp_path):
    transformers.MPNetForMaskedLM(encoder().config).save_pretrained(tmp_path)
    assert list(hub.load(tmp_path).module(IDS)) == ["logits"]
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "sentence_transformers.models.Pooling"}]))
    assert list(hub.load(tmp_path).module(IDS)) == ["last_hidden_state"]


def test_missing_weights_are_refused_by_name(tmp_path):
    model = saved_as(tmp_path, encoder(), "MPNetForSequenceClassification")
    with pytest.raises(InputError, match=r"lacks 4 of the weights .*classifier\.dense\.bias"):
        hub.load(tmp_path)
    weights = {name: tensor for name, tensor in model.state_dict().items() if "attn.q." not in name}
    model.save_pretrained(tmp_path, state_dict=weights)
    with pytest.raises(InputError, match=r"attn\.q\.weight"):
        hub.load(tmp_path)


def test_a_class_of_the_repository_s_own_is_not_replaced_by_a_similar_one(tmp_path):
    model = encoder()
    model.config.auto_map = {"AutoModel": "modeling.Own"}
    saved_as(tmp_path, model, "Own")
    with pytest.raises(InputError, match="Own is code of the repository's own"):
        hub.load(tmp_path)


def test_the_processor_s_size_goes_before_the_config_s(tmp_path):
    model = transformers.Dinov2Model(transformers.Dinov2Config(image_size=70, **SIZES)).eval()
    weights = {name: tensor for name, tensor in model.state_dict().items() if "mask_token" not in name}
    model.save_pretrained(tmp_path, state_dict=weights)
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 28, "width": 28}}
    processor = {"image_processor_type": "BitImageProcessor"} | sizes
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))

    path = lpcore.convert(tmp_path, out=tmp_path / "out/model.onnx").path
    pixels = torch.randn(3, 3, 28, 28)
    found, _ = onnxruntime.InferenceSession(path).run(None, {"pixel_values": pixels.numpy()})
    assert error(found, model(pixels).last_hidden_state) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("via", ["onnx", None])
def test_a_bart_classifier(tmp_path, via):
    sizes = {f"{side}coder_{size}": 2 for side in ("en", "de") for size in ("layers", "attention_heads")}
    config = transformers.BartConfig(
        vocab_size=20, d_model=64, encoder_ffn_dim=64, decoder_ffn_dim=64, init_std=0.2, **sizes
    )
    model = transformers.BartForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path / "bart")
    rng = np.random.default_rng(0)

    def batch(*lengths):
        ids = np.array([[0, *rng.integers(4, 20, n), 2, *[1] * (max(lengths) - n)] for n in lengths])
        return {"input_ids": ids, "attention_mask": (ids != 1).astype(np.int64)}

    data = [batch(2 + number % 5) for number in range(24)]
    result = tune(
        tmp_path / "bart", data, tmp_path / "out", via=via, sites=[{"pattern": "*", "option": "float16"}]
    )
    fresh = batch(9, 3, 5)
    expected = model(**{name: torch.tensor(array) for name, array in fresh.items()}).logits
    assert error(result.model.run(fresh)["logits"], expected) < 0.01
    assert python("-c", result.outcome.loading, cwd=result.folder).returncode == 0


@pytest.mark.parametrize(("classes", "output"), [(3, "logits"), (0, "last_hidden_state")])
def test_a_timm_model_keeps_its_classifier(tmp_path, classes, output):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet", num_classes=classes)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    assert next(iter(hub.load(tmp_path).module(torch.zeros(1, 3, 32, 32)))) == output
