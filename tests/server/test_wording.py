"""What the server says, and its example."""

import ast
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests import manual
from tests.server.support import SAMPLES, answer, assert_is_tuned, npz, perceptron

# No job reaches these.
ELSEWHERE = re.compile(r"/(cli|commands|testing|device|workers|lpcore_(server|compat))/|config/options")


@pytest.fixture(scope="module")
def wording(server):
    from lpcore_server import catalogue, wording

    return wording.Wording(catalogue.Catalogue(**answer(server.http.get("/api/plugins"))))


def test_no_message_of_lpcores_keeps_a_flag_or_asks_for_code(wording):
    installed = (path for path in manual.ROOT.glob("plugins/*/src/lpcore_*") if find_spec(path.name))
    packages = [manual.ROOT / "lpcore", *installed]
    paths = [path for top in packages for path in top.rglob("*.py") if not ELSEWHERE.search(path.as_posix())]
    calls = [
        n for path in paths for n in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(n, ast.Raise)
    ]
    texts = [
        n.value
        for call in calls
        for n in ast.walk(call)
        if isinstance(n, ast.Constant) and isinstance(n.value, str)
    ]
    flagged = [text for text in texts if re.search(r"(^| )--[a-z]|FILE\.py", text)]
    assert len(flagged) > 100
    # An option that is only named at run time shows here as a bare --set.
    assert [text for text in flagged if re.search(r"(^| )--(?!set)[a-z]|FILE\.py", wording.text(text))] == []


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Give --data, or --eval-fn.", "Give “Data”."),
        ("Add --backend auto to try it.", "Set “Backend: auto” to try it."),
        ("Give such cells a value: --set table.missing=0", "Give such cells a value: “Missing: 0”"),
        (
            "It is odd. Prepare it with --data FILE.py:FUNCTION.",
            "It is odd. That takes the lpcore command, in a terminal.",
        ),
        ("Next: remove less, or train with --train-fn. Or keep it.", "Next: remove less. Or keep it."),
        ("Line 3: 'run it as a module' is no number.", "Line 3: 'run it as a module' is no number."),
        ("Leave out runtime.int8.", "Leave out “Try INT8”."),
        ("Add --device, or run `lpcore runtime` there.", "Run a Runtime job there."),
        (
            "uploads/0123456789ab/--data.npz has '--seed' and a--target",
            "--data.npz has '--seed' and a--target",
        ),
    ],
)
def test_advice_names_fields_and_users_text_stays(wording, said, shown):
    assert wording.text(said) == shown


def test_a_report_is_reworded_and_its_text_stays_text(wording):
    from lpcore.report import tag

    page = tag("p", "<b> is large. Lower --max-size, or train with --train-fn.") + tag("pre", "f --seed 1")
    assert wording.page(page) == "<p>&lt;b&gt; is large. Lower “Size limit”.</p><pre>f --seed 1</pre>"


def test_quoted_answers_are_not_reworded(wording):
    from lpcore import Quote
    from lpcore.measure.quoting import Reworded
    from lpcore.report.quotes import quotes

    quote = Quote("wget --timeout 5 --resume", "call text.encoding", 1, "Run it as a module?")
    text = re.sub("<[^>]*>", "", wording.page(quotes(Reworded().including([0], [quote]), 1)))
    assert all(each in text for each in (quote.answer, quote.original, quote.given))


@pytest.mark.parametrize(
    ("command", "settings", "faulty"),
    [
        ("tune", {"max_loss": "5", "timeout": "soon", "max_size": "0"}, {"max_loss", "timeout", "max_size"}),
        (
            "tune",
            {"min_metric": "high", "keep_frontier": "maybe", "max_trials": 0},
            {"min_metric", "keep_frontier", "max_trials"},
        ),
        ("tune", {"max_loss": "1%", "max_loss_abs": 0.1}, {"max_loss"}),
        ("tune", {"objective": "accuracy", "seed": 1}, {"objective"}),
        (
            "tune",
            {"max_length": 1, "images.mean": "0.5, x", "sites": [{"name": "a"}]},
            {"max_length", "images.mean", "sites"},
        ),
        ("tune", {"ratio": "50%"}, {"ratio"}),
        ("tune", {"table.delimiter": 1.5}, {"table.delimiter"}),
        ("tune", {"backend": "openvino", "target": "cuda"}, {"target"}),
        ("runtime", {"target": "cuda"}, {"target"}),
        ("runtime", {"quantize": False, "runtime.int8": "on"}, {"runtime.int8"}),
    ],
)
def test_every_faulty_field_is_named_before_a_job_is_queued(server, model, data, command, settings, faulty):
    order = {"command": command, "model": model, "settings": data | settings}
    fields = answer(server.http.post("/api/jobs", json=order), 422)["fields"]
    assert fields.keys() == faulty
    assert not re.search(r"--[a-z]|max_", " ".join(fields.values()))


def test_the_example_waits_and_saves_the_model_or_fails(server, tmp_path):
    (example,) = manual.code("server.md")
    assert example == server.http.get("/static/example.txt").text

    def run(token, samples):
        (tmp_path / "eval.npz").write_bytes(npz(x=samples))
        environment = os.environ | {
            "LPCORE_SERVER_URL": server.url,
            "LPCORE_SERVER_TOKEN": token,
            "no_proxy": "*",
        }
        return subprocess.run(
            [sys.executable, "-c", example], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    (tmp_path / "net.onnx").write_bytes(perceptron().SerializeToString())
    for ended, cause in (
        (run("wrong", SAMPLES), "Send the token"),
        (run(server.token, SAMPLES[:, :3]), "eval.npz"),
    ):
        assert (ended.returncode, cause in ended.stderr, list(tmp_path.glob("net-*"))) == (1, True, [])
    assert run(server.token, SAMPLES).returncode == 0
    (saved,) = tmp_path.glob("net-tune-size*.onnx")
    assert_is_tuned(saved.read_bytes())
