"""Queries with their passages: how tables are read, and what NDCG and MRR make of them."""

import csv
import io
import itertools
import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import ndcg_score

from lpcore import Batch, InputError, Observation, ReadRequest
from lpcore.data.binding import pieces
from lpcore.data.spool import Spool, write_spool
from lpcore.hub import absence
from lpcore.measure.digests import SampleIndex
from lpcore_tasks.metrics import retrieval
from lpcore_tasks.options import TableOptions
from lpcore_tasks.tables.reader import TableReader
from tests.tasks.support import TEXT_INPUTS, floats, labels_of, metric, read, score, tokens, write

SCORER, CLASSIFIER = [floats("logits", "n", 1)], [floats("logits", "n", 2)]
EMBEDDER = [floats("last_hidden_state", "n", "t", 8)]
ROWS = [
    ("who", "john", 2),
    ("where", "paris", 1),
    ("who", "paris", 0),
    ("where", "john", 0),
    ("who", "smith", 1),
    ("where", "film", 0),
]


def table(folder, names, rows=ROWS):
    csv.writer(text := io.StringIO()).writerows([names.split(","), *rows] if names else rows)
    return write(folder / "a.csv", text.getvalue())


def texts(batch):
    return [tokens(ids).replace("[CLS] ", "").replace(" [SEP]", "") for ids in batch.inputs["input_ids"]]


def ranked(gains, scores):
    """A cross-encoder's answers for one query."""
    extras = {"question": np.zeros(len(gains), int)}
    batch = Batch({"x": np.zeros(len(gains))}, np.array(gains), None, extras)
    return Observation(batch, {"logits": np.array(scores, np.float32)}, {})


def reciprocal_rank(gains, scores, k):
    """The mean over every order of the passages that tie."""
    orders = (sorted(order, key=lambda n: -scores[n]) for order in itertools.permutations(range(len(gains))))
    return np.mean([next((1 / rank for rank, n in enumerate(each[:k], 1) if gains[n]), 0) for each in orders])


@pytest.mark.parametrize("k", [1, 3, 10])
def test_graded_passages_with_ties(k):
    rng = np.random.default_rng(k)
    for size in rng.integers(2, 7, 40):
        gains, scores = rng.choice([0, 0, 0, 1, 2.5], size), rng.integers(0, 3, size)
        seen, alike = [ranked(gains, scores)], np.zeros(size)
        assert score("ndcg", seen, k=k) == pytest.approx(ndcg_score([gains], [scores], k=k))
        assert score("mrr", seen, k=k) == pytest.approx(reciprocal_rank(gains, scores, k))
        constant = metric("ndcg", k=k).constant(np.zeros(1), [seen[0].batch])
        assert constant == pytest.approx(ndcg_score([gains], [alike], k=k))


def test_two_classes_rank_by_the_second_and_nan_is_no_score():
    assert score("mrr", [ranked([0, 1], [[9, 8], [0, 1]])]) == 1
    assert np.isnan(score("ndcg", [ranked([0, 1], [0, np.nan])]))
    with pytest.raises(InputError, match="one score for each query and passage"):
        score("ndcg", [ranked([0, 1], np.eye(2, 3))])
    with pytest.raises(InputError, match="table of queries"):
        score("ndcg", [Observation(Batch({"x": np.zeros(2)}, np.arange(2)), {"logits": np.zeros(2)}, {})])


@pytest.mark.parametrize("shape", [(9,), (9, 1), (9, 2), (9, 16), (9, 4, 16)])
def test_divergence_is_quadratic_and_needs_no_queries(shape):
    before, noise = np.random.default_rng(0).normal(size=(2, *shape))

    def divergence(size):
        seen = Observation(Batch({"x": before}), {"y": before + size * noise}, {"y": before})
        return metric("ndcg").divergence(seen)

    assert divergence(0) == pytest.approx(0, abs=1e-12)
    assert divergence(0.02) == pytest.approx(4 * divergence(0.01), rel=0.05) != 0


def searched(queries, passages, relevant):
    """An embedding model's answers for each query and its relevant passages."""
    for number, (query, own) in enumerate(zip(queries, relevant, strict=True)):
        same = np.ones(1 + len(own), int)
        extras = {"question": number * same, "passage": np.array([-1, *own]), "most_passages": 3 * same}
        yield Observation(
            Batch({"x": same}, same, None, extras), {"y": np.vstack([query, passages[own]])}, {}
        )


