"""A sentence-transformers model is scored as its library runs it."""

import json
import pickle

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.cross_encoder.evaluation import CrossEncoderRerankingEvaluator
from sentence_transformers.sentence_transformer import evaluation
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Dropout,
    LayerNorm,
    Normalize,
    Pooling,
    Transformer,
)

from lpcore import InputError, Observation
from lpcore_tasks.metrics.modules import ACTIVATIONS, POOLS
from lpcore_tasks.text import tokenizer as loading
from tests.pytorch.text_support import observed, sentences, write_tokenizer
from tests.tasks.support import TEXT_INPUTS, floats, metric, read, write

WIDTH = 16
SIZE = {"hidden_size": WIDTH, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 1}
SIZE |= {"vocab_size": 500, "initializer_range": 0.5}
STATES = [floats("output_0", "n", "t", WIDTH)]
TEXTS = [*sentences(9), "The FILM is good"]
PROMPTS = {"query": "query: ", "document": "the passage is: ", "other": "who is "}


def encoder(folder, kind="bert", **settings):
    if kind == "bert":
        write_tokenizer(folder, "pieces", "BertTokenizer", **settings)
        config = transformers.BertConfig(**SIZE, max_position_embeddings=600)
    else:
        write_tokenizer(folder, "bytes", "Qwen2Tokenizer", padding_side="left")
        config = transformers.Qwen2Config(**SIZE, num_key_value_heads=2)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return Transformer(str(folder))


def saved(folder, *modules, kind="bert", safe=True, **settings):
    made = SentenceTransformer(modules=[encoder(folder / "base", kind), *modules], device="cpu", **settings)
    made.save(str(folder), create_model_card=False, safe_serialization=safe)
    return made.eval()


def run(folder, model, path, size=4, outputs=STATES, **options):
    """The encoder's outputs on the data, and the default metric."""
    inputs = TEXT_INPUTS[: 3 if model[0].model.config.model_type == "bert" else 2]
    batches, default = read(path, inputs, outputs, size, folder / "onnx" / "model.onnx", **options)
    return observed(model[0].model, batches), default


def scorer(name, folder, **options):
    (made := metric(name, **options)).use_companions(folder)
    return pickle.loads(pickle.dumps(made))


def value(name, folder, seen, **options):
    made = scorer(name, folder, **options)
    return made.value(np.concatenate(list(map(made.rows, seen))))


def embeddings(folder, model, texts=TEXTS, **options):
    seen, default = run(folder, model, write(folder / "a.txt", "\n".join(texts)), **options)
    made = scorer(default, folder)
    assert default == "embedding-similarity"
    return np.concatenate([made.embeddings(each.outputs, each.batch) for each in seen])


def assert_encodes(folder, texts=TEXTS, **options):
    model = SentenceTransformer(str(folder), device="cpu")
    np.testing.assert_allclose(embeddings(folder, model, texts, **options), model.encode(texts), atol=2e-5)


