import json

import numpy as np
import pytest
from seqeval.metrics import f1_score

from lpcore import InputError, Observation, TensorSpec
from lpcore_tasks.text.offsets import located
from lpcore_tasks.text.tokenizer import Tokenizer
from tests.tasks.support import (
    TEXT_INPUTS,
    VOCABULARY,
    floats,
    labels_of,
    metric,
    opened,
    read,
    score,
    tokens,
    write,
    write_tokenizer,
)

CLASSIFIER = [floats("logits", "n", 2)]
EMBEDDER = [floats("last_hidden_state", "n", "t", 8)]
LANGUAGE_MODEL = [floats("logits", "n", "t", len(VOCABULARY))]
ANSWERER = [floats("start_logits", "n", "t"), floats("end_logits", "n", "t")]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TAGGER = [floats("logits", "n", "t", len(TAGS))]
PAIRS = "a good film,the film is very good,4.5\nbad,good film,0.5\njohn,john,5\n"


def test_a_pair_is_one_sequence_for_a_classifier(tmp_path, tokenizer, caplog):
    path = write(tmp_path / "a.csv", PAIRS)
    [batch], default = read(
        path, TEXT_INPUTS, [floats("logits", "n", 1)], 3, tokenizer=tokenizer, max_length=9
    )
    assert tokens(batch.inputs["input_ids"][0]) == "[CLS] a good film [SEP] the film is [SEP]"
    assert batch.inputs["token_type_ids"][1].tolist() == [0, 0, 0, 1, 1, 1, 0, 0, 0]
    assert batch.mask.sum(1).tolist() == batch.inputs["attention_mask"].sum(1).tolist() == [9, 6, 5]
    assert default == "spearman"
    assert "1 of 3 texts are cut to 9 tokens" in caplog.text


@pytest.mark.parametrize(("size", "sizes"), [(1, [2, 2, 2]), (5, [4, 2])])
def test_a_pair_stays_in_one_batch_for_an_embedding_model(tmp_path, tokenizer, size, sizes):
    batches, default = read(
        write(tmp_path / "a.csv", PAIRS), TEXT_INPUTS, EMBEDDER, size, tokenizer=tokenizer
    )
    assert [batch.size for batch in batches] == sizes
    assert tokens(batches[0].inputs["input_ids"][1]) == "[CLS] the film is very good [SEP]"
    assert (labels_of(batches), default) == ([4.5, 4.5, 0.5, 0.5, 5, 5], "embedding-spearman")


def test_the_model_decides_types_length_and_padding(tmp_path, tokenizer):
    path = write(tmp_path / "a.txt", "good film\n\nbad film\nbad\n")
    fixed = [TensorSpec("input_word_ids", "int32", (1, 6)), TensorSpec("input_mask", "int32", (1, 6))]
    batches, default = read(path, fixed, CLASSIFIER, tokenizer=tokenizer)
    assert batches[2].inputs["input_mask"].tolist() == [[1, 1, 1, 0, 0, 0]]
    assert (batches[2].inputs["input_word_ids"].dtype, default) == (np.int32, None)
    maskless, _ = read(path, TEXT_INPUTS[:1], CLASSIFIER, 3, tokenizer=tokenizer)
    assert [batch.inputs["input_ids"].shape for batch in maskless] == [(2, 4), (1, 3)]


def test_a_model_that_takes_strings_needs_no_tokenizer(tmp_path):
    path = write(tmp_path / "a.csv", "text,label\ngood film,1\nbad,0\n")
    [batch], _ = read(path, [TensorSpec("input", "str", ("n", 1))], CLASSIFIER, 2)
    assert (batch.inputs["input"].tolist(), batch.labels.tolist()) == ([["good film"], ["bad"]], [1, 0])