def test_any_part_of_a_retrieval_scores_as_that_part_alone_and_quickly(monkeypatch):
    rng = np.random.default_rng(0)
    passages = rng.normal(size=(200, 8)).astype(np.float32)[rng.integers(0, 200, 300)]  # so that some tie
    relevant = [rng.choice(300, rng.integers(1, 4), replace=False) for _ in range(200)]
    scorer, sizes, crossed = metric("ndcg"), [], retrieval.crossed
    monkeypatch.setattr(
        retrieval, "crossed", lambda a, b, how: sizes.append(len(a) * len(b)) or crossed(a, b, how)
    )
    gains = np.array([np.isin(np.arange(300), own) for own in relevant])
    for noise in (0.5, 1):
        queries = np.float32([passages[own[0]] + noise * rng.normal(size=8) for own in relevant])
        rows = np.concatenate(list(map(scorer.rows, searched(queries, passages, relevant))))
        for left_out in range(51):
            kept = rng.permutation(np.flatnonzero(np.arange(200) % 50 != left_out))
            found, among = scorer.value(rows[kept]), gains[kept].any(0)
            if left_out % 10 == 0:
                scores = -cdist(queries[kept], passages[among], "cosine")
                assert found == pytest.approx(ndcg_score(gains[kept][:, among], scores, k=10))
    assert sum(sizes) < 10 * sizes[0]  # for 102 values
    present = gains[:, gains.any(0)]
    assert scorer.constant(rows, []) == pytest.approx(ndcg_score(present, 0 * present, k=10))
    alike = list(searched(np.ones((200, 8)), np.ones((300, 8)), relevant))
    assert score("mrr", alike) == pytest.approx(metric("mrr").constant(rows, []))


@pytest.mark.parametrize(("size", "sizes"), [(1, [3, 3]), (5, [3, 3]), (6, [6])])
@pytest.mark.parametrize(
    "names", ["query,passage,label", "Question,Context,relevance", "question,answer,score"]
)
def test_a_querys_rows_are_gathered_and_never_divided(tmp_path, tokenizer, names, size, sizes):
    batches, default = read(table(tmp_path, names), TEXT_INPUTS, SCORER, size, tokenizer=tokenizer)
    assert ([batch.size for batch in batches], default) == (sizes, "ndcg")
    assert texts(batches[0])[:3] == ["who john", "who paris", "who smith"]
    assert labels_of(batches) == [2, 0, 1, 1, 0, 0]
    write_spool(tmp_path / "spool", batches)
    with closing(Spool(tmp_path / "spool")) as spool:
        assert SampleIndex(spool).units.tolist() == [0, 0, 0, 3, 3, 3]
    assert max(piece.size for piece in pieces(batches[0], TEXT_INPUTS)) == min(size, sizes[0])


def test_the_users_metric_decides_whether_a_table_is_a_ranking(tmp_path, tokenizer):
    def sizes(names, outputs, chosen):
        path = table(tmp_path, names)
        batches, _ = read(path, TEXT_INPUTS, outputs, tokenizer=tokenizer, asking={"metric": chosen})
        return [batch.size for batch in batches]

    assert sizes("sentence1,sentence2,label", SCORER, "mrr") == [3, 3]
    assert sizes("query,passage,label", CLASSIFIER, "ndcg") == [3, 3]
    assert sizes("query,passage,label", EMBEDDER, "embedding-spearman") == [2] * 6


def test_an_id_tells_queries_of_the_same_text_apart(tmp_path, tokenizer):
    rows = [(number, 7, "who", *row[1:]) for number, row in zip("121212", ROWS, strict=True)]
    batches, _ = read(
        table(tmp_path, "qid,doc_id,query,passage,grade", rows), TEXT_INPUTS, SCORER, tokenizer=tokenizer
    )
    assert [batch.labels.tolist() for batch in batches] == [[2, 0, 1], [1, 0, 0]]


def test_a_query_is_one_in_either_unicode_form(tmp_path, tokenizer):
    path = table(tmp_path, "query,passage,label", [("caf\xe9", "good", 1), ("cafe\u0301", "bad", 0)])
    [batch], _ = read(path, TEXT_INPUTS, SCORER, tokenizer=tokenizer)
    assert batch.labels.tolist() == [1, 0]


