"""Metrics of generated and transcribed text, against jiwer and sacrebleu."""

import jiwer
import numpy as np
import pytest
import sacrebleu

from lpcore import InputError
from tests.tasks.generating import LETTERS, write_model
from tests.tasks.support import VOCABULARY, WORDS, metric, observe, score, write

RNG = np.random.default_rng(0)
REFERENCES = [" ".join(RNG.choice(WORDS, RNG.integers(3, 9))) for _ in range(40)]
ANSWERS = [text.replace("good", "very bad").replace("the ", "") for text in REFERENCES]


def generated(texts):
    rows = [[2, *map(VOCABULARY.index, text.split()), 3] for text in texts]
    return {"tokens": np.array([row + [-100] * (20 - len(row)) for row in rows])}


def frames(*spellings):
    ids = [[LETTERS.get(letter, 0) for letter in spelling] for spelling in spellings]
    return {"logits": 4 * np.eye(len(LETTERS), dtype=np.float32)[ids]}


def made(name, folder):
    scorer = metric(name)
    scorer.use_companions(folder)
    return scorer


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path).parent


@pytest.mark.parametrize("size", [1, 7])
def test_values_are_those_of_the_libraries(folder, size):
    wer, cer = jiwer.wer(REFERENCES, ANSWERS), jiwer.cer(REFERENCES, ANSWERS)
    chrf = sacrebleu.corpus_chrf(ANSWERS, [REFERENCES]).score / 100
    seen = observe(generated(ANSWERS), np.array(REFERENCES), size, reference=generated(REFERENCES))
    values = {"wer": wer, "cer": cer, "chrf": chrf, "word-agreement": 1 - wer, "chrf-agreement": chrf}
    for name, value in values.items():
        scorer = made(name, folder)
        scorer.prepare(seen)
        rows = np.concatenate([scorer.rows(each) for each in seen])
        assert scorer.value(rows) == pytest.approx(value)
        if other := {"wer": "cer", "cer": "wer"}.get(name):
            assert scorer.figures(rows) == {other: pytest.approx(values[other])}


def test_case_and_punctuation_are_no_errors():
    answers = np.array(["IT'S A WELL KNOWN CAFÉ", "", "its"])
    references = np.array(["It\u2019s a well-known “cafe\u0301”.", "...", "it's"])
    assert score("wer", observe(answers, references)) == pytest.approx(1 / 6)


def test_quotes_hold_both_answers(folder):
    [seen] = observe(
        generated(["a film", "bad"]), np.array(["x", "y"]), reference=generated(["a film", "good"])
    )
    same, other = made("chrf", folder).quotes(seen)
    assert (same.change, other.change) == (0, 1)
    assert (other.answer, other.original, other.expected, other.given) == ("bad", "good", "y", None)


@pytest.mark.parametrize("config", [{}, {"conv_kernel": [10], "conv_stride": [10]}])
def test_ctc_merges_repeats_and_ignores_padding(tmp_path, config):
    write(tmp_path / "vocab.json", LETTERS)
    write(tmp_path / "config.json", config)
    mask = np.arange(100) < np.array([[100], [50]])
    outputs, reference = frames("BBAL_L||OO", "_LOB_AAAAA"), frames("BBAL_L||OO", "_LOB_BOBOB")
    [seen] = observe(outputs, np.array(["Ball, o!", "lob"]), mask=mask, reference=reference)
    scorer = made("wer", tmp_path)
    assert [quote.answer for quote in scorer.quotes(seen)] == ["BALL O", "LOB"]
    assert (scorer.value(scorer.rows(seen)), scorer.divergence(seen)) == (0, pytest.approx(0, abs=1e-9))
    assert scorer.divergence(*observe(outputs, reference=reference)) > 0.1


@pytest.mark.parametrize(
    ("name", "answers", "message"),
    [("wer", ANSWERS[::-1], "no better than those of other"), ("word-agreement", [""] * 40, "no words")],
)
def test_an_original_that_could_show_no_loss_is_refused(folder, name, answers, message):
    with pytest.raises(InputError, match=message):
        made(name, folder).prepare(
            observe(generated(answers), np.array(REFERENCES), reference=generated(answers))
        )


@pytest.mark.parametrize(
    ("name", "outputs", "labels", "message"),
    [
        ("wer", generated(["a"]), [1], "one reference text"),
        ("wer", {"logits": np.zeros((1, 3))}, ["a"], "CTC scores"),
        ("chrf", {"tokens": np.zeros((1, 0), int)}, ["a"], "running text asks for none"),
        ("perplexity", {"surprise": np.zeros((1, 0))}, ["a"], "needs running text"),
    ],
)
def test_unfit_outputs_are_refused(folder, name, outputs, labels, message):
    scorer = metric(name) if name == "perplexity" else made(name, folder)
    with pytest.raises(InputError, match=message):
        scorer.rows(*observe(outputs, np.array(labels)))


def test_tokens_need_a_tokenizer(tmp_path):
    with pytest.raises(InputError, match="needs the model's tokenizer"):
        made("wer", tmp_path / "absent").rows(*observe(generated(["a"]), np.array(["a"])))


def test_perplexity_of_surprise():
    outputs = {"tokens": np.zeros((2, 0), int), "surprise": np.log([[1, 2, 8], [1, 4, 1]], dtype=np.float32)}
    seen = observe(outputs, size=1, mask=np.array([[1, 1, 1], [1, 1, 0]], bool), reference=outputs)
    assert score("perplexity", seen) == pytest.approx(4)
    assert metric("perplexity").divergence(seen[0]) == 0