def test_the_tokenizer_is_found_beside_the_model_or_asked_for(tmp_path, tokenizer):
    path = write(tmp_path / "a.txt", "good film")
    [batch], _ = read(path, TEXT_INPUTS, CLASSIFIER, model=write(tmp_path.parent / tokenizer / "m.onnx", ""))
    assert tokens(batch.inputs["input_ids"][0]) == "[CLS] good film [SEP]"
    for source, message in [
        (None, "Give --tokenizer"),
        (str(tmp_path / "absent"), "does not exist"),
        (str(tmp_path), "no tokenizer.json"),
        (str(write(tmp_path / "other.json", {"a": 1})), "not a valid tokenizer"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, TEXT_INPUTS, CLASSIFIER, tokenizer=source)


def test_running_text_is_cut_into_blocks_with_nothing_lost(tmp_path, tokenizer):
    path = write(tmp_path / "a.txt", "the film is\nvery good\n\nin new york")
    inputs = [
        *TEXT_INPUTS[:2],
        TensorSpec("position_ids", "int64", ("n", "t")),
        floats("past_key_values.0.key", "n", 2, "p", 4),
    ]
    batches, default = read(path, inputs, LANGUAGE_MODEL, tokenizer=tokenizer, max_length=5)
    assert [tokens(batch.inputs["input_ids"][0, 1:-1]) for batch in batches] == [
        "the film is",
        "very good in",
        "new york",
    ]
    assert batches[2].inputs["position_ids"].tolist() == [[0, 1, 2, 3]]
    assert (batches[0].inputs["past_key_values.0.key"].shape, default) == ((1, 2, 0, 4), "perplexity")
    masked = write_tokenizer(tmp_path / "bert", architectures=["BertForMaskedLM"])
    assert read(path, TEXT_INPUTS, LANGUAGE_MODEL, tokenizer=masked)[1] is None


CONLL = (
    "-DOCSTART- O\n\nJohnny I-PER\nSmith I-PER\nlives O\nin O\nNew I-LOC\nYork I-LOC\n\n# O\nParis I-LOC\n"
)


@pytest.mark.parametrize("size", [1, 2])
def test_words_are_scored_on_their_first_token(tmp_path, size):
    tokenizer = write_tokenizer(tmp_path / "model", TAGS)
    batches, default = read(write(tmp_path / "a.txt", CONLL), TEXT_INPUTS, TAGGER, size, tokenizer=tokenizer)
    assert batches[0].labels[0].tolist() == [-100, 2, -100, -100, 2, 0, 0, 4, 4, -100]
    says = np.zeros(len(VOCABULARY), int)
    says[[VOCABULARY.index(word) for word in ("john", "smith", "york", "paris", "##n")]] = 1, 2, 3, 3, 4
    seen = [
        Observation(batch, {"logits": np.eye(5)[says[batch.inputs["input_ids"]]]}, {}) for batch in batches
    ]
    wanted = [["I-PER", "I-PER", "O", "O", "I-LOC", "I-LOC"], ["O", "I-LOC"]]
    found = [["B-PER", "I-PER", "O", "O", "O", "B-LOC"], ["O", "B-LOC"]]
    assert score(default, seen) == pytest.approx(f1_score(wanted, found))


def test_long_sentences_are_split_and_lose_no_word(tmp_path, tokenizer, caplog):
    options = {"tokenizer": tokenizer, "label_names": tuple(TAGS), "max_length": 6}
    batches, _ = read(write(tmp_path / "a.conll", CONLL), TEXT_INPUTS, TAGGER, **options)
    assert [tag for batch in batches for tag in batch.labels[0] if tag >= 0] == [2, 2, 0, 0, 4, 4, 0, 4]
    assert max(batch.mask.shape[1] for batch in batches) == 6
    assert "are split" in caplog.text


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        (CONLL, (), "--label-names"),
        (CONLL + "Acme I-ORG\n", TAGS, "line 12.*'I-ORG'"),
        (CONLL + "New York I-LOC\n", TAGS, "line 12, has 3 columns"),
    ],
)
def test_unfit_tags(tmp_path, tokenizer, text, names, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.conll", text), TEXT_INPUTS, TAGGER, tokenizer=tokenizer, label_names=names)


def test_each_token_is_located_in_the_original_text(tokenizer):
    text = " (Jöhn's)  €, Parisé\n"
    _, spans = located(text, Tokenizer(tokenizer))
    assert [text[start:end] for start, end in spans] == ["(", "Jöhn", "'", "s", ")", "€", ",", "Paris", "é"]


CONTEXT = "the film is good . " * 6 + "John Smith lives in (New York), the good film."


def squad(*answers):
    qas = [{"question": "where is john", "answers": [{"text": text} for text in each]} for each in answers]
    return {"data": [{"paragraphs": [{"context": CONTEXT, "qas": qas}]}]}


def answering(batch, first, last, none=0.0):
    """Outputs that point at two words, and at the first token for no answer."""
    ids = batch.inputs["input_ids"]
    start, end = (5.0 * (ids == VOCABULARY.index(word)) + none * (ids == 2) for word in (first, last))
    return Observation(batch, {"end_logits": end, "start_logits": start}, {})


@pytest.mark.parametrize(("size", "length"), [(1, 20), (7, 20), (2, 384)])
def test_answers_are_scored_once_a_question_over_all_windows(tmp_path, tokenizer, size, length):
    path = write(tmp_path / "a.json", squad(["the New York!"], ["Paris", "in New York"], ["John Smith"]))
    batches, default = read(path, TEXT_INPUTS, ANSWERER, size, tokenizer=tokenizer, max_length=length)
    assert max(batch.mask.shape[1] for batch in batches) <= length
    seen = [answering(batch, "new", "york") for batch in batches]
    assert score(default, seen) == pytest.approx((1 + 0.8 + 0) / 3)
    assert score("squad-em", seen) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("answer", "f1", "exact"),
    [
        ("SMITH lives, in  an New York.", 1, 1),
        ("New York lives in Smith", 1, 0),
        ("in in York's", 2 / 8, 0),
        ("New-York", 0, 0),
        ("theatre in New York", 6 / 9, 0),
    ],
)
def test_answers_are_normalised_as_by_the_official_script(tmp_path, tokenizer, answer, f1, exact):
    [batch], _ = read(write(tmp_path / "a.json", squad([answer])), TEXT_INPUTS, ANSWERER, tokenizer=tokenizer)
    seen = [answering(batch, "smith", "york")]
    assert (score("squad-f1", seen), score("squad-em", seen)) == pytest.approx((f1, exact))


