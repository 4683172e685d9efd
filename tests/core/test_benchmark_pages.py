"""The benchmarks and the zoo write the tables that their pages have, and never a partial one."""

import json
import re
import shutil

import pytest

from benchmarks import paths
from benchmarks.__main__ import publish
from benchmarks.suites import ON_THE_PAGE, SUITES
from examples.zoo import table as zoo

DOCS = paths.REPOSITORY / "docs"
EPYC = "AMD EPYC with VNNI"


def markers(page):
    return set(re.findall(r"<!-- benchmarks:(\S+) -->", (DOCS / page).read_text("utf-8")))


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "CACHE", tmp_path)
    return shutil.copyfile(DOCS / "benchmarks.md", tmp_path / "benchmarks.md")


def keep_runtime_figures(processors):
    search = {"seconds": 7, "changed": {"intra_threads": 3}}
    for case, processor in zip(SUITES["runtime"].cases, processors, strict=False):
        file = paths.result_folder("runtime", f"{case}.json")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"race": search, "grid": search}))
        file.with_suffix(".processor").write_text(processor)


def test_every_table_has_a_place_and_every_place_a_table():
    assert markers("benchmarks.md") == {marker for suite in ON_THE_PAGE for marker in suite.tables}
    assert markers("zoo.md") == set(zoo.TABLES)


def test_a_whole_suite_replaces_its_table_and_names_its_processor(page):
    def around(text):
        return re.split(r"(?s)benchmarks:runtime -->.*/benchmarks:runtime", text)

    before = page.read_text("utf-8")
    keep_runtime_figures(["a Xeon without VNNI"] * 3)
    publish(SUITES["runtime"], page)
    after = page.read_text("utf-8")
    assert "| MiniLM | `intra_threads=3` | 7 s | `intra_threads=3` |" in after
    assert "on a Xeon without VNNI by `python -m benchmarks runtime`" in after
    assert around(after) == around(before)


@pytest.mark.parametrize(
    ("processors", "reason"),
    [([EPYC, EPYC], "no figures for minilm"), ([EPYC, EPYC, "a Xeon"], f"ran on {EPYC} and on a Xeon")],
)
def test_missing_or_mixed_figures_leave_the_page(page, capsys, processors, reason):
    before = page.read_bytes()
    keep_runtime_figures(processors)
    publish(SUITES["runtime"], page)
    assert page.read_bytes() == before
    assert reason in capsys.readouterr().err


def test_the_zoo_replaces_only_the_rows_of_finished_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(zoo, "FOLDER", tmp_path)
    result = {
        "metric": "fidelity",
        "baseline": {"metric": 1, "size_bytes": 4e6},
        "best": {"metric": 0.5, "size_bytes": 1e6},
        "certainty": None,
    }
    for name, status in {"onnx-vit": "met", "mxnet-squeezenet": "met", "onnx-detr": "interrupted"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "result.json").write_text(json.dumps(result | {"status": status}))
    text = (DOCS / "zoo.md").read_text("utf-8")
    lines = "\n".join(zoo.tables(text).values()).splitlines()
    assert [line for line in lines if line not in text] == [
        "| `onnx-vit` | ViT-base | fidelity | 1 | 0.5 | 4.0 → 1.0 | `met` |",
        "| `mxnet-squeezenet` | SqueezeNet 1.0 | seeded | 0.5 | `met` |",
    ]