def jsonl(folder, rows):
    return write(folder / "a.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("kind", ["bert", "qwen2"])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_mode_after_a_prompt_with_padding_on_either_side(tmp_path, kind, include_prompt):
    assert set(POOLS) == set(Pooling.POOLING_MODES)
    pooling = Pooling(WIDTH, tuple(reversed(POOLS)), include_prompt)
    saved(tmp_path, pooling, kind=kind, prompts=PROMPTS, default_prompt_name="other")
    assert_encodes(tmp_path)


def test_layers_after_the_pooling(tmp_path):
    dense = [Dense(WIDTH, WIDTH, True, getattr(torch.nn, name)(), use_residual=True) for name in ACTIVATIONS]
    torch.nn.init.normal_((norm := LayerNorm(WIDTH)).norm.weight)
    torch.nn.init.normal_(norm.norm.bias)
    last = [Dense(WIDTH, 12, bias=False), Dense(12, 8, use_residual=True), Normalize()]
    saved(tmp_path, Pooling(WIDTH, "cls"), *dense, Dropout(), norm, *last, truncate_dim=6)
    assert_encodes(tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_of_half_width(tmp_path, dtype):
    saved(tmp_path, Pooling(WIDTH), Dense(WIDTH, 8))
    Dense(WIDTH, 8).to(dtype).save(str(tmp_path / "2_Dense"))
    assert_encodes(tmp_path)


@pytest.mark.parametrize("has_transformers", [True, False])
def test_files_in_their_old_form(tmp_path, monkeypatch, has_transformers):
    monkeypatch.setattr(loading, "find_spec", lambda _: has_transformers)
    encoder(tmp_path, do_lower_case=False)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    listed = [
        {"name": k, "path": path, "type": f"sentence_transformers.models.{k}"} for path, k in kinds.items()
    ]
    write(tmp_path / "modules.json", listed)
    write(tmp_path / "sentence_bert_config.json", {"max_seq_length": 7, "do_lower_case": True})
    modes = {
        "pooling_mode_mean_tokens": True,
        "pooling_mode_max_tokens": False,
        "pooling_mode_cls_token": True,
    }
    write(tmp_path / "1_Pooling/config.json", {"word_embedding_dimension": WIDTH, **modes})
    assert_encodes(tmp_path)


def test_the_models_own_limit_goes_before_the_usual_one(tmp_path):
    saved(tmp_path, Pooling(WIDTH, "weightedmean"))
    assert_encodes(tmp_path, ["good " * 550 + "bad " * 100, "film"])


@pytest.mark.parametrize(("asked", "prompt"), [("query", "query: "), ("paris is ", "paris is "), ("", "")])
def test_the_users_prompt_is_a_name_or_text(tmp_path, asked, prompt):
    model = saved(tmp_path, Pooling(WIDTH), prompts=PROMPTS, default_prompt_name="other")
    wanted = model.encode(TEXTS, prompt=prompt)
    np.testing.assert_allclose(embeddings(tmp_path, model, prompt=asked), wanted, atol=2e-5)


def test_nothing_is_applied_twice_and_options_win(tmp_path):
    model = saved(tmp_path, Pooling(WIDTH, "max"), Dense(WIDTH, 8))
    [seen], _ = run(tmp_path, model, write(tmp_path / "a.txt", "\n".join(TEXTS)), len(TEXTS))
    states, pooled, final = *seen.outputs.values(), model.encode(TEXTS)

    def found(outputs, **options):
        return scorer("embedding-similarity", tmp_path, **options).embeddings(outputs, seen.batch)

    whole = {"token_embeddings": states, "sentence_embedding": final}
    for outputs in (whole, {"embeddings": final}, {"pooler_output": pooled, "last_hidden_state": states}):
        np.testing.assert_allclose(found(outputs), final, atol=2e-5)
    np.testing.assert_array_equal(found(whole, pooling="cls"), states[:, 0])
    np.testing.assert_array_equal(found(seen.outputs, output="pooler_output"), pooled)
    with pytest.raises(InputError, match="'pooler_output' is not the embedding"):
        found({"pooler_output": pooled})


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modules.json", "dense.Dense", "LSTM", "the module LSTM"),
        ("modules.json", "sentence_transformers.base.modules.dense", "own", "the module own.Dense"),
        ("modules.json", "1_Pooling", "elsewhere", "elsewhere/config.json is missing"),
        ("modules.json", '"type"', '"kind"', "not a list of sentence-transformers modules"),
        ("1_Pooling/config.json", '"mean"', '"median"', "the pooling mode median"),
        ("2_Dense/config.json", "Tanh", "PReLU", "the activation .*PReLU"),
        ("2_Dense/config.json", "sentence_embedding", "token_embeddings", "Dense module on token_embeddings"),
        ("sentence_bert_config.json", '"text"', '"message"', "a chat template"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, file, old, new, message):
    model = saved(tmp_path, Pooling(WIDTH), Dense(WIDTH, 8))
    write(tmp_path / file, (tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        embeddings(tmp_path, model)


def test_pickled_weights_are_refused_unless_the_file_has_them_built_in(tmp_path):
    model = saved(tmp_path, Pooling(WIDTH), Dense(WIDTH, 8), safe=False)
    with pytest.raises(InputError, match=r"2_Dense/model\.safetensors.*pickle.*save the model again"):
        embeddings(tmp_path, model)
    [seen], default = run(tmp_path, model, write(tmp_path / "a.txt", "good"))
    final = {"sentence_embedding": model.encode(["good"])}
    assert value(default, tmp_path, [Observation(seen.batch, final, final)]) == pytest.approx(1)


def test_a_classifier_may_borrow_an_embedding_models_tokenizer(tmp_path):
    saved(tmp_path, Pooling(WIDTH), prompts=PROMPTS, default_prompt_name="other")
    path = write(tmp_path / "a.csv", "text1,text2,label\ngood,bad,1\n")
    [batch], default = read(path, TEXT_INPUTS, [floats("logits", "n", 2)], tokenizer=str(tmp_path))
    assert (batch.mask.shape, default) == ((1, 5), None)


SIMILARITIES = ["cosine", "dot", "euclidean", "manhattan"]


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_rated_pairs_score_as_by_the_evaluator(tmp_path, similarity):
    model = saved(tmp_path, Pooling(WIDTH, "cls"), Dense(WIDTH, 8), similarity_fn_name=similarity)
    columns = sentences(20, 1), sentences(20, 2), np.random.default_rng(0).random(20).tolist()
    rows = [{"sentence1": a, "sentence2": b, "score": score} for a, b, score in zip(*columns, strict=True)]
    seen, default = run(tmp_path, model, jsonl(tmp_path, rows))
    wanted = evaluation.EmbeddingSimilarityEvaluator(*columns)(model)
    assert value(default, tmp_path, seen) == pytest.approx(wanted[f"spearman_{similarity}"])
    assert value("embedding-pearson", tmp_path, seen) == pytest.approx(
        wanted[f"pearson_{similarity}"], abs=1e-5
    )


def candidates():
    """One query has no relevant passage, and one no other."""
    counts = [(1, 7), (2, 12), (0, 3), (3, 0), (1, 1), (4, 9), (1, 5), (2, 6)]
    texts = iter(dict.fromkeys(sentences(200)))
    return [
        {
            "query": next(texts),
            **{
                k: [next(texts) for _ in range(n)]
                for k, n in zip(("positive", "negative"), each, strict=True)
            },
        }
        for each in counts
    ]


@pytest.mark.parametrize("size", [1, 32])
@pytest.mark.parametrize("has_modules", [True, False])
def test_a_cross_encoder_ranks_as_by_its_evaluator(tmp_path, size, has_modules):
    write_tokenizer(tmp_path, "pieces", "BertTokenizer")
    config = transformers.BertConfig(**SIZE, num_labels=1, max_position_embeddings=14)
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path)
    model = CrossEncoder(str(tmp_path), device="cpu")
    if has_modules:
        model.prompts, model.default_prompt_name = PROMPTS, "query"
        model.save(str(tmp_path), create_model_card=False)
    seen, default = run(tmp_path, model, jsonl(tmp_path, candidates()), size, [floats("logits", "n", 1)])
    wanted = CrossEncoderRerankingEvaluator(candidates(), at_k=5)(model)
    assert default == "ndcg"
    for name in ("ndcg", "mrr"):
        assert value(name, tmp_path, seen, k=5) == pytest.approx(wanted[f"{name}@5"])


def test_a_cross_encoder_whose_score_comes_from_its_modules(tmp_path):
    head = Dense(WIDTH, 1, activation_function=None, module_output_name="scores")
    model = CrossEncoder(modules=[encoder(tmp_path / "base"), Pooling(WIDTH, "cls"), head], device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    seen, default = run(tmp_path, model, jsonl(tmp_path, candidates()))
    wanted = CrossEncoderRerankingEvaluator(candidates())(model)
    assert value(default, tmp_path, seen) == pytest.approx(wanted["ndcg@10"])


@pytest.mark.parametrize("limits", [{}, {"query_length": 6, "document_length": 9}])
@pytest.mark.parametrize("prompts", [PROMPTS, {"query": "who: ", "passage": "is: "}, {}])
def test_queries_and_passages_get_their_own_prompts_and_limits(tmp_path, prompts, limits):
    saved(tmp_path, Pooling(WIDTH, include_prompt=False), prompts=prompts)
    path = tmp_path / "sentence_bert_config.json"
    write(path, json.loads(path.read_text()) | limits)
    model, [query, *passages] = SentenceTransformer(str(tmp_path), device="cpu"), sentences(5, longest=20)
    [seen], default = run(tmp_path, model, jsonl(tmp_path, [{"query": query, "positive": passages}]))
    wanted = np.vstack([model.encode_query(query), model.encode_document(passages)])
    np.testing.assert_allclose(
        scorer(default, tmp_path).embeddings(seen.outputs, seen.batch), wanted, atol=2e-5
    )


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_an_embedding_model_reranks_and_retrieves_as_by_its_evaluators(tmp_path, similarity):
    settings = {"prompts": PROMPTS, "default_prompt_name": "other", "similarity_fn_name": similarity}
    model = saved(tmp_path, Pooling(WIDTH, include_prompt=False), **settings)
    seen, default = run(tmp_path, model, jsonl(tmp_path, candidates()))
    wanted = evaluation.RerankingEvaluator(candidates())(model)
    for name in (default, "mrr"):
        assert value(name, tmp_path, seen) == pytest.approx(wanted[f"{name}@10"])

    rng = np.random.default_rng(0)
    queries, passages = (list(dict.fromkeys(sentences(20, seed))) for seed in (3, 4))
    rows = [{"question": str(rng.choice(queries)), "context": str(rng.choice(passages))} for _ in range(40)]
    relevant = {
        row["question"]: {r["context"] for r in rows if r["question"] == row["question"]} for row in rows
    }
    texts = [{row[key]: row[key] for row in rows} for key in ("question", "context")]
    wanted = evaluation.InformationRetrievalEvaluator(*texts, relevant)(model)
    for size in (1, 16):
        seen, default = run(tmp_path, model, jsonl(tmp_path, rows), size)
        for name in (default, "mrr"):
            assert value(name, tmp_path, seen) == pytest.approx(wanted[f"{similarity}_{name}@10"])