def test_an_answer_comes_from_the_passage_and_not_from_the_question(tmp_path, tokenizer):
    [batch], _ = read(
        write(tmp_path / "a.json", squad(["John Smith"])), TEXT_INPUTS, ANSWERER, tokenizer=tokenizer
    )
    seen = answering(batch, "john", "smith")
    seen.outputs["start_logits"][0, 1] = seen.outputs["end_logits"][0, 2] = 50
    assert score("squad-em", [seen]) == 1
    assert (
        metric("squad-f1").divergence(
            Observation(batch, seen.outputs, answering(batch, "john", "smith").outputs)
        )
        == 0
    )


@pytest.mark.parametrize(("none", "credits"), [(1.0, [1, 0]), (9.0, [0, 1])])
def test_a_question_may_have_no_answer(tmp_path, tokenizer, none, credits):
    lines = [
        {"context": CONTEXT, "question": "where", "answers": {"text": text}} for text in (["New York"], [])
    ]
    path = write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, lines)))
    [batch], _ = read(path, TEXT_INPUTS, ANSWERER, 2, tokenizer=tokenizer)
    assert metric("squad-f1").rows(answering(batch, "new", "york", none)).tolist() == credits


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"data": [{"paragraphs": [', "not valid JSON"),
        ('{"paragraphs": ' + "[" * 100_000, "nested too deeply"),
        ({"data": [{"paragraphs": [{"context": "a", "qas": [{"id": 1}]}]}]}, "'question' is missing"),
        ({"data": [{"paragraphs": []}]}, "no samples"),
    ],
    ids=["cut", "deep", "incomplete", "empty"],
)
def test_unfit_questions(tmp_path, tokenizer, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.json", content), TEXT_INPUTS, ANSWERER, tokenizer=tokenizer)


@pytest.fixture
def left(tmp_path):
    write(tmp_path / "left/tokenizer_config.json", {"padding_side": "left"})
    return write_tokenizer(tmp_path / "left", TAGS)


def test_labels_and_offsets_move_with_padding_on_the_left(tmp_path, left):
    [batch], _ = read(write(tmp_path / "a.txt", CONLL), TEXT_INPUTS, TAGGER, 2, tokenizer=left)
    assert batch.labels[1].tolist() == [-100] * 7 + [0, 4, -100]
    assert tokens(batch.inputs["input_ids"][1, -4:]) == "[CLS] # paris [SEP]"
    path = write(tmp_path / "a.json", squad(["New York"], ["John Smith"]))
    [batch], _ = read(path, TEXT_INPUTS, ANSWERER, 9, tokenizer=left, max_length=30)
    assert (batch.mask[:, 0].all(), batch.mask[:, -1].all()) == (False, True)
    assert metric("squad-em").rows(answering(batch, "new", "york")).tolist() == [1, 0]


def test_no_answer_is_still_read_at_the_first_token(tmp_path, left):
    path = write(tmp_path / "a.json", squad(["New York"], []))
    [batch], _ = read(path, TEXT_INPUTS, ANSWERER, 9, tokenizer=left, max_length=30)
    assert metric("squad-em").rows(answering(batch, "new", "york", 9.0)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", PAIRS), ("a.txt", "good film"), ("a.conll", CONLL), ("a.json", squad(["john"]))],
    ids=["table", "text", "conll", "squad"],
)
def test_a_named_tokenizer_travels_with_the_result(tmp_path, left, name, content):
    path = write(tmp_path / name, content)
    assert set(opened(path, TEXT_INPUTS, TAGGER, tokenizer=left).companions) == {
        "vocab.txt",
        "tokenizer_config.json",
    }
    assert not opened(path, TEXT_INPUTS, TAGGER, model=tmp_path / "left/m.onnx").companions


def test_texts_are_tokenized_as_batches_are_drawn(tmp_path, tokenizer, monkeypatch, caplog):
    sizes, encode = [], Tokenizer.encode
    monkeypatch.setattr(
        Tokenizer, "encode", lambda self, texts: sizes.append(len(texts)) or encode(self, texts)
    )
    path = write(tmp_path / "a.csv", "text,label\n" + "good film,1\nthe film is bad,0\n" * 1000)
    batches = iter(opened(path, TEXT_INPUTS, CLASSIFIER, 8, tokenizer=tokenizer, max_length=5).batches)
    first = next(batches)
    assert sum(sizes) < 300
    assert labels_of([first, *batches]) == [1, 0] * 1000
    assert caplog.text.count("1000 of 2000 texts are cut") == 1
