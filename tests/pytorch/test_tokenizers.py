"""Text is tokenized and padded as transformers does it, with that library and without."""

import json

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoTokenizer

from lpcore import InputError, TensorSpec
from lpcore_tasks.text import library
from lpcore_tasks.text import tokenizer as loading
from lpcore_tasks.text.classes import CLASSES, MODEL_TYPES
from tests.pytorch.text_support import observed, sentences, tokenizer_file, write_tokenizer
from tests.tasks.support import TEXT_INPUTS, floats, read, write

TEXTS = [
    "The film is VERY good, it's 12345!",
    "Zu\u0308rich  é 東京 <mask> in [MASK] new\tyork\n\nparis",
    "john",
    "<s> who lives in paris </s> the a is in film good bad very who where",
    "a <|endoftext|> b [SEP] smith",
]
PAIRS = [(first, second) for first in TEXTS for second in TEXTS]
SCORES = [floats("logits", "n", 2)]
POSITIONS = TensorSpec("position_ids", "int64", ("n", "t"))
FAMILIES = {"_word_pieces": "pieces", "_xlm_roberta": "unigrams", "_t5": "unigrams", "_llama": "spaces"}
OVERRIDES = {
    "do_lower_case": False,
    "strip_accents": True,
    "tokenize_chinese_chars": False,
    "add_prefix_space": True,
    "add_bos_token": True,
    "legacy": True,
    "padding_side": "left",
    "truncation_side": "left",
    "pad_token": {"content": "</s>", "__type": "AddedToken"},
    "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
}


@pytest.fixture
def light(monkeypatch):
    """As if transformers were not installed."""
    monkeypatch.setattr(loading, "find_spec", lambda _: None)


@pytest.fixture(params=["light", "transformers"])
def either(request):
    if request.param == "light":
        request.getfixturevalue("light")


def family(name):
    return FAMILIES.get(CLASSES[name].parts.__name__, "bytes")


def table(folder, rows):
    return write(
        folder / "a.jsonl",
        "\n".join(json.dumps(dict(zip(("text1", "text2"), row, strict=False))) for row in rows),
    )


def assert_agrees(folder):
    theirs = AutoTokenizer.from_pretrained(folder)
    for rows, length in (
        ([[text] for text in TEXTS], 60),
        ([[text] for text in TEXTS], 9),
        (PAIRS, 21),
        (PAIRS, 22),
    ):
        options = {"tokenizer": str(folder), "max_length": length}
        size = 1 if theirs.pad_token is None else len(rows)
        batches, _ = read(table(folder, rows), TEXT_INPUTS, SCORES, size, **options)
        for number, batch in enumerate(batches):
            columns = map(list, zip(*rows[number * size :][:size], strict=True))
            wanted = theirs(
                *columns, padding=size > 1, truncation=True, max_length=length, return_tensors="np"
            )
            for name, array in batch.inputs.items():
                np.testing.assert_array_equal(array, wanted.get(name, 0 * array), name)
        assert len(batches) == len(rows) // size


@pytest.mark.parametrize(
    "settings", [{}, OVERRIDES, {"add_prefix_space": False}], ids=["plain", "set", "bare"]
)
@pytest.mark.parametrize("name", CLASSES)
def test_each_class_that_we_load_ourselves_agrees(tmp_path, light, name, settings):
    assert_agrees(write_tokenizer(tmp_path, family(name), name, **settings, extra_ids=0))


@pytest.mark.parametrize("named", [None, "GPT2TokenizerFast", "PreTrainedTokenizerFast"])
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_the_type_of_model_chooses_the_class_as_in_transformers(tmp_path, light, model_type, named):
    usual = MODEL_TYPES[model_type]
    kind = "bytes" if named or not usual else family(usual)
    write_tokenizer(tmp_path, kind, named, {"model_type": model_type}, model_max_length=99, extra_ids=0)
    if not (named or usual):
        with pytest.raises(InputError, match=f"a {model_type} model.*pip install transformers"):
            loading.Tokenizer(str(tmp_path))
        return
    ours, theirs = loading.Tokenizer(str(tmp_path)), AutoTokenizer.from_pretrained(tmp_path)
    assert [ours.frame(ids).ids for ids in ours.encode(TEXTS)] == theirs(TEXTS)["input_ids"]


@pytest.mark.parametrize("name", ["BertTokenizer", "RobertaTokenizer", "LlamaTokenizer"])
def test_files_as_transformers_saves_them(tmp_path, either, name):
    source = write_tokenizer(tmp_path / "source", family(name), name)
    made = AutoTokenizer.from_pretrained(source, padding_side="left", add_bos_token=True, add_eos_token=True)
    made.add_tokens(["york\n\nparis", "VERY"])
    made.save_pretrained(tmp_path / "saved")
    assert_agrees(tmp_path / "saved")


def test_an_old_vocabulary_with_its_added_and_special_tokens(tmp_path, either):
    vocabulary = tokenizer_file("pieces").get_vocab()
    write(tmp_path / "vocab.txt", "\n".join(sorted(vocabulary, key=vocabulary.get)) + "\n")
    write(tmp_path / "added_tokens.json", {"rich": len(vocabulary)})
    write(tmp_path / "special_tokens_map.json", {"cls_token": "<s>", "pad_token": {"content": "<pad>"}})
    write(tmp_path / "tokenizer_config.json", {"do_lower_case": False})
    write(tmp_path / "config.json", {"model_type": "bert"})
    assert_agrees(tmp_path)


def merges_only(folder):
    tokenizer_file("bytes").model.save(str(folder))
    write(folder / "config.json", {"model_type": "gpt2"})