def test_an_embedding_model_gets_the_query_once_with_its_prompt(tmp_path, tokenizer):
    path = table(tmp_path, "query,passage,label")
    batches, default = read(path, TEXT_INPUTS, EMBEDDER, tokenizer=tokenizer, prompt="a ")
    assert (texts(batches[1]), default) == (["a where", "paris", "john", "film"], "ndcg")


LISTS = {"query": ["who"], "positive": [["john", "it's"]], "negatives": [["paris", "new york"]]}


@pytest.mark.parametrize(
    "form", ["frame", "parquet", "jsonl", "csv", "numpy", "triplets", "numbered", "documents"]
)
def test_positive_and_negative_passages_in_any_form(tmp_path, tokenizer, form):
    frame, source = pd.DataFrame(LISTS), tmp_path / f"a.{form}"
    [positive], [negative] = LISTS["positive"], LISTS["negatives"]
    if form == "frame":
        source = frame
    elif form == "parquet":
        frame.to_parquet(source)
    elif form == "jsonl":
        frame.to_json(source, orient="records", lines=True)
    else:
        names, *rows = {
            "csv": ["query,positive,negative", ("who", positive, negative)],
            "numpy": ["query,pos,neg", ("who", np.array(positive), np.array(negative))],
            "triplets": ["anchor,positive,negative", *itertools.product(["who"], positive, negative)],
            "numbered": ["query,positive_1,positive_2,negative_1,negative_2", ("who", *positive, *negative)],
            "documents": ["query,positive,documents", ("who", json.dumps(positive), ["john", *negative])],
        }[form]
        source = table(tmp_path, names, rows)
    request = ReadRequest(TEXT_INPUTS, SCORER, 1, tmp_path / "m.onnx")
    dataset = TableReader(TableOptions(tokenizer=tokenizer)).read(source, request)
    [batch] = dataset.batches
    wanted = [("who i ##t ' s", 1), ("who john", 1), ("who new york", 0), ("who paris", 0)]
    assert (sorted(zip(texts(batch), batch.labels, strict=True)), dataset.metric) == (wanted, "ndcg")


def test_pairs_without_labels_are_a_retrieval_for_an_embedding_model_only(tmp_path, tokenizer):
    path = table(
        tmp_path, "question,context", [("who", "john smith"), ("where", "in paris"), ("who", "in paris")] * 2
    )
    batches, default = read(path, TEXT_INPUTS, EMBEDDER, tokenizer=tokenizer)
    assert ([batch.extras["passage"].tolist() for batch in batches], default) == (
        [[-1, 0, 1], [-1, 1]],
        "ndcg",
    )
    batches, default = read(path, TEXT_INPUTS, SCORER, tokenizer=tokenizer)
    assert (texts(batches[0]), default) == (["who john smith"], None)
    batches, _ = read(path, TEXT_INPUTS, EMBEDDER, 4, tokenizer=tokenizer, asking={"needs_labels": False})
    assert (batches[0].size, batches[0].labels) == (4, None)


TWICE = [(query, passage, int(grade > 0)) for query, passage, grade in ROWS[:4]]


@pytest.mark.parametrize(
    ("names", "rows", "outputs", "options", "default"),
    [
        ("question,sentence,label", TWICE, SCORER, {}, "auc"),
        ("question,sentence,label", TWICE, EMBEDDER, {}, "embedding-spearman"),
        ("query,passage,label", TWICE, CLASSIFIER, {}, None),
        ("sentence1,sentence2,score", ROWS, SCORER, {}, "spearman"),
        ("premise,hypothesis,label", ROWS, EMBEDDER, {}, "embedding-spearman"),
        ("query,passage,label", ROWS, EMBEDDER, {"label_column": "none"}, None),
    ],
)
def test_classes_and_ratings_stay_what_they_are(tmp_path, tokenizer, names, rows, outputs, options, default):
    batches, found = read(table(tmp_path, names, rows), TEXT_INPUTS, outputs, tokenizer=tokenizer, **options)
    assert (len(batches), found) == (len(rows), default)
    assert "question" not in batches[0].extras


