"""Recordings and chat templates, against what transformers makes of them."""

import numpy as np
import pytest
import soundfile
import torch
import transformers

import lpcore
from lpcore import InputError, Observation, TensorSpec
from tests.tasks.generating import (
    DECODER,
    ENCODER_DECODER,
    INPUTS,
    LETTERS,
    NEW_TOKENS,
    TEMPLATE,
    record,
    write_model,
)
from tests.tasks.support import floats, labels_of, metric, read, write

WHISPER = [floats("input_features", "n", 80, 3000), NEW_TOKENS]
WAVE, MASK = floats("input_values", "n", "t"), TensorSpec("attention_mask", "int64", ("n", "t"))
LOGITS = [floats("logits", "n", "frames", len(LETTERS))]


@pytest.fixture
def clips(tmp_path):
    for number in range(3):
        record(tmp_path / "clips" / f"{number}.wav", 0.3 + 0.11 * number, pitch=200 + 300 * number)
        write(tmp_path / "clips" / f"{number}.txt", f"Clip {number}")
    return tmp_path / "clips"


@pytest.fixture
def whisper(tmp_path):
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path / "whisper")
    return tmp_path / "whisper" / "model.onnx"


def sounds(folder):
    return [soundfile.read(path, dtype="float32")[0] for path in sorted(folder.glob("*.wav"))]


def save_ctc(folder, norm):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    layers = {"conv_dim": (32, 32), "conv_kernel": (40, 20), "conv_stride": (20, 16)}
    config = transformers.Wav2Vec2Config(vocab_size=len(LETTERS), feat_extract_norm=norm, **sizes, **layers)
    model = transformers.Wav2Vec2ForCTC(config).eval()
    tokenizer = transformers.Wav2Vec2CTCTokenizer(write(folder / "vocab.json", LETTERS))
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=norm == "layer")
    processor = transformers.Wav2Vec2Processor(extractor, tokenizer)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def test_whisper_gets_its_extractors_features(clips, whisper):
    [batch], suggested = read(clips, WHISPER, ENCODER_DECODER, 3, whisper)
    expected = transformers.WhisperFeatureExtractor()(sounds(clips), sampling_rate=16000)["input_features"]
    np.testing.assert_allclose(batch.inputs["input_features"], expected, atol=1e-4)
    np.testing.assert_allclose(batch.extras["seconds"], [0.3, 0.41, 0.52])
    assert batch.inputs["max_new_tokens"].tolist() == [224] * 3
    assert (suggested, labels_of([batch])) == ("wer", ["Clip 0", "Clip 1", "Clip 2"])
    assert read(clips, WHISPER, ENCODER_DECODER, 3, whisper, label_column="none")[1] == "word-agreement"


def test_an_encoder_is_not_scored_on_text(clips, whisper):
    batches, suggested = read(clips, WHISPER[:1], [floats("last_hidden_state", "n", 1500, 384)], 3, whisper)
    assert (suggested, labels_of(batches)) == (None, None)


@pytest.mark.parametrize(
    ("seconds", "message"), [(30.1, r"30 s.*odd.wav \(30.10 s\)"), (0, "empty.*odd.wav")]
)
def test_a_recording_of_unfit_length_is_named(clips, whisper, seconds, message):
    record(clips / "odd.wav", seconds, 8000)
    with pytest.raises(InputError, match=message):
        read(clips, WHISPER, ENCODER_DECODER, 1, whisper, label_column="none")


def test_a_bare_file_borrows_an_extractor_whose_class_only_the_config_tells(clips, tmp_path):
    write(
        tmp_path / "lender" / "config.json", {"model_type": "wav2vec2", "architectures": ["Wav2Vec2ForCTC"]}
    )
    write(tmp_path / "lender" / "preprocessor_config.json", {"sampling_rate": 8000})
    batches, suggested = read(clips, [floats("x", "n", 5000)], LOGITS, 3, preprocess=str(tmp_path / "lender"))
    assert (suggested, batches[0].mask.sum(1).tolist()) == ("wer", [2400, 3280, 4160])


def test_audio_needs_an_extractor(clips):
    with pytest.raises(InputError, match="--preprocess"):
        read(clips, [WAVE], LOGITS)


@pytest.mark.parametrize(
    ("norm", "inputs", "sizes"), [("group", [WAVE], [1, 1, 1]), ("layer", [WAVE, MASK], [3])]
)
def test_ctc_text_in_batches_is_that_of_each_recording_alone(tmp_path, clips, norm, inputs, sizes):
    model, processor = save_ctc(folder := tmp_path / "ctc", norm)
    batches, suggested = read(clips, inputs, LOGITS, 3, folder / "config.json")
    assert (suggested, [batch.size for batch in batches]) == ("wer", sizes)

    def logits(arrays):
        return (
            model(**{name: torch.tensor(np.array(a)) for name, a in arrays.items()}).logits.detach().numpy()
        )

    scorer, answers = metric("wer"), []
    scorer.use_companions(folder)
    for batch in batches:
        outputs = {"logits": logits(batch.inputs)}
        answers += [quote.answer for quote in scorer.quotes(Observation(batch, outputs, outputs))]
    alone = (logits(processor(sound, sampling_rate=16000))[0].argmax(-1) for sound in sounds(clips))
    assert answers == [processor.tokenizer.decode(best) for best in alone]


@pytest.mark.parametrize("norm", ["group", "layer"])
def test_a_ctc_model_is_tuned_through_onnx(tmp_path, norm):
    save_ctc(tmp_path / "ctc", norm)
    for number in range(16):
        record(tmp_path / "clips" / f"{number}.flac", 0.3 + 0.01 * number, 8000, 200 + 90 * number)
    settings = {"via": "onnx", "objective": "size", "max_loss": 0.9, "max_trials": 1, "threads": 1}
    result = lpcore.tune(tmp_path / "ctc", data=tmp_path / "clips", out=tmp_path / "out", **settings)
    assert (result.details["metric"], result.details["baseline"]["metric"]) == ("word-agreement", 1)
    assert "Text that changed" in (result.folder / "report.html").read_text(encoding="utf-8")


FANCY = (
    "{% for m in messages %}\n  {% if m.role == 'system' %}{% continue %}{% endif %}\n"
    "{% generation %}{{ m | tojson }}{% endgeneration %}{% endfor %}{{ sep_token }}{{ tools is none }}"
)


@pytest.mark.parametrize("template", [TEMPLATE, FANCY, [{"name": "default", "template": TEMPLATE}]])
def test_chat_templates_give_the_tokens_of_transformers(tmp_path, template):
    model = write_model(tmp_path / "model", template)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.parent)
    messages = [{"role": "system", "content": "good"}, {"role": "user", "content": "who is <é>"}]

    def expected(messages):
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

    [batch], _ = read(write(tmp_path / "a.jsonl", {"messages": messages}), INPUTS, DECODER, 1, model)
    assert batch.inputs["input_ids"][0].tolist() == expected(messages)
    [batch], _ = read(write(tmp_path / "a.txt", "the film"), INPUTS, DECODER, 1, model, max_length=4)
    parts = batch.extras["chat_before"], batch.inputs["input_ids"][:, 1:-1], batch.extras["chat_after"]
    assert np.hstack(parts)[0].tolist() == expected([{"role": "user", "content": "the film"}])
