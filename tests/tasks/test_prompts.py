"""Running text and prompts for models that generate."""

import json
import logging

import numpy as np
import pytest

from lpcore import InputError, ReadRequest
from lpcore_tasks.generation import running
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.reader import TableReader
from tests.tasks.generating import DECODER, ENCODER_DECODER, INPUTS, write_model
from tests.tasks.support import WORDS, labels_of, read, tokens, write

USER, ASSISTANT = {"role": "user", "content": "who is john"}, {"role": "assistant", "content": "a film"}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", max_position_embeddings=200)


def texts(batches):
    return [tokens(row) for batch in batches for row in batch.inputs["input_ids"]]


def test_running_text_is_evenly_spaced_full_windows(tmp_path, model, caplog, monkeypatch):
    monkeypatch.setattr(running, "PIECE", 50)
    caplog.set_level(logging.INFO, "lpcore")
    path = write(tmp_path / "a.txt", " ".join(word for word in WORDS[:12] for _ in range(4)) + " york")
    batches, metric = read(path, INPUTS, DECODER, 2, model, max_length=6, windows=3)
    assert metric == "perplexity"
    assert texts(batches) == [f"[CLS] {f'{word} ' * 4}[SEP]" for word in WORDS[:12:4]]
    assert batches[0].inputs["max_new_tokens"].tolist() == [0, 0]
    assert [tokens(batches[0].extras[name][1]) for name in ("chat_before", "chat_after")] == [
        "[CLS] u :",
        "; a :",
    ]
    assert "3 of its 12 windows" in caplog.text


def test_a_table_can_be_running_text(tmp_path, model):
    path = write(tmp_path / "a.csv", "text\nthe film\nis good\n")
    batches, _ = read(path, INPUTS, DECODER, 2, model, {"metric": "perplexity"}, max_length=6, chat=False)
    assert (texts(batches), batches[0].extras) == (["[CLS] the film is good [SEP]"], {})


@pytest.mark.parametrize(
    ("outputs", "options", "first"),
    [
        (ENCODER_DECODER, {"prompt": "who : "}, "[CLS] who : the film [SEP]"),
        (DECODER, {"unit": "line"}, "[CLS] u : the film ; a :"),
        (DECODER, {"unit": "line", "chat": False}, "[CLS] the film [SEP]"),
    ],
)
def test_a_prompt_on_each_line(tmp_path, model, outputs, options, first):
    batches, metric = read(
        write(tmp_path / "a.txt", "the film\n\ngood\n"), INPUTS, outputs, 2, model, **options
    )
    [batch] = batches
    assert (texts(batches)[0], metric, batch.labels) == (first, "chrf-agreement", None)
    assert batch.inputs["attention_mask"][1, -2:].tolist() == [1, 0]
    assert batch.inputs["max_new_tokens"].tolist() == [128, 128]
    assert batch.extras["given"].tolist() == ["the film", "good"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,reference,prompt\n1,a film,who is john\n"),
        ("a.csv", "en,de\nwho is john,a film\nwho is john,a film\n"),
        ("a.tsv", "who is john\ta film\n"),
        ("a.jsonl", {"instruction": "who is", "input": "john", "output": "a film"}),
        ("a.jsonl", {"messages": [USER, ASSISTANT], "source": "a book"}),
        ("a.jsonl", {"prompt": [USER], "completion": [ASSISTANT]}),
    ],
)
def test_prompts_with_references(tmp_path, model, name, content):
    batches, metric = read(write(tmp_path / name, content), INPUTS, DECODER, 1, model)
    assert ({*texts(batches)}, {*labels_of(batches)}) == ({"[CLS] u : who is john ; a :"}, {"a film"})
    assert metric == "chrf"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (["who is john"], "[CLS] u : who is john ; a :"),
        (
            [{"messages": [USER, ASSISTANT, USER]}],
            "[CLS] u : who is john ; a : a film ; u : who is john ; a :",
        ),
    ],
)
def test_prompts_from_python(model, source, text):
    dataset = TableReader(TableOptions()).read(source, ReadRequest(INPUTS, DECODER, 1, model))
    assert (texts(dataset.batches), dataset.metric) == ([text], "chrf-agreement")


def test_a_long_reference_stays_whole_with_a_warning(tmp_path, model, caplog):
    path = write(tmp_path / "a.csv", "prompt,answer\nwho,a very good film\n")
    batches, _ = read(path, INPUTS, DECODER, 1, model, max_new_tokens=3)
    assert labels_of(batches) == ["a very good film"]
    assert "1 of the references are longer than the 3 tokens" in caplog.text
    assert np.all(batches[0].inputs["max_new_tokens"] == 3)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "the film", {}, "2 tokens, too few for one window of 200"),
        ("a.txt", "the film", {"max_length": 201}, "200 tokens at most"),
        (
            "a.txt",
            "a\n" + "film " * 80,
            {"unit": "line"},
            "line 2: the prompt has 86 tokens, and with 128 new",
        ),
        ("a.csv", "prompt\nwho is john", {"max_length": 4}, "more than the limit of 4"),
        ("a.csv", "prompt,answer\nwho,john\nwhere,\n", {}, "line 3.*has no reference"),
        ("a.csv", "prompt,answer\nwho,john\n,paris\n", {}, "line 3.*the prompt is empty"),
        ("a.jsonl", {"one": "a b", "two": "c d", "three": "e f"}, {}, "could be the prompts"),
        ("a.jsonl", {"prompt": "a b", "two": "c d", "three": "e f"}, {}, "could be the references"),
        ("a.jsonl", {"messages": [{"from": "human"}]}, {}, "is not a conversation"),
        ("a.jsonl", {"messages": [ASSISTANT]}, {}, "is not a conversation"),
        ("a.jsonl", json.dumps({"messages": [USER, USER]}), {"chat": False}, "needs a chat template"),
    ],
)
def test_unfit_data_is_refused(tmp_path, model, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / name, content), INPUTS, DECODER, 1, model, **options)


@pytest.mark.parametrize("template", ["{% if %}", "{{ raise_exception('no') }}", "{{ messages.pop() }}"])
def test_a_template_that_fails_or_leaves_the_sandbox_is_refused(tmp_path, template):
    with pytest.raises(InputError, match="chat template fails"):
        read(
            write(tmp_path / "a.csv", "prompt\nwho\n"),
            INPUTS,
            DECODER,
            1,
            write_model(tmp_path / "m", template),
        )