@pytest.mark.parametrize(
    ("names", "rows", "message"),
    [
        ("query,passage,label", [*ROWS, ("who", "film", -1)], "line 8.*relevance is 0 or more"),
        ("query,passage,label", [*ROWS, ("", "film", 1)], "line 8.*query is empty"),
        ("query,passage,label", [*ROWS, ("who", "film", "")], "line 8.*label is missing"),
        ("query,passage,label", [(*row[:2], 0) for row in ROWS], "nothing to rank"),
        ("query,passage,rank", [(*row[:2], row[2] + 1) for row in ROWS], "could be in the column 'rank'"),
        (
            "query,passage,relevance",
            [(*row[:2], ["low", "high"][row[2] > 0]) for row in ROWS],
            "--label-names",
        ),
        (
            "query,passage,verdict",
            [(*row[:2], ["low", "high"][row[2] > 0]) for row in ROWS],
            "--label-column",
        ),
        ("query,passage,label", [*ROWS, ("who", '["a", "b"]', 1)], "line 8.*holds a list"),
        ("query,positive,negative", [("who", "[]", "[]")], "line 2.*no passage"),
        ("query,positive,negative", [("who", '["a"]', "[1, 2]")], "not a list of texts"),
    ],
)
def test_unfit_rankings(tmp_path, tokenizer, names, rows, message):
    with pytest.raises(InputError, match=message):
        read(table(tmp_path, names, rows), TEXT_INPUTS, SCORER, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("names", "words", "options"),
    [
        ("query,passage,verdict", ("No", "Yes"), {}),
        ("query,passage,relevance", ("not relevant", "relevant"), {}),
        ("query,passage,relevance", ("low", "high"), {"label_names": ("low", "high")}),
        ("query,positive,label", (0, 1), {}),
        ("query,positive,useful", (0, 1), {"label_column": "useful"}),
    ],
)
def test_irrelevant_passages_never_count_as_relevant(tmp_path, tokenizer, names, words, options):
    path = table(tmp_path, names, [(*row[:2], words[row[2] > 0]) for row in ROWS])
    batches, default = read(path, TEXT_INPUTS, EMBEDDER, tokenizer=tokenizer, **options)
    assert (labels_of(batches), default) == ([0, 1, 0, 1, 0, 1, 0, 0], "ndcg")
    assert "passage" not in batches[0].extras


def test_a_column_of_passages_may_hold_lists_and_stand_beside_negatives(tmp_path, tokenizer):
    path = table(tmp_path, "query,passage", [("who", '["john", "smith"]'), ("where", "[1] paris")])
    batches, _ = read(path, TEXT_INPUTS, EMBEDDER, tokenizer=tokenizer)
    assert (texts(batches[0]), batches[1].size) == (["who", "john", "smith"], 2)
    path = table(tmp_path, "query,passage,negative", [("who", "john", "paris")])
    assert labels_of(read(path, TEXT_INPUTS, SCORER, tokenizer=tokenizer)[0]) == [1, 0]


def test_a_model_without_a_mask_cannot_take_a_querys_passages_together(tmp_path, tokenizer):
    with pytest.raises(InputError, match="attention mask"):
        read(table(tmp_path, "query,passage,label"), TEXT_INPUTS[:1], SCORER, tokenizer=tokenizer)


@pytest.mark.parametrize("names", ["query,passage,label", "sentence1,sentence2,score"])
def test_a_cached_model_whose_pooling_is_unknown_is_not_scored_by_a_guess(tmp_path, tokenizer, names):
    model, path = tmp_path / "models--a--b/snapshots/0f/onnx/model.onnx", table(tmp_path, names)
    with pytest.raises(InputError, match=r"whether this model has a modules\.json"):
        read(path, TEXT_INPUTS, EMBEDDER, model=model, tokenizer=tokenizer)
    assert read(path, TEXT_INPUTS, EMBEDDER, model=model, tokenizer=tokenizer, label_column="none")[0]
    assert read(path, TEXT_INPUTS, [floats("sentence_embedding", "n", 8)], model=model, tokenizer=tokenizer)[
        0
    ]
    absence.note_absent(model, "modules.json")
    assert read(path, TEXT_INPUTS, EMBEDDER, model=model, tokenizer=tokenizer)[0]
