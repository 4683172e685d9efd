"""Each site's damage and values, on real ONNX models."""

import numpy as np
import onnx
import pytest

import lpcore
from tests.ort.support import Opened, convnet, feeds, model, normal, run
from tests.report.support import Page


@pytest.mark.parametrize("granularity", ["per_channel", "per_tensor"])
def test_damage_is_near_the_error_that_the_site_makes(tmp_path, granularity):
    weights = normal(512, 256) * np.geomspace(0.2, 1, 256, dtype=np.float32)
    source = model("(float[N, 512] x) => (float[N, 256] y) { [only] y = MatMul(x, w) }", w=weights)
    plain = {"compensate": False, "correct_bias": False, "granularity": granularity}
    opened = Opened(tmp_path, source, feeds(32, 512), **plain)
    damage = opened.space.illustrate(opened.recipe())["sites"]["only"]["damage"]
    assert damage == pytest.approx(opened.error() ** 2, rel=0.15)


def test_the_histogram_is_of_the_site_with_outliers(tmp_path):
    text = """(float[N, 64] x) => (float[N, 64] y) {
        [calm] a = MatMul(x, w)  b = Pow(a, three)  [wild] y = MatMul(b, v) }"""
    source = model(text, w=normal(64, 64, scale=0.2), v=normal(64, 64, seed=1), three=np.float32(3))
    opened = Opened(tmp_path, source, data := feeds(16, 64), smooth=False, calibration="minmax")
    found = opened.space.illustrate(opened.recipe({"wild": "float"}))
    assert found["sites"]["wild"]["judged_as"] == "static"
    assert found["sites"]["wild"]["damage"] > 3 * found["sites"]["calm"]["damage"]

    worst = found["histograms"][0]
    source.graph.output.append(onnx.helper.make_empty_tensor_value_info("b"))
    values = np.concatenate([run(source, feed)[1] for feed in data])
    counts, _ = np.histogram(values, worst["start"] + worst["step"] * np.arange(len(worst["counts"]) + 1))
    assert (worst["site"], worst["tensor"]) == ("wild", "b")
    np.testing.assert_allclose(worst["counts"], counts, atol=2)
    np.testing.assert_allclose(worst["range"], [values.min(), values.max()], rtol=0.02)


def test_the_report_says_why_a_site_stayed_in_float(tmp_path):
    source = convnet()
    source.graph.node[0].name = name = "$x$ <i>stem"
    onnx.save(source, tmp_path / "net.onnx")
    settings = {"objective": "size", "approach": "static", "max_loss": 0.2, "max_trials": 1, "threads": 1}
    sites = [{"name": "head", "option": "float"}]
    result = lpcore.tune(
        tmp_path / "net.onnx", data=normal(32, 3, 16, 16), sites=sites, out=tmp_path / "out", **settings
    )
    report = Page(result.folder / "report.html")
    report.assert_inert()
    assert ["1", "an override keeps it there", "head"] in report.rows("Sites")
    assert any(row[1:4] == [name, "Conv", "static"] for row in report.rows("Sites"))
    assert [len(report.texts("figure", under)) for under in ("Sites", "Values at the worst sites")] == [1, 6]


def test_values_in_the_thousands_have_no_exponent(tmp_path):
    onnx.save(convnet(), tmp_path / "net.onnx")
    data = np.clip(4000 * normal(32, 3, 16, 16), -5000, 5000)
    settings = {"objective": "size", "approach": "static", "max_loss": 0.2, "max_trials": 1, "threads": 1}
    result = lpcore.tune(tmp_path / "net.onnx", data=data, out=tmp_path / "out", **settings)
    text = " ".join(Page(result.folder / "report.html").texts("figure", "Values at the worst sites"))
    assert ",000" in text
    assert "e+" not in text
