"""One command from a user's files to a result, with small ONNX models whose answers are known."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import lpcore
from tests.tasks.support import VOCABULARY, picture, write

pytestmark = pytest.mark.slow


def save(path, graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {graph}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(a), name) for name, a in weights.items()
    )
    onnx.save(model, path)
    return path


def run(tmp_path, model, data, *flags):
    command = [Path(sys.executable).with_name("lpcore"), "tune", model, "--data", data, *flags]
    command += ["--objective", "size", "--max-trials", "1", "--out", tmp_path / "out", "--json"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def baseline(tmp_path, model, data, *flags):
    finished = run(tmp_path, model, data, *flags)
    assert finished.returncode in (0, 3), finished.stderr
    return json.loads(finished.stdout)["baseline"]["metric"], finished.stderr


def token_model(path, outputs, tail, batch="n"):
    """Looks up two scores for each token: `good` and `york` raise the second, `bad` and `new` the first."""
    table = np.zeros((len(VOCABULARY), 2))
    for word, column in {"bad": 0, "new": 0, "good": 1, "york": 1}.items():
        table[VOCABULARY.index(word), column] = 5
    graph = f"""m (int64[{batch}, t] input_ids, int64[{batch}, t] attention_mask) => ({outputs}) {{
        rows = Gather(table, input_ids)
        scores = MatMul(rows, weights)
        {tail}
    }}"""
    return save(path, graph, table=table, weights=np.eye(2))


@pytest.fixture
def colour_model(tmp_path):
    graph = """m (float[n, 3, 8, 8] x) => (float[n, 3] logits) {
        means = ReduceMean<axes = [2, 3], keepdims = 0>(x)
        logits = MatMul(means, weights)
    }"""
    for index, colour in enumerate(("red", "lime", "blue")):
        for shade in range(4):
            picture(
                tmp_path / f"data/{colour}/{shade}.JPG",
                tuple((250 - 20 * shade) * np.eye(3, dtype=int)[index]),
            )
    return save(tmp_path / "model.onnx", graph, weights=np.eye(3))


def test_class_folders(tmp_path, colour_model):
    flags = ["--preprocess", "imagenet", "--label-names", "red,lime,blue", "--metric", "f1-macro"]
    assert baseline(tmp_path, colour_model, tmp_path / "data", *flags)[0] == 1


def test_classes_in_the_wrong_order_are_refused(tmp_path, colour_model):
    finished = run(tmp_path, colour_model, tmp_path / "data", "--preprocess", "imagenet")
    assert finished.returncode == 2
    assert "a constant answer scores" in finished.stderr


LABELS = np.arange(40) % 4 == 0


@pytest.mark.parametrize(
    ("metric", "width", "labels"),
    [
        ("rmse", 1, 100.0 + LABELS),
        ("mae", 1, 100.0 + LABELS),
        ("pearson", 1, np.arange(40.0)),
        ("auc", 1, LABELS),
        ("f1", 2, LABELS),
        ("f1-macro", 2, LABELS),
        ("matthews", 2, LABELS),
    ],
)
def test_a_model_that_is_no_better_than_a_constant_is_refused(tmp_path, metric, width, labels):
    rng = np.random.default_rng(0)
    graph = f"m (float[n, 8] x) => (float[n, {width}] y) {{ y = MatMul(x, weights) }}"
    model = save(tmp_path / "m.onnx", graph, weights=rng.standard_normal((8, width)))
    np.savez(tmp_path / "d.npz", x=rng.standard_normal((40, 8)), labels=labels * 1)
    with pytest.raises(lpcore.InputError, match="a constant answer scores"):
        lpcore.tune(model, data=tmp_path / "d.npz", metric=metric, out=tmp_path / "out")


def test_a_segmenter_that_finds_nothing_is_refused(tmp_path):
    graph = "m (float[n, 3, 8, 8] x) => (float[n, 2, 8, 8] y) { y = Conv(x, weights, bias) }"
    model = save(tmp_path / "m.onnx", graph, weights=np.ones((2, 3, 1, 1)), bias=[9, -9])
    x = np.random.default_rng(0).standard_normal((12, 3, 8, 8))
    with pytest.raises(lpcore.InputError, match="a constant answer scores"):
        lpcore.tune(model, data=(x, 1 * (x[:, 0] > 1)), metric="mean-iou", out=tmp_path / "out")


def test_a_detector_without_labels_is_judged_by_its_detections(assets, tmp_path):
    model, images = assets / "data/models/ultraface/version-RFB-320.onnx", tmp_path / "images"
    images.mkdir()
    for path in sorted((assets / "data/coco").rglob("*.jpg"))[:24]:
        shutil.copy(path, images)
    scaling = ["--preprocess", "raw", "--set", "images.mean=127", "--set", "images.std=128"]
    assert json.loads(run(tmp_path, model, images, *scaling).stdout)["metric"] == "map-agreement"


def test_a_corrupt_image_ends_in_one_message(tmp_path, colour_model):
    write(tmp_path / "data/red/broken.png", "<html>")
    finished = run(tmp_path, colour_model, tmp_path / "data", "--preprocess", "unit")
    assert finished.returncode == 2
    assert "broken.png is not a readable image" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_sentences(tmp_path, tokenizer):
    model = token_model(
        tmp_path / "m.onnx", "float[n, 2] logits", "logits = ReduceMax<axes = [1], keepdims = 0>(scores)"
    )
    rows = "a good film\t1\nbad\t0\nvery good\t1\na bad film\t1\nvery bad\t0\n" * 2
    data, calib = (
        write(tmp_path / "a.tsv", f"sentence\tlabel\n{rows}"),
        write(tmp_path / "b.tsv", "sentence\tlabel\ngood\t1"),
    )
    flags = ["--tokenizer", tokenizer, "--batch-size", "3", "--calib", calib]
    assert baseline(tmp_path, model, data, *flags)[0] == 0.8


def test_questions_of_several_windows_on_a_model_with_a_fixed_batch(tmp_path, tokenizer):
    model = token_model(tmp_path / "m.onnx", "float[1, t, 2] logits", "logits = Identity(scores)", batch=1)
    context = "the film is in paris. " * 5 + "John lives in New York."
    lines = [
        {"context": context, "question": question, "answers": {"text": [text]}}
        for question in ("where", "film", "paris", "john")
        for text in ("New York", "Paris")
    ]
    data = write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, lines)))
    assert baseline(tmp_path, model, data, "--tokenizer", tokenizer, "--max-length", "16")[0] == 0.5


def test_queries_with_their_passages(tmp_path, tokenizer):
    graph = """m (int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, 1] logits) {
        rows = Gather(table, input_ids)
        most = ReduceMax<axes = [1], keepdims = 0>(rows)
        logits = MatMul(most, weights)
    }"""
    table = np.array([[word == "good", word == "very"] for word in VOCABULARY])
    model = save(tmp_path / "m.onnx", graph, table=table, weights=[[1], [2]])
    # The relevant passage comes first, but for one query in four.
    rows = [
        f"who is {number},{passage},{int(passage == 'good')}"
        for passage in ("bad", "good", "film", "very")
        for number in range(40)
        if passage != "very" or number % 4 == 0
    ]
    data = write(tmp_path / "a.csv", "\n".join(["query,passage,relevance", *rows]))
    calib = write(tmp_path / "calib.txt", "a good film\nvery bad\n")
    found, _ = baseline(tmp_path, model, data, "--tokenizer", tokenizer, "--calib", calib)
    assert found == pytest.approx((3 + 1 / np.log2(3)) / 4)
    write(data, "\n".join(["sentence1,sentence2,label", *rows]))
    flags = "--tokenizer", tokenizer, "--calib", calib, "--metric", "mrr", "--overwrite"
    assert baseline(tmp_path, model, data, *flags)[0] == pytest.approx((3 + 1 / 2) / 4)


@pytest.mark.parametrize("batch", ["n", 1])
def test_a_model_without_a_mask_sees_no_padding_in_a_pair(tmp_path, tokenizer, batch):
    graph = f"""m (int64[{batch}, t] input_ids) => (float[{batch}, 8] embedding) {{
        rows = Gather(table, input_ids)
        means = ReduceMean<axes = [1], keepdims = 0>(rows)
        embedding = MatMul(means, weights)
    }}"""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(len(VOCABULARY), 8))
    model = save(tmp_path / "m.onnx", graph, table=table, weights=np.eye(8))
    words = ["good", "bad", "film", "very", "new", "york"]
    pairs = [[list(rng.choice(words, length)) for length in (2, 9)] for _ in range(30)]

    def rating(pair):
        one, other = (table[[VOCABULARY.index(w) for w in ("[CLS]", *text, "[SEP]")]].sum(0) for text in pair)
        return one @ other / np.linalg.norm(one) / np.linalg.norm(other)

    lines = [f"{' '.join(pair[0])},{' '.join(pair[1])},{rating(pair)}" for pair in pairs]
    data = write(tmp_path / "a.csv", "\n".join(["sentence1,sentence2,score", *lines]))
    flags = "--tokenizer", tokenizer, "--metric", "embedding-pearson"
    assert baseline(tmp_path, model, data, *flags)[0] == pytest.approx(1)