OTHERS = {
    "GPT2Tokenizer without a tokenizer.json": merges_only,
    "DebertaV2Tokenizer": lambda folder: write_tokenizer(
        folder, "unigrams", "DebertaV2Tokenizer", pad_token="<pad>"
    ),
    "ByT5Tokenizer": lambda folder: write(
        folder / "tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer"}
    ),
    "split_special_tokens": lambda f: write_tokenizer(f, "bytes", "GPT2Tokenizer", split_special_tokens=True),
    "for a gpt_bigcode model": lambda f: write_tokenizer(
        f, "bytes", "GPT2Tokenizer", {"model_type": "gpt_bigcode"}
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_the_rest_is_left_to_transformers_and_refused_without_it(tmp_path, request, name):
    OTHERS[name](tmp_path)
    ours, theirs = loading.Tokenizer(str(tmp_path)), AutoTokenizer.from_pretrained(tmp_path)
    assert ours.frame(*ours.encode(TEXTS[:2])).ids == theirs(*TEXTS[:2])["input_ids"]
    request.getfixturevalue("light")
    with pytest.raises(InputError, match=f"{name}.*pip install transformers"):
        loading.Tokenizer(str(tmp_path))


def test_a_lone_tokenizer_json_stays_as_it_is(tmp_path, either):
    (made := tokenizer_file("pieces")).save(str(tmp_path / "tokenizer.json"))
    write(tmp_path / "config.json", {"model_type": "gpt2"})
    ours, theirs = loading.Tokenizer(str(tmp_path)), made.encode(*TEXTS[:2])
    assert ours.frame(*ours.encode(TEXTS[:2]))[:2] == (theirs.ids, theirs.type_ids)


def test_a_class_without_its_vocabulary_is_refused(tmp_path):
    write(tmp_path / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
    with pytest.raises(InputError, match="no vocabulary"):
        loading.Tokenizer(str(tmp_path))


def test_a_sentencepiece_file_asks_for_its_library(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda _: None)
    write(tmp_path / "spiece.model", "")
    write(tmp_path / "config.json", {"model_type": "t5"})
    with pytest.raises(InputError, match="pip install sentencepiece"):
        loading.Tokenizer(str(tmp_path))


def test_a_tokenizers_own_code_is_not_run(tmp_path):
    write_tokenizer(tmp_path, "bytes", "Own", auto_map={"AutoTokenizer": ["own.Own", None]})
    write(tmp_path / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="custom code"):
        loading.Tokenizer(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def gpt2(folder, pad, **settings):
    write_tokenizer(folder, "bytes", "GPT2Tokenizer", **settings)
    size = {"vocab_size": tokenizer_file("bytes").get_vocab_size(), "n_embd": 16, "n_layer": 1, "n_head": 2}
    model = transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**size, pad_token_id=pad))
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("side", ["right", "left"])
def test_a_decoders_classifier_answers_alike_at_any_batch_size(tmp_path, either, size, side):
    model, texts = gpt2(tmp_path, 5, padding_side=side).eval(), sentences(10)
    path, inputs = write(tmp_path / "a.txt", "\n".join(texts)), [*TEXT_INPUTS[:2], POSITIONS]
    batches, _ = read(path, inputs[: 3 if side == "left" else 2], SCORES, size, tmp_path / "model.onnx")
    assert {batch.size for batch in batches} == {size}
    assert all(batch.mask[:, -1 if side == "left" else 0].all() for batch in batches)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    with torch.no_grad():
        wanted = np.concatenate([model(**theirs(text, return_tensors="pt")).logits for text in texts])
    found = np.concatenate([seen.outputs["logits"] for seen in observed(model, batches)])
    np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_a_decoders_classifier_without_a_padding_id_gets_no_padding(tmp_path, either):
    gpt2(tmp_path, None, pad_token="<pad>")
    path, model = write(tmp_path / "a.txt", "good film\nbad film\nbad\n"), tmp_path / "model.onnx"
    batches, _ = read(path, TEXT_INPUTS[:2], SCORES, 3, model)
    assert [(batch.size, batch.mask.all()) for batch in batches] == [(2, True), (1, True)]
    with pytest.raises(InputError, match="pad_token_id"):
        read(path, [TensorSpec("input_ids", "int64", ("n", 8))], SCORES, 3, model)


@pytest.mark.parametrize(
    ("kind", "longest"), [("bert", 20), ("roberta", 18), ("xlm-roberta", 18), ("mpnet", 18), ("bart", 20)]
)
def test_the_longest_text_is_what_the_models_positions_allow(tmp_path, kind, longest):
    write_tokenizer(tmp_path, family(MODEL_TYPES[kind]), MODEL_TYPES[kind])
    size = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 1}
    size |= {"decoder_layers": 1, "decoder_attention_heads": 2} if kind == "bart" else {}
    config = transformers.AutoConfig.for_model(kind, vocab_size=500, max_position_embeddings=20, **size)
    (model := transformers.AutoModel.from_config(config)).save_pretrained(tmp_path)
    path = write(tmp_path / "a.txt", "good film " * 30 + "\nbad")

    def states(inputs, **options):
        batches, _ = read(path, inputs, SCORES, 2, tmp_path / "model.onnx", **options)
        return batches[0].unpadded(observed(model, batches)[0].outputs["last_hidden_state"])

    short = len(AutoTokenizer.from_pretrained(tmp_path)("bad")["input_ids"])
    assert len(states(TEXT_INPUTS[:2])) == longest + short
    with pytest.raises((IndexError, RuntimeError)):
        states(TEXT_INPUTS[:2], max_length=longest + 1)
    if kind != "bart":
        np.testing.assert_allclose(states([*TEXT_INPUTS[:2], POSITIONS]), states(TEXT_INPUTS[:2]), atol=1e-6)
